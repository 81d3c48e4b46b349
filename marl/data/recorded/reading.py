"""From a file's arrays to `Episodes` of a task, refusing whatever would be learnt wrongly."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from marl.common.spec import EnvSpec
from marl.data.batch import encode_actions
from marl.data.episodes import Episodes
from marl.data.recorded.file import RecordedFile
from marl.data.recorded.layout import WITHOUT_TIME, row_axes

PIECE_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Piece:
    """Neighbouring episodes of one file, which are read together."""

    file: RecordedFile
    rows: slice

    def outcomes(self, extra: Collection[str] = ("won", "agent_rewards")) -> Episodes:
        """What is enough to score the episodes. They have no frames or actions."""
        filled = self.file.read(["filled"], self.rows)["filled"]
        filled = filled.reshape(filled.shape[:2]) != 0
        lengths = filled.sum(axis=1) - 1
        self._refuse(lengths < 1, "has no step in filled, as in a file that was cut short")
        self._refuse(filled[:, 1:] & ~filled[:, :-1], "has a gap in filled")

        names = ["reward", "terminated", *self.file.shapes.keys() & extra]
        found = self.file.read(names, self.rows, lengths.max() + 1)
        filled = filled[:, : lengths.max() + 1]
        valid, last = filled[:, 1:], np.arange(lengths.max()) == lengths[:, None] - 1
        ended = (found["terminated"].reshape(filled.shape) != 0)[:, :-1] & valid
        self._refuse(ended & ~last, "goes on after it has terminated")
        at_last_frame = found["terminated"].reshape(filled.shape)[np.arange(len(valid)), lengths]
        self._refuse(
            (at_last_frame != 0) & ~ended.any(axis=1),
            "has terminated at its last filled frame. That frame must be the one after the last "
            "step, as in PyMARL",
        )
        reward = self._real("reward", found["reward"].reshape(filled.shape)[:, :-1], valid)
        own, won = found.get("agent_rewards"), found.get("won")
        if own is not None:
            own = self._real("agent_rewards", own.reshape(*filled.shape, -1)[:, :-1], valid)
        won, nothing = None if won is None else won.ravel() != 0, np.zeros((len(valid), 0))
        unread = (nothing,) * 5
        return Episodes(*unread, reward, valid, ended, last & ~ended, won, own)

    def episodes(self, spec: EnvSpec, extra: Collection[str] = ()) -> Episodes:
        """Whole episodes, with those of the optional arrays that `extra` names."""
        episodes = self.outcomes({"won", "agent_rewards"}.intersection(extra))
        beyond = f"has more steps than the task's horizon of {spec.horizon}"
        self._refuse(episodes.lengths > spec.horizon, beyond)
        names = ["obs", "state", "actions", "avail_actions"]
        names += self.file.shapes.keys() & {"alive", *{"achieved", "goal"}.intersection(extra)}
        real, axes = episodes.valid_frames, row_axes(spec)
        found = self.file.read(names, self.rows, real.shape[1])
        for name, values in found.items():
            lead = values.shape[: 1 if name in WITHOUT_TIME else 2]
            found[name] = values.reshape(*lead, *(axis.size for axis in axes[name]))

        episodes.obs = found["obs"] if spec.image else self._real("obs", found["obs"], real)
        episodes.state = self._real("state", found["state"], real)
        episodes.avail = self._masks(found["avail_actions"] != 0, episodes)
        episodes.actions = self._actions(found["actions"][:, :-1], episodes, spec)
        if "alive" in found:
            episodes.alive = found["alive"] != 0
        else:  # the dead see zeros, and have no choice left
            choosing = episodes.avail.sum(axis=-1) > len(spec.actions.choices)
            episodes.alive = episodes.obs.any(axis=-1) | choosing
        if "goal" in found:
            episodes.achieved = self._real("achieved", found["achieved"], real)
            episodes.goal = self._real("goal", found["goal"], real[:, 0])
        return episodes

    def _masks(self, avail: np.ndarray, episodes: Episodes) -> np.ndarray:
        """Nothing is learnt from the mask that follows an ending, which some leave empty."""
        ended = np.flatnonzero(episodes.terminated.any(axis=1))
        after = (ended, episodes.lengths[ended])
        avail[after] |= ~avail[after].any(axis=-1, keepdims=True)
        return avail

    def _actions(self, stored: np.ndarray, episodes: Episodes, spec: EnvSpec) -> np.ndarray:
        kind, valid = spec.actions, episodes.valid
        actions = self._real("actions", stored, valid)
        if kind.n_continuous:
            self._refuse(np.abs(actions) > 1 + 1e-6, "has actions outside [-1, 1]. Rescale them")
            return actions
        wrong = (actions < 0) | (actions >= kind.choices) | (actions % 1 != 0)
        self._refuse(wrong, f"has actions that are not among the task's {kind.width} choices")
        choices = actions.astype(np.int64).reshape(*actions.shape[:3], *kind.shape)
        taken = encode_actions(torch.from_numpy(choices), kind).numpy() > 0
        illegal = (taken & ~episodes.avail[:, :-1]).any(axis=(2, 3)) & valid
        self._refuse(illegal, "has actions that its avail_actions rule out")
        stuck = ~episodes.avail.any(axis=-1).all(axis=-1) & episodes.valid_frames
        self._refuse(stuck, "has not terminated, yet has no avail_actions at its last frame")
        return choices

    def _real(self, name: str, values: np.ndarray, real: np.ndarray) -> np.ndarray:
        """As finite float32, with zeros as padding."""
        with np.errstate(over="ignore"):
            values = values.astype(np.float32, copy=False)
        values[~real] = 0
        self._refuse(~np.isfinite(values), f"has NaN or infinity in {name}")
        return values

    def _refuse(self, wrong: np.ndarray, problem: str) -> None:
        """`wrong` is [B, ...]."""
        if wrong.any():
            number = self.rows.start + wrong.reshape(len(wrong), -1).any(axis=1).argmax()
            raise self.file.fault(f"cannot be used: episode {number:,} {problem}.")


def pieces(file: RecordedFile, episode_bytes: int, most: int = PIECE_BYTES) -> Iterator[Piece]:
    """Cut a file into pieces of at most `most` episodes, each of which is small in memory."""
    size = max(1, min(most, PIECE_BYTES // episode_bytes))
    for start in range(0, file.n_episodes, size):
        yield Piece(file, slice(start, min(start + size, file.n_episodes)))


def check_shapes(file: RecordedFile, spec: EnvSpec) -> None:
    """Raise a UserError that names the first size in which the file is not the task's."""
    for name, axes in row_axes(spec).items():
        if name not in file.shapes:
            continue
        shape, wanted = file.row_shape(name), tuple(axis.size for axis in axes)
        if [size for size in shape if size != 1] == [size for size in wanted if size != 1]:
            continue
        for size, axis in zip(shape, axes, strict=False) if len(shape) == len(axes) else ():
            if size != axis.size:
                raise file.fault(
                    f"was made for another task: in {name}, {axis.field} is {size} there and "
                    f"{axis.size} here."
                )
        layout = ", ".join(
            ["episodes", *["frames"] * (name not in WITHOUT_TIME), *map(str, wanted)]
        )
        raise file.fault(f"has {name} as {list(file.shapes[name])}. This task needs [{layout}].")
    if spec.image and file.dtypes["obs"] != np.uint8:
        raise file.fault(f"has obs as {file.dtypes['obs']}. This task's images are uint8.")
    if spec.actions.n_continuous and file.dtypes["actions"].kind != "f":
        raise file.fault("was made for another task: its actions are whole numbers.")
