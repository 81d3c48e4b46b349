"""Turning observations into flat rows. Spaces are told by name, so old Gym's work too."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from marl.common.errors import UserError
from marl.envs.outside.source import MASK_KEY, Fault

MAX_FEATURES = 2**20
_KINDS = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Tuple", "Dict")


def kind_of(space: Any) -> str | None:
    return next((cls.__name__ for cls in type(space).__mro__ if cls.__name__ in _KINDS), None)


def as_array(value: Any, shape: tuple[int, ...], what: str) -> np.ndarray:
    """Return `value` as numbers of exactly this shape; a bare number may stand for (1,)."""
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise Fault(f"the {what} is {value!r:.60}, where numbers of shape {shape} were expected")
    if array.shape != shape and not (array.size == 1 == math.prod(shape)):
        raise Fault(f"the {what} has shape {array.shape}, where {shape} was expected")
    return array


def shrink(image: np.ndarray, longest: int) -> np.ndarray:
    """Average square blocks of image [H, W, C] so that no side exceeds `longest`; float32."""
    factor = -(-max(image.shape[:2]) // longest)
    for axis in (0, 1):
        starts = np.arange(0, image.shape[axis], factor)
        counts = np.diff(starts, append=image.shape[axis]).astype(np.float32)
        image = np.add.reduceat(image, starts, axis, dtype=np.float32)
        image /= counts.reshape(-1, *[1] * (2 - axis))
    return image


class Encoder:
    """Writes members of one space into `size` entries of a row that starts out as zeros."""

    size: int
    image: tuple[int, int, int] | None = None

    def write(self, value: Any, row: np.ndarray) -> None:
        raise NotImplementedError


class Numbers(Encoder):
    def __init__(self, space: Any, scale: float = 1.0) -> None:
        self.shape, self.dtype = tuple(space.shape), space.dtype
        self.size, self.scale = math.prod(self.shape), scale

    def write(self, value: Any, row: np.ndarray) -> None:
        flat = as_array(value, self.shape, "observation").ravel()
        row[: self.size] = flat if self.scale == 1 else flat * self.scale


class OneHots(Encoder):
    def __init__(self, space: Any) -> None:
        self.shape = tuple(space.shape)
        self.counts = np.ravel(space.nvec if self.shape else space.n).astype(np.int64)
        self.starts = np.ravel(getattr(space, "start", 0))
        self.offsets = np.cumsum(self.counts) - self.counts
        self.size = int(self.counts.sum())

    def write(self, value: Any, row: np.ndarray) -> None:
        index = as_array(value, self.shape, "observation").ravel() - self.starts
        if not ((index >= 0) & (index < self.counts) & (index % 1 == 0)).all():
            raise Fault(f"the observation {value!r:.60} is outside its discrete space")
        row[self.offsets + index.astype(np.int64)] = 1


class Image(Encoder):
    """Bytes in height, width, channel order."""

    def __init__(self, space: Any, longest: int) -> None:
        self.shape, self.longest = tuple(space.shape), longest
        self.channels_first = len(self.shape) == 3 and self.shape[0] < min(self.shape[1:])
        self.scale = 255 / float(np.max(space.high))
        height, width, channels = self._arranged(np.zeros(self.shape, np.uint8)).shape
        self.image, self.size = (height, width, channels), height * width * channels

    @staticmethod
    def fits(space: Any) -> bool:
        if kind_of(space) != "Box" or len(space.shape) not in (2, 3) or np.min(space.low) != 0:
            return False
        side, high = sorted(space.shape)[-2], np.max(space.high)
        if space.dtype == np.uint8:
            return bool(high > 0 and side >= (5 if high == 255 else 16))
        return side >= 32 and high in (1, 255)

    def write(self, value: Any, row: np.ndarray) -> None:
        array = as_array(value, self.shape, "observation")
        if array.dtype != np.uint8 and not np.isfinite(array).all():
            raise Fault("the observation contains NaN or infinity")
        array = self._arranged(array)
        if array.dtype != np.uint8 or self.scale != 1:
            array = np.rint(array * self.scale).clip(0, 255)
        row[:] = array.ravel()

    def _arranged(self, array: np.ndarray) -> np.ndarray:
        array = array.transpose(1, 2, 0) if self.channels_first else np.atleast_3d(array)
        return shrink(array, self.longest) if max(array.shape[:2]) > self.longest else array


class Parts(Encoder):
    """The members of a Dict or Tuple, side by side in the space's order."""

    def __init__(self, parts: Mapping[Any, Encoder]) -> None:
        self.parts = dict(parts)
        self.slices, self.size = {}, 0
        for key, part in parts.items():
            self.slices[key] = slice(self.size, self.size + part.size)
            self.size += part.size
        if len(parts) == 1:
            self.image = next(iter(parts.values())).image

    def write(self, value: Any, row: np.ndarray) -> None:
        for key, part in self.parts.items():
            try:
                member = value[key]
            except (LookupError, TypeError):
                raise Fault(f"the observation lacks the part {key!r} of its space") from None
            part.write(member, row[self.slices[key]])


def encoder_for(space: Any, agent: str, image_size: int) -> Encoder:
    """Return the encoder of one agent's observations, which leaves out any action mask."""
    encoder = _encoder(space, agent, image_size)
    if not 0 < encoder.size <= MAX_FEATURES:
        raise UserError(
            f"The observation of {agent} has {encoder.size:,} features; "
            f"from 1 to {MAX_FEATURES:,} are supported."
        )
    return encoder


def _encoder(space: Any, agent: str, image_size: int | None) -> Encoder:
    kind = kind_of(space)
    if Image.fits(space):
        return (
            Image(space, image_size) if image_size else Numbers(space, 1 / float(space.high.max()))
        )
    if kind in ("Box", "MultiBinary"):
        return Numbers(space)
    if kind in ("Discrete", "MultiDiscrete"):
        return OneHots(space)
    if kind in ("Dict", "Tuple"):
        members = dict(space.spaces if kind == "Dict" else enumerate(space.spaces))
        members.pop(MASK_KEY, None)
        alone = image_size if len(members) == 1 else None  # an image among others is flattened
        return Parts({key: _encoder(member, agent, alone) for key, member in members.items()})
    raise UserError(
        f"The observation space of {agent} holds {space!r:.80}, which has no fixed size. "
        f"Use {', '.join(_KINDS)} from gymnasium.spaces."
    )
