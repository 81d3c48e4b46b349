"""The simulator as a `BatchedEnv`."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from marl.common.errors import UserError
from marl.common.settings import validate
from marl.common.spec import EnvSpec, Step
from marl.envs.base import BatchedEnv, ResidentEnv
from marl.envs.battle import engine, spawn, teams, terrain
from marl.envs.battle.custom import resolve_map
from marl.envs.battle.encode import encode_frames, snapshot_rows
from marl.envs.battle.nearby import INDEX
from marl.envs.battle.records import BATTLE, NOBODY, PLACEMENT, SNAPSHOT, UNIT
from marl.envs.battle.scene import Scene, scene_of
from marl.envs.battle.units import KINDS, templates
from marl.envs.battle.world import BattleOptions, build_spec, build_world, fixed_roster, team_odds

MIN_UNITS_PER_THREAD = 500  # with fewer, waking a thread costs more than it saves


class BattleCodec:
    """Rebuilds frames from snapshots, with the very encoder that made them."""

    def __init__(self, worlds: np.ndarray, spec: EnvSpec) -> None:
        self._worlds, self._spec = worlds, spec
        self.snapshot_bytes = snapshot_rows(worlds[0]) * SNAPSHOT.itemsize

    def empty_frames(self, count: int) -> tuple[np.ndarray, ...]:
        """Uninitialised obs, state, avail and alive."""
        spec = self._spec
        return (
            np.empty((count, spec.n_agents, spec.obs_dim), np.float32),
            np.empty((count, spec.state_dim), np.float32),
            np.empty((count, spec.n_agents, spec.n_actions), bool),
            np.empty((count, spec.n_agents), bool),
        )

    def decode(self, snapshots: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return new arrays obs [F, N, O], state [F, S], avail and alive for uint8 [F, K]."""
        if snapshots.dtype != np.uint8 or snapshots.shape[1:] != (self.snapshot_bytes,):
            raise ValueError(
                f"Expected uint8 snapshots [F, {self.snapshot_bytes}], "
                f"not {snapshots.dtype} {list(snapshots.shape)}."
            )
        frames = self.empty_frames(len(snapshots))
        seen = np.ascontiguousarray(snapshots).view(SNAPSHOT)
        encode_frames(self._worlds, seen, np.ones(len(seen), bool), *frames)
        return frames


