"""Copies of an outside environment, stepped in turn and checked as they go.

The same class runs in the main process and in workers, which is why their results agree.
"""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from marl.common.errors import RunError, UserError
from marl.common.spec import EnvSpec, Step
from marl.envs.base import Rule
from marl.envs.outside.figures import MAX_KEYS, Figure, Tally, numbers_in
from marl.envs.outside.generators import globals_preserved, own_generators, reseed, seed_globals
from marl.envs.outside.goals import GoalReader, goal_reader
from marl.envs.outside.layout import Layout
from marl.envs.outside.observations import shrink
from marl.envs.outside.options import StateSize
from marl.envs.outside.recipe import Recipe
from marl.envs.outside.source import Frame, Source
from marl.envs.outside.spaces import Data, Fault, as_array
from marl.envs.outside.steps import empty_step, explain, find_non_finite
from marl.envs.outside.wins import WIN_KEYS, WinFlags, is_win
from marl.envs.workers import pulse, users_traceback

STATE_IMAGE_SIDE = 16
THUMBNAIL_SIDE = 8
_LATE_FIGURE = "No trial episode had info[%r]. To have it reported, set env.figures.%s=sum or last."
_LATE_WIN = "No trial episode had info[%r]. To have a win rate, set env.win_key=%s."
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    """What trial episodes showed, and all copies go by."""

    spec: EnvSpec
    interface: Data
    choices: Mapping[str, Any] = field(default_factory=dict)
    """The values that were found for options which the user left open."""
    state_shape: tuple[int, ...] | None = None
    """The shape of the environment's own state, if that is used."""
    state_is_image: bool = False
    win_reporters: frozenset[int] = frozenset()
    """The agents whose infos have held the win key."""
    figures: tuple[Figure, ...] = ()
    known_keys: frozenset[str] | None = None
    """The numbers in infos that the user has been told about."""
    limit_is_observed: bool = False
    """The horizon was seen rather than declared, so outlasting it is an error."""
    ends_on_success: bool | None = None
    stray_generators: tuple[str, ...] = ()
    """The paths of generators that `reset` does not seed."""
    shares_state: bool = False
    """Copies in one process disturb each other."""
    step_seconds: float = 0.0
    notes: tuple[str, ...] = ()
    versions: Mapping[str, str] = field(default_factory=dict)
    revised: frozenset[str] = frozenset()


class SameObject(UserError):
    """The factory returned an environment that it had returned before."""


@dataclass
class Copy:
    source: Source
    seed: int = 0
    steps: int = 0
    frame: Frame | None = None
    goals: GoalReader | None = None
    wins: WinFlags | None = None
    generators: Mapping[str, Any] = field(default_factory=dict)


