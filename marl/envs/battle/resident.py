"""Battles whose units, frames and actions are tensors, and never leave their device."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from marl.common.errors import UserError
from marl.common.spec import EnvSpec, Step
from marl.envs.base import ResidentEnv
from marl.envs.battle import cuda, engine, spawn, teams, terrain
from marl.envs.battle.encode import encode_frames, snapshot_rows
from marl.envs.battle.maps import BattleMap
from marl.envs.battle.nearby import INDEX
from marl.envs.battle.records import BATTLE, NOBODY, PLACEMENT, SNAPSHOT, UNIT
from marl.envs.battle.units import KINDS, templates
from marl.envs.battle.world import fixed_roster, team_odds

_DTYPES = {torch.bool: "?", torch.int64: "i8", torch.float32: "f4"}


class Records(NamedTuple):
    """An array of any NumPy type, held as bytes [..., itemsize] since torch has no records."""

    data: Tensor
    dtype: np.dtype

    @classmethod
    def of(cls, array: np.ndarray, device: torch.device) -> "Records":
        data = np.ascontiguousarray(array).view(np.uint8).reshape(*array.shape, array.itemsize)
        return cls(torch.tensor(data, device=device), array.dtype)

    @classmethod
    def zeros(cls, shape: tuple[int, ...], dtype: np.dtype, device: torch.device) -> "Records":
        return cls(torch.zeros(*shape, dtype.itemsize, dtype=torch.uint8, device=device), dtype)


def describe(argument: Records | Tensor | int) -> cuda.DeviceArray | int:
    """An argument as a CUDA kernel takes it."""
    if isinstance(argument, int):
        return argument
    data = argument.data
    assert data.is_contiguous()
    if isinstance(argument, Records):
        return cuda.DeviceArray(data.data_ptr(), tuple(data.shape[:-1]), argument.dtype)
    return cuda.DeviceArray(data.data_ptr(), tuple(data.shape), np.dtype(_DTYPES[data.dtype]))


def host_view(argument: Records | Tensor | int) -> np.ndarray | int:
    """An argument as the CPU's kernel takes it."""
    if isinstance(argument, Records):
        return argument.data.numpy().view(argument.dtype).reshape(argument.data.shape[:-1])
    return argument if isinstance(argument, int) else argument.numpy()


@cache
def _card(index: int) -> cuda.Card:
    card = torch.cuda.get_device_properties(index)
    return cuda.Card((card.major, card.minor), card.multi_processor_count)


def run(kernel: Any, device: torch.device, count: int, *arguments: Records | Tensor | int) -> None:
    """Apply one of the rules' entry points to `count` battles or frames on `device`."""
    if device.type == "cpu":
        kernel(*map(host_view, arguments))
    else:
        stream = torch.cuda.current_stream(device).cuda_stream
        _card(torch.cuda.current_device()).launch(
            kernel, count, [*map(describe, arguments)], stream
        )


class ResidentBattles(ResidentEnv):
    """Plays the very episodes that `BattleEnv` does, and decodes their snapshots."""

    def __init__(self, scenario: BattleMap, worlds: np.ndarray, spec: EnvSpec, device: str) -> None:
        self.scenario, self.spec, self.device = scenario, spec, torch.device(device)
        if self.device.type == "cuda":
            cuda.require_compiler()
        self.n_units = scenario.n_agents + scenario.n_enemies
        self._rows = snapshot_rows(worlds[0])
        self.snapshot_bytes = self._rows * SNAPSHOT.itemsize
        constants = (worlds, terrain.routes(scenario.terrain), templates(), spawn.spiral())
        self._worlds, self._routes, self._templates, self._offsets = (
            Records.of(array, self.device) for array in constants
        )

    def reset(self, seeds: np.ndarray) -> Step:
        count, device = len(seeds), self.device
        battles = np.zeros(count, BATTLE)
        battles["random"] = seeds
        self._battles = Records.of(battles, device)
        self._units = Records.zeros((count, self.n_units), UNIT, device)
        self._snapshots = Records.zeros((count, self._rows), SNAPSHOT, device)
        self._indexes = Records.zeros((count,), INDEX, device)
        self._illegal = torch.zeros(count, dtype=torch.bool, device=device)
        self._results = rewards, endings, dead = (
            torch.zeros(count, device=device),
            torch.zeros(count, 3, dtype=torch.bool, device=device),
            torch.zeros(count, 2, dtype=torch.int64, device=device),
        )
        self._frames = self._empty_frames(count)
        fields: dict[str, Any] = dict(
            zip(("obs", "state", "avail", "alive"), self._frames, strict=True)
        )
        fields |= dict(zip(("terminated", "truncated", "won"), endings.T, strict=True))
        fields["stats"] = dict(zip(("dead_allies", "dead_enemies"), dead.T, strict=True))
        fields |= {"reward": rewards, "snapshot": self._snapshots.data.flatten(1)}
        self._step = Step(**fields)

        made = (self._battles, self._units, self._rosters(count), self._templates, self._offsets)
        run(engine.create_battles, device, count, self._worlds, *made)
        actions = torch.zeros(count, self.spec.n_agents, dtype=torch.int64, device=device)
        return self._play(actions, ~self._illegal)

    def step(self, actions: Tensor, active: Tensor) -> Step:
        known = actions.clamp(0, self.spec.n_actions - 1)
        legal = self._frames[2].gather(-1, known[..., None])[..., 0] & (known == actions)
        self._illegal |= active & ~legal.all(dim=1)
        return self._play(known.contiguous(), active & ~self._illegal)

    def check(self) -> None:
        if self._illegal.any():
            battle = int(self._illegal.nonzero()[0])
            raise UserError(f"An agent of battle {battle} took an action that was not available.")

    def decode(self, snapshots: Tensor) -> tuple[Tensor, ...]:
        count = len(snapshots)
        seen = Records(snapshots.view(count, self._rows, SNAPSHOT.itemsize), SNAPSHOT)
        frames = self._empty_frames(count)
        wanted = torch.ones(count, dtype=torch.bool, device=self.device)
        run(encode_frames, self.device, count, self._worlds, seen, wanted, *frames)
        return frames

    def _rosters(self, count: int) -> Records:
        scenario, device = self.scenario, self.device
        if not scenario.is_v2:
            return Records.of(np.tile(fixed_roster(scenario), (count, 1)), device)
        rosters = Records.zeros((count, self.n_units), PLACEMENT, device)
        never_alone = KINDS.index(scenario.never_alone) if scenario.never_alone else NOBODY
        rules = (scenario.n_agents, Records.of(team_odds(scenario), device), never_alone)
        run(teams.draw_rosters, device, count, self._battles, rosters, *rules)
        return rosters

    def _play(self, actions: Tensor, active: Tensor) -> Step:
        device, count, seen = self.device, len(active), self._snapshots
        played = (self._indexes, self._battles, self._units, seen, *self._results)
        run(engine.play, device, count, self._worlds, self._routes, actions, active, *played)
        run(encode_frames, device, count, self._worlds, seen, active, *self._frames)
        return self._step

    def _empty_frames(self, count: int) -> tuple[Tensor, ...]:
        spec, device = self.spec, self.device
        return (
            torch.empty(count, spec.n_agents, spec.obs_dim, device=device),
            torch.empty(count, spec.state_dim, device=device),
            torch.empty(count, spec.n_agents, spec.n_actions, dtype=torch.bool, device=device),
            torch.empty(count, spec.n_agents, dtype=torch.bool, device=device),
        )