class BattleEnv(BatchedEnv):
    """Any number of battles on one map.

    `battles` [B] and `units` [B, U] are the engine's records, with the agents first. Tests and
    the fidelity benchmark read them, and write them to set a scene.
    """

    codec: BattleCodec
    has_resident = True

    def __init__(self, task: str, options: Mapping[str, Any]) -> None:
        config = validate(BattleOptions, options, "env.")
        self.scenario, content = resolve_map(task, config.map)
        self.options = config.model_dump(exclude={"map"}) | ({"map": content} if content else {})
        self.versions = self.revisions = {"battle": engine.REVISION}
        self.worlds = build_world(self.scenario, config)
        self.spec = build_spec(self.scenario, self.worlds[0])
        self.codec = BattleCodec(self.worlds, self.spec)
        self._routes = terrain.routes(self.scenario.terrain)
        self._roster, self._offsets = fixed_roster(self.scenario), spawn.spiral()
        self._threads, self._heuristic = config.threads, False
        self._pool: ThreadPoolExecutor | None = None
        self._allocate(0)

    def _allocate(self, count: int) -> None:
        n_units = self.scenario.n_agents + self.scenario.n_enemies
        self.battles = np.zeros(count, BATTLE)
        self.units = np.zeros((count, n_units), UNIT)
        self._rosters = np.zeros((count, n_units), PLACEMENT)
        self.snapshots = np.zeros((count, snapshot_rows(self.worlds[0])), SNAPSHOT)
        rewards = np.zeros(count, np.float32)
        endings, dead = np.zeros((count, 3), bool), np.zeros((count, 2), np.int64)
        self._results = (rewards, endings, dead)
        obs, state, avail, alive = frames = self.codec.empty_frames(count)
        self._step = Step(
            obs,
            state,
            avail,
            alive,
            rewards,
            terminated=endings[:, 0],
            truncated=endings[:, 1],
            won=endings[:, 2],
            snapshot=self.snapshots.view(np.uint8),
            stats={"dead_allies": dead[:, 0], "dead_enemies": dead[:, 1]},
        )
        n_shares = max(1, min(self._threads, count, count * n_units // MIN_UNITS_PER_THREAD))
        spans = [slice(count * k // n_shares, count * (k + 1) // n_shares) for k in range(n_shares)]
        played = (self.battles, self.units, self.snapshots, *self._results)
        self._shares = [
            (
                span,
                np.zeros(1, INDEX),
                [array[span] for array in played],
                [array[span] for array in frames],
            )
            for span in spans
        ]

    def reset(self, seeds: np.ndarray) -> Step:
        count, scenario = len(seeds), self.scenario
        if count != len(self.battles):
            self._allocate(count)
        for array in (self.battles, *self._results):
            array.view(np.uint8).fill(0)
        self.battles["random"] = seeds
        if scenario.is_v2:
            never_alone = KINDS.index(scenario.never_alone) if scenario.never_alone else NOBODY
            odds = team_odds(scenario)
            teams.draw_rosters(self.battles, self._rosters, scenario.n_agents, odds, never_alone)
        else:
            self._rosters[:] = self._roster
        engine.create_battles(
            self.worlds, self.battles, self.units, self._rosters, templates(), self._offsets
        )
        return self._play(np.zeros((count, scenario.n_agents), np.int64), np.ones(count, bool))

    def step(self, actions: np.ndarray, active: np.ndarray) -> Step:
        actions, active = np.ascontiguousarray(actions), np.ascontiguousarray(active, bool)
        shape = self._step.alive.shape
        if actions.shape != shape or actions.dtype.kind not in "iu" or active.shape != shape[:1]:
            if not len(self.battles):
                raise UserError("No battle has started. Call reset with a seed for each first.")
            raise UserError(
                f"After a reset with {shape[0]} seeds, step takes integer actions {list(shape)} "
                f"and active [{shape[0]}], not {actions.dtype} {list(actions.shape)} and "
                f"{list(active.shape)}."
            )
        actions = actions.astype(np.int64, copy=False)
        avail = self._step.avail
        illegal = engine.first_illegal(actions, active, self.battles, avail, self._heuristic)
        if illegal != engine.ALL_LEGAL:
            b, agent = divmod(illegal, shape[1])
            if self.battles["over"][b]:
                raise UserError(f"Battle {b} has ended. Mark it inactive, or reset.")
            raise UserError(
                f"Agent {agent} of battle {b} cannot take action {actions[b, agent]}. "
                f"Its available actions are {np.flatnonzero(avail[b, agent]).tolist()}."
            )
        return self._play(actions, active)

    def _play(self, actions: np.ndarray, active: np.ndarray) -> Step:
        if len(self._shares) == 1:
            self._play_share(0, actions, active)
            return self._step
        if self._pool is None:
            self._pool = ThreadPoolExecutor(self._threads - 1, "battle")
        shares = range(1, len(self._shares))
        others = [self._pool.submit(self._play_share, k, actions, active) for k in shares]
        try:
            self._play_share(0, actions, active)
        finally:
            for other in others:
                other.result()
        return self._step

    def _play_share(self, share: int, actions: np.ndarray, active: np.ndarray) -> None:
        span, index, played, frames = self._shares[share]
        active = active[span]
        engine.play(self.worlds, self._routes, actions[span], active, index, *played)
        encode_frames(self.worlds, played[2], active, *frames)

    def resident(self, device: str) -> ResidentEnv:
        from marl.envs.battle.resident import ResidentBattles  # playing on the host needs no torch

        return ResidentBattles(self.scenario, self.worlds, self.spec, device)

    def use_heuristic(self) -> None:
        self.worlds["heuristic"] = self._heuristic = True

    def render(self, index: int) -> np.ndarray:
        return self.draw(self.scene(index))

    def scene(self, index: int) -> dict[str, Any]:
        return scene_of(self.scenario, self.units[index]).model_dump(mode="json")

    def draw(self, scene: Mapping[str, Any]) -> np.ndarray:
        from marl.envs.battle.render import draw_scene

        return draw_scene(validate(Scene, scene, "scene."))

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown()
            self._pool = None