class Copies:
    """Offers `reset` and `step` as a batched environment does."""

    rule: Rule | None = None
    """Plays in the place of the actions that are submitted."""

    def __init__(self, recipe: Recipe, plan: Plan) -> None:
        self.recipe, self.copies = recipe, list[Copy]()
        self._current: Copy | None = None
        self.follow(plan)

    def follow(self, plan: Plan) -> None:
        self.plan, self.layout = plan, Layout(plan.interface)
        self._known_keys = plan.known_keys
        self.options = self.recipe.options.model_copy(update=plan.choices)
        self.summed = self.options.team_reward == "sum" and plan.spec.has_agent_rewards

    def start(self, row: int, seed: int) -> Frame:
        """Reset one copy, building it if need be. Call this inside `watched`."""
        if row == len(self.copies):
            self._current = None
            self._add(replace(self.recipe, options=self.options).open())
        self._current = copy = self.copies[row]
        copy.seed, copy.steps = seed, 0
        seed_globals(seed, 0)
        for path, generator in copy.generators.items():
            reseed(generator, seed, path)
        copy.frame = copy.source.reset(seed)
        return copy.frame

    def reset(self, seeds: np.ndarray) -> Step:
        plan = self.plan
        self._out = empty_step(plan.spec, len(seeds))
        self._tally = Tally(plan.figures, len(seeds))
        self._out.stats = self._tally.stats
        with self.watched():
            if self.options.rebuild:
                self.close()
            for row, seed in enumerate(seeds.tolist()):
                frame, copy = self.start(row, seed), self.copies[row]
                if plan.spec.goal_dim and not copy.goals:
                    copy.goals = goal_reader(copy.source, self.layout, self.summed)
                if plan.spec.has_wins and self.options.win_key:
                    copy.wins = WinFlags(self.options.win_key)
                    copy.wins.see(frame)
                self._show(copy, frame, row)
            self._check_numbers()
        return self._out

    def step(self, actions: np.ndarray, active: np.ndarray) -> Step:
        out, decode = self._out, self.layout.actions.decode
        with self.watched():
            for row in np.flatnonzero(active).tolist():
                self._current = copy = self.copies[row]
                copy.steps += 1
                own = decode(actions[row], out.avail[row])
                own = _ruled(self.rule, copy, own) if self.rule else own
                seed_globals(copy.seed, copy.steps)
                copy.frame = frame = copy.source.step(own)
                self._end(copy, frame, row)
                self._pay(frame.rewards, row)
                self._show(copy, frame, row)
                self._count(frame, row)
            self._check_numbers()
        return out

    def render(self, index: int) -> np.ndarray:
        try:
            with globals_preserved():
                picture = np.asarray(self.copies[index].source.render())
        except Exception as error:
            raise UserError(f"{self.recipe.name} cannot draw itself here: {error!r}") from error
        if picture.ndim != 3 or picture.shape[2] not in (3, 4):
            raise UserError(f"{self.recipe.name} has no render mode 'rgb_array'.")
        return np.ascontiguousarray(picture[..., :3], np.uint8)

    def close(self) -> None:
        while self.copies:
            with suppress(Exception):  # must not hide the error that ended the run
                self.copies.pop().source.close()

    def watched(self) -> AbstractContextManager[None]:
        """Run the user's code, and say where it was if anything goes wrong."""
        return watching(self.recipe.name, lambda: self._current)

    def _add(self, source: Source) -> None:
        if self.copies:
            first = self.copies[0].source
            core, first_core = (getattr(s.env, "unwrapped", s.env) for s in (source, first))
            if core is first_core:
                raise SameObject("The factory must build a new environment on every call.")
        strays = self.plan.stray_generators
        held = own_generators(source.env) if strays else {}
        self.copies.append(Copy(source, generators={k: held[k] for k in strays if k in held}))

    def _end(self, copy: Copy, frame: Frame, row: int) -> None:
        plan, won = self.plan, False
        terminated, truncated = bool(frame.terminated), bool(frame.truncated)
        at_limit = copy.steps >= plan.spec.horizon
        if copy.wins and self._out.won is not None:
            copy.wins.see(frame)
            if terminated or truncated or at_limit:
                won = is_win(copy.wins.flags(plan.win_reporters), self.options.win_rule)
                self._out.won[row] = won
        if at_limit:
            if plan.limit_is_observed and not (terminated or truncated):
                raise Fault(
                    "the episode goes on, though every trial episode had ended by now. "
                    "Say how long one may last with --set env.time_limit=STEPS"
                )
            terminated, truncated = terminated and (won or not self.options.limit_is_timeout), True
        frame.terminated, frame.truncated = terminated, truncated and not terminated
        self._out.terminated[row], self._out.truncated[row] = frame.terminated, frame.truncated

    def _pay(self, rewards: Any, row: int) -> None:
        out, agents = self._out, self.layout.agents
        if type(rewards) is float and out.agent_rewards is None:
            out.reward[row] = rewards
        elif out.agent_rewards is None or not is_per_agent(rewards):
            shared = as_array(rewards, (), "reward").item()
            out.reward[row] = shared * len(agents) if self.summed else shared
            if out.agent_rewards is not None:
                out.agent_rewards[row] = shared
        else:
            if len(rewards) != len(agents):
                raise Fault(f"there are {len(rewards)} rewards for {len(agents)} agents")
            own = [_number(reward, agent) for reward, agent in zip(rewards, agents, strict=True)]
            out.agent_rewards[row] = own
            out.reward[row] = sum(own) if self.summed else sum(own) / len(own)

    def _count(self, frame: Frame, row: int) -> None:
        if frame.info or any(frame.infos):
            numbers = numbers_in(frame.info, frame.infos, self.layout.agents)
            self._tally.add(row, numbers)
            if self._known_keys is not None and not self._known_keys.issuperset(numbers):
                self._name_late_keys(numbers.keys() - self._known_keys)
        if frame.terminated or frame.truncated:
            self._tally.finish(row)

    def _name_late_keys(self, keys: set[str]) -> None:
        for key in sorted(keys)[:MAX_KEYS]:
            is_flag = key in WIN_KEYS and not self.plan.spec.has_wins
            _log.warning(_LATE_WIN if is_flag else _LATE_FIGURE, key, key)
        known = keys.union(self._known_keys or ())
        self._known_keys = frozenset(known) if len(known) < MAX_KEYS else None

    def _show(self, copy: Copy, frame: Frame, row: int) -> None:
        plan, out = self.plan, self._out
        rows, side = (out.obs[row], out.avail[row], out.alive[row]), self.options.state_size
        self.layout.write(frame.obs, frame.masks, rows, frame.terminated or frame.truncated)
        if plan.state_shape is not None:
            state = as_array(copy.source.state(), plan.state_shape, "state")
            out.state[row] = encode_state(
                state, plan.state_is_image, side or self.options.image_size
            )
        elif plan.spec.image:
            out.state[row] = thumbnails(out.obs[row], plan.spec.image, side)
        if copy.goals and out.achieved is not None and out.goal is not None:
            out.achieved[row], out.goal[row] = copy.goals.read(out.obs[row])
        pulse()

    def _check_numbers(self) -> None:
        if found := find_non_finite(self._out, self.layout.agents):
            self._current = self.copies[found[0]]
            raise found[1]


