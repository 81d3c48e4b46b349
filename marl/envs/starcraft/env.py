"""Several StarCraft II games as one batch, each in a worker that is replaced when it fails."""

import logging
import sys
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from marl.common.errors import RunError, UserError
from marl.common.settings import merged, validate
from marl.common.spec import ActionSpec, EnvSpec, Step
from marl.envs.base import BatchedEnv
from marl.envs.outside.options import recorded, split_options
from marl.envs.outside.steps import empty_step, explain, find_non_finite
from marl.envs.starcraft.game import CannotStart, Crashed, Game, GameOptions, View
from marl.envs.starcraft.installation import game_folder, game_problems, package_problem, report
from marl.envs.workers import Worker, WorkerLost, usable_cores

MAX_AUTO_GAMES = 4
STATS = ("dead_allies", "dead_enemies")
_log = logging.getLogger(__name__)
_tried: dict[str, tuple[View, int, dict[str, str]]] = {}


@dataclass(frozen=True)
class Scenario:
    package: str
    name: str
    map_file: str
    keywords: Mapping[str, Any]
    """The standard arguments of the upstream constructor."""
    options: type[GameOptions]


@dataclass
class Slot:
    """One row of the batch."""

    worker: Worker | None = None
    failures: int = 0
    """Since the last episode that reached its end."""
    seed: int = 0
    steps: int = 0


class StarCraftEnv(BatchedEnv):
    """The game keeps its own random state, so a seed fixes only SMACv2's teams and positions."""

    default_preset = "sample_efficient"
    max_batch: int

    def __init__(self, scenario: Scenario, values: Mapping[str, Any]) -> None:
        options, typed = split_options(scenario.options, values)
        self._scenario, self._options = scenario, options
        self._keywords = _upstream_keywords(scenario, typed, options)
        self.options = recorded(options, typed)
        auto = min(usable_cores(), MAX_AUTO_GAMES)
        self.max_batch = auto if options.workers == "auto" else options.workers
        self._slots = [Slot() for _ in range(self.max_batch)]
        self._replay_folder = Path("replays").resolve()
        set_up = repr((scenario.package, self._keywords, game_folder(), sys.path))
        if set_up not in _tried:  # a run builds its environment several times
            _tried[set_up] = self._try_out()
        view, limit, self.versions = _tried[set_up]
        self.spec = _spec(scenario.name, view, limit, self._keywords)
        self.notes = (
            f"StarCraft II {self.versions['starcraft2']}, games at once: {self.max_batch}.",
            "The game is not deterministic: a repeated or resumed run will differ in detail.",
        )

    def _try_out(self) -> tuple[View, int, dict[str, str]]:
        """Launch one game, so that a broken set-up fails before anything else starts."""
        scenario = self._scenario
        problem = package_problem(scenario.package)
        problems = game_problems(scenario.package, scenario.map_file)
        while not problem:
            try:
                with closing(self._launch()) as worker:
                    return worker.call("describe")
            except CannotStart as error:
                problem = str(error)
            except RunError as error:
                if problems:
                    break
                if not isinstance(error, Crashed | WorkerLost):
                    raise
                self._fail(self._slots[0], error)
        problems = list(dict.fromkeys([problem, *problems])) if problem else problems
        raise UserError(report(scenario.package, scenario.name, problems))

    def _launch(self) -> Worker:
        game = partial(Game, self._scenario.package, self._keywords, self._options)
        return Worker(game, self._options.worker_timeout, "env.worker_timeout")

    def reset(self, seeds: np.ndarray) -> Step:
        if len(seeds) > self.max_batch:
            raise UserError(f"{len(seeds)} episodes at once need env.workers={len(seeds)}.")
        self._out = out = empty_step(self.spec, len(seeds))
        out.failed = np.zeros(len(seeds), bool)
        out.stats = {name: np.zeros(len(seeds), np.int64) for name in STATS}
        waiting = {row: int(seed) for row, seed in enumerate(seeds)}
        while waiting:  # nothing has been played yet, so a failure here costs no episode
            for row, seed in waiting.items():
                slot = self._slots[row]
                slot.worker, slot.seed, slot.steps = slot.worker or self._launch(), seed, 0
            failed = self._call("reset", waiting)
            waiting = {row: (waiting[row] + 1) % 2**31 for row in failed}  # in case of a bad spawn
        return out

    def step(self, actions: np.ndarray, active: np.ndarray) -> Step:
        rows = np.flatnonzero(active).tolist()
        for row in rows:
            self._slots[row].steps += 1
        assert self._out.failed is not None
        for row in self._call("step", {row: actions[row].tolist() for row in rows}):
            self._out.failed[row], self._out.reward[row] = True, 0
        return self._out

    def _call(self, method: str, arguments: Mapping[int, Any]) -> list[int]:
        """Call the games of these rows at once, and return the rows whose games failed."""
        failed = []
        try:
            for row, argument in arguments.items():
                self._worker(row).ask(method, argument)
            for row in arguments:
                try:
                    self._show(row, self._worker(row).answer())
                except (Crashed, WorkerLost) as error:
                    self._fail(self._slots[row], error)
                    failed.append(row)
        except BaseException:  # unread answers would be taken for those of the next call
            self._stop_all()
            raise
        agents = [str(i) for i in range(self.spec.n_agents)]
        if found := find_non_finite(self._out, agents):
            slot, scenario = self._slots[found[0]], self._scenario
            raise explain(found[1], f"{scenario.package}:{scenario.name}", slot.steps, slot.seed)
        return failed

    def _worker(self, row: int) -> Worker:
        worker = self._slots[row].worker
        if worker is None:
            raise UserError(f"Game {row} is not running. Mark it inactive, or reset.")
        return worker

    def _show(self, row: int, view: View) -> None:
        out = self._out
        out.obs[row], out.state[row], out.avail[row] = view.obs, view.state, view.avail
        out.alive[row], out.reward[row] = ~view.avail[:, 0], view.reward
        out.terminated[row], out.truncated[row] = view.ended and not view.timed_out, view.timed_out
        assert out.won is not None
        out.won[row] = view.info.get("battle_won", False)
        for name in STATS:
            out.stats[name][row] = view.info.get(name, 0)
        if view.ended:
            self._slots[row].failures = 0

    def _fail(self, slot: Slot, error: RunError) -> None:
        _stop(slot)
        slot.failures += 1
        if slot.failures >= self._options.max_failures:
            raise RunError(
                f"StarCraft II failed {slot.failures} times in a row (env.max_failures). Check "
                f"the free memory, or lower env.workers. The last failure: {error}"
            ) from error
        _log.warning("Restarting StarCraft II. %s", str(error).partition("\n")[0])

    def use_heuristic(self) -> None:
        self._keywords["heuristic_ai"] = True

    def keep_files_in(self, folder: Path) -> None:
        self._replay_folder = (folder / "replays").resolve()

    def prepare_rendering(self) -> None:
        # The upstream renderer cannot be imported on Python 3.11 or later.
        raise UserError(
            "StarCraft II is watched through its replays: "
            "run marl evaluate with --set env.save_replays=true."
        )

    def _stop_all(self) -> None:
        for slot in self._slots:
            _stop(slot)

    def close(self) -> None:
        try:
            for slot in self._slots:
                if slot.worker and self._options.save_replays:
                    try:
                        slot.worker.call("save_replay", self._replay_folder)
                    except RunError as error:
                        _log.warning("A replay could not be saved. %s", error)
        finally:
            self._stop_all()


