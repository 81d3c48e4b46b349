"""Turning observations into flat rows, by descriptions that are plain data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from marl.common.errors import UserError
from marl.envs.outside.masks import MASK_KEY
from marl.envs.outside.spaces import (
    KINDS,
    Data,
    Fault,
    as_array,
    entry,
    kind_of,
    members_of,
    plain_key,
    ranges_of,
)

MAX_FEATURES = 2**20
PICTURE_SIDE = 32
DARKEST_PICTURE = 32  # bytes that all lie below this are codes or counts


def shrink(image: np.ndarray, longest: int) -> np.ndarray:
    """Average square blocks of image [H, W, C] so that no side exceeds `longest`; float32."""
    factor = -(-max(image.shape[:2]) // longest)
    for axis in (0, 1):
        starts = np.arange(0, image.shape[axis], factor)
        counts = np.diff(starts, append=image.shape[axis]).astype(np.float32)
        image = np.add.reduceat(image, starts, axis, dtype=np.float32)
        image /= counts.reshape(-1, *[1] * (2 - axis))
    return image


@dataclass(frozen=True)
class Pictures:
    """Which arrays are pictures (`env.images`), and the longest side that they may keep."""

    rule: Literal["auto", "grids", "never"] = "auto"
    longest: int | None = None

    def in_space(self, space: Any, sample: Any) -> bool:
        if kind_of(space) != "Box" or len(space.shape) not in (2, 3) or np.min(space.low) != 0:
            return False
        side, high, is_bytes = sorted(space.shape)[-2], np.max(space.high), space.dtype == np.uint8
        if self.rule != "grids":
            return is_bytes and high == 255 and self._is_evident(space.shape, sample)
        if is_bytes:
            return bool(high > 0 and side >= (5 if high == 255 else 16))
        return side >= PICTURE_SIDE and high in (1, 255)

    def in_state(self, state: np.ndarray) -> bool:
        if state.dtype != np.uint8 or state.ndim not in (2, 3):
            return False
        if self.rule == "grids":
            return min(state.shape[:2]) > 16
        return self._is_evident(state.shape, state)

    def _is_evident(self, shape: tuple[int, ...], sample: Any) -> bool:
        """Whether bytes have the shape and the brightness of a camera's or a screen's."""
        if self.rule == "never" or len(shape) != 3 or sorted(shape)[1] < PICTURE_SIDE:
            return False
        are_codes = isinstance(sample, np.ndarray) and 0 < sample.max() < DARKEST_PICTURE
        return min(shape[0], shape[2]) in (1, 3, 4) and not are_codes


def describe_observation(
    space: Any, agent: str, pictures: Pictures, sample: Any = None, alone: bool = True
) -> Data:
    """Say how members of `space`, such as `sample`, are encoded. An action mask is left out."""
    kind = kind_of(space)
    if kind in ("Box", "MultiBinary"):
        shape, scale = [int(size) for size in space.shape], 1.0
        if pictures.in_space(space, sample):
            scale = 1 / float(np.max(space.high))
            if alone:  # a picture beside other parts is flattened
                return {
                    "kind": "image",
                    "shape": shape,
                    "scale": 255 / float(np.max(space.high)),
                    "channels_first": len(shape) == 3 and shape[0] < min(shape[1:]),
                    "longest": pictures.longest,
                }
        return {"kind": "numbers", "shape": shape, "dtype": str(space.dtype), "scale": scale}
    if kind in ("Discrete", "MultiDiscrete"):
        return {"kind": "one_hots", **ranges_of(space)}
    if kind in ("Dict", "Tuple"):
        members = {key: one for key, one in members_of(space).items() if key != MASK_KEY}
        alone = alone and len(members) == 1
        parts = [
            {"key": plain_key(key)}
            | describe_observation(member, agent, pictures, entry(sample, key), alone)
            for key, member in members.items()
        ]
        return {"kind": "parts", "parts": parts}
    raise UserError(
        f"The observation space of {agent} holds {space!r:.80}, which has no fixed size. "
        f"Use {', '.join(KINDS)} from gymnasium.spaces."
    )


class Encoder:
    """Writes members of one space into `size` entries of a row that starts out as zeros."""

    size: int
    image: tuple[int, int, int] | None = None

    def write(self, value: Any, row: np.ndarray) -> None:
        raise NotImplementedError


class Numbers(Encoder):
    def __init__(self, data: Data) -> None:
        self.shape, self.dtype = tuple(data["shape"]), np.dtype(data["dtype"])
        self.size, self.scale = math.prod(self.shape), data["scale"]

    def write(self, value: Any, row: np.ndarray) -> None:
        flat = as_array(value, self.shape, "observation").ravel()
        row[: self.size] = flat if self.scale == 1 else flat * self.scale


class OneHots(Encoder):
    def __init__(self, data: Data) -> None:
        self.shape = tuple(data["shape"])
        self.counts, self.starts = np.array(data["sizes"]), np.array(data["starts"])
        self.offsets = np.cumsum(self.counts) - self.counts
        self.size = int(self.counts.sum())

    def write(self, value: Any, row: np.ndarray) -> None:
        index = as_array(value, self.shape, "observation").ravel() - self.starts
        if not ((index >= 0) & (index < self.counts) & (index % 1 == 0)).all():
            raise Fault(f"the observation {value!r:.60} is outside its discrete space")
        row[self.offsets + index.astype(np.int64)] = 1


class Image(Encoder):
    """Bytes in height, width, channel order."""

    def __init__(self, data: Data) -> None:
        self.shape, self.scale = tuple(data["shape"]), data["scale"]
        self.channels_first = data["channels_first"]
        order = (*self.shape[1:], self.shape[0]) if self.channels_first else (*self.shape, 1)
        self.longest = data["longest"] or max(order[:2])
        self.factor = -(-max(order[:2]) // self.longest)
        self.image = (-(-order[0] // self.factor), -(-order[1] // self.factor), order[2])
        self.size = math.prod(self.image)

    def write(self, value: Any, row: np.ndarray) -> None:
        array = as_array(value, self.shape, "observation")
        if array.dtype != np.uint8 and not np.isfinite(array).all():
            raise Fault("the observation contains NaN or infinity")
        array = array.transpose(1, 2, 0) if self.channels_first else np.atleast_3d(array)
        if self.factor > 1:
            array = shrink(array, self.longest)
        if array.dtype != np.uint8 or self.scale != 1:
            array = np.rint(array * self.scale).clip(0, 255)
        row[:] = array.ravel()


class Parts(Encoder):
    """The members of a Dict or Tuple, side by side in the space's order."""

    def __init__(self, data: Data) -> None:
        self.parts: dict[Any, Any] = {part["key"]: encoder_for(part) for part in data["parts"]}
        self.slices, self.size = {}, 0
        for key, part in self.parts.items():
            self.slices[key] = slice(self.size, self.size + part.size)
            self.size += part.size
        if len(self.parts) == 1:
            self.image = next(iter(self.parts.values())).image

    def write(self, value: Any, row: np.ndarray) -> None:
        for key, part in self.parts.items():
            if (member := entry(value, key)) is None:
                raise Fault(f"the observation lacks the part {key!r} of its space")
            part.write(member, row[self.slices[key]])


def encoder_for(data: Data) -> Encoder:
    kinds = {"numbers": Numbers, "one_hots": OneHots, "image": Image, "parts": Parts}
    return kinds[data["kind"]](data)


def without_mask(observation: Any, encoder: Encoder | None = None) -> Any:
    """Unwrap `{"observation": ..., "action_mask": ...}` where the space declares only the first."""
    if isinstance(observation, Mapping) and len(observation) == 2 and MASK_KEY in observation:
        (key,) = observation.keys() - {MASK_KEY}
        if not (isinstance(encoder, Parts) and key in encoder.parts):
            return observation[key]
    return observation