def _ruled(rule: Rule, copy: Copy, resting: list[Any]) -> list[Any]:
    """The rule's action for each agent in play, and `resting` for the others."""
    assert copy.frame is not None
    seed_globals(copy.seed, -1 - copy.steps)  # its draws are not the environment's
    actions = list(resting)
    for slot, (agent, seen) in enumerate(zip(copy.source.called, copy.frame.obs, strict=True)):
        if seen is not None:
            actions[slot] = rule(agent, seen)
            if actions[slot] is None:
                raise Fault("the rule returned no action", str(agent))
    return actions


@contextmanager
def watching(name: str, current: Callable[[], Copy | None]) -> Iterator[None]:
    try:
        with globals_preserved():
            yield
    except (UserError, RunError):
        raise
    except (Exception, SystemExit) as error:
        copy = current()
        if copy and isinstance(error, Fault):
            raise explain(error, name, copy.steps, copy.seed) from None
        when = f" at step {copy.steps} of the episode with seed {copy.seed}" if copy else ""
        raise RunError(f"{name} raised an error{when}:\n{users_traceback(error)}") from error


def is_per_agent(rewards: Any) -> bool:
    return isinstance(rewards, list | tuple) or np.size(rewards) > 1


def encode_state(state: np.ndarray, is_image: bool, side: StateSize) -> np.ndarray:
    if is_image and side:
        state = shrink(np.atleast_3d(state), STATE_IMAGE_SIDE if side == "small" else side)
    return state.ravel() / 255 if is_image else state.ravel()


def thumbnails(obs: np.ndarray, image: tuple[int, int, int], side: StateSize) -> np.ndarray:
    """A small state from the agents' images, uint8 [N, O]."""
    side = side if isinstance(side, int) else THUMBNAIL_SIDE
    return np.concatenate([shrink(one.reshape(image), side).ravel() for one in obs]) / 255


def _number(reward: Any, agent: str) -> float:
    if isinstance(reward, float | int | np.number):
        return float(reward)
    try:
        return float(as_array(reward, (), "reward").item())
    except Fault as fault:
        raise Fault(str(fault), agent) from None