def _stop(slot: Slot) -> None:
    worker, slot.worker = slot.worker, None
    if worker:
        worker.close()


def _upstream_keywords(
    scenario: Scenario, typed: Mapping[str, Any], options: GameOptions
) -> dict[str, Any]:
    for key, remedy in (
        ("seed", "use --seed"),
        ("map_name", f"name it as {scenario.package}:NAME"),
        ("heuristic_ai", "evaluate the policy 'heuristic'"),
        ("continuing_episode", "set bootstrap_timeouts instead"),
    ):
        if key in typed:
            raise UserError(f"env.{key} cannot be set: {remedy}.")
    keywords = merged(scenario.keywords, typed)
    if "difficulty" in keywords:
        keywords["difficulty"] = str(keywords["difficulty"])
    if not isinstance(keywords.get("game_version") or "", str):  # YAML reads 4.10 as 4.1
        raise UserError("Write env.game_version with three parts, such as 4.10.0.")
    return keywords


def _spec(name: str, view: View, limit: int, keywords: Mapping[str, Any]) -> EnvSpec:
    """The simulator's spec, so that policies move both ways, unless options changed the layout."""
    from marl.envs.battle.maps import load_map
    from marl.envs.battle.world import BattleOptions, build_spec, build_world

    scenario = load_map(name)
    layout = (
        "state_last_action",
        "obs_last_action",
        "obs_timestep_number",
        "state_timestep_number",
    )
    options = validate(BattleOptions, {key: keywords[key] for key in layout if key in keywords})
    usual = build_spec(scenario, build_world(scenario, options)[0])
    (n_agents, obs_dim), n_actions = view.obs.shape, view.avail.shape[1]
    same_view = (n_agents, obs_dim, n_actions) == (usual.n_agents, usual.obs_dim, usual.n_actions)
    return replace(
        usual,
        n_agents=n_agents,
        obs_dim=obs_dim,
        state_dim=len(view.state),
        actions=ActionSpec(choices=(n_actions,)),
        horizon=limit,
        roles=usual.roles if n_agents == usual.n_agents else (),
        entities=usual.entities if same_view else (),
        healer_flag=usual.healer_flag if same_view else -1,
        unit_dim=usual.unit_dim if len(view.state) == usual.state_dim else 0,
    )
