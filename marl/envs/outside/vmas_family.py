"""`vmas:SCENARIO` or `vmas:FILE.py`, stepped as one batch of tensors.

VMAS draws for the whole batch at once, so an episode depends on the other seeds in its batch.
"""

import inspect
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

import numpy as np
import torch
from pydantic import Field

from marl.common.errors import RunError, UserError, require, unknown
from marl.common.plugins import is_file, load_object
from marl.common.spec import EnvSpec, Step
from marl.envs.base import BatchedEnv, Rule
from marl.envs.outside.actions import TeamActions, describe_action
from marl.envs.outside.figures import Tally, choose_figures, numbers_in
from marl.envs.outside.generators import globals_preserved, seed_globals
from marl.envs.outside.layout import team_interface
from marl.envs.outside.options import (
    CommonOptions,
    cannot_build,
    package_versions,
    recorded,
    split_options,
    unknown_option,
)
from marl.envs.outside.pool import REVISIONS
from marl.envs.outside.rivals import Payments, refuse_rivals
from marl.envs.outside.spaces import Data, Fault
from marl.envs.outside.steps import empty_step, explain, find_non_finite
from marl.envs.outside.teams import Opponents, choose_team, reward_note, roles_of
from marl.envs.outside.wins import resolve_win_key
from marl.envs.workers import users_traceback

TRIAL_WORLDS = 32
TRIAL_STEPS = 10


class VmasOptions(CommonOptions):
    continuous_actions: bool = Field(False, description="Forces in place of discrete moves.")
    multidiscrete_actions: bool = Field(False, description="One discrete choice per axis.")


def make(task: str, options: Mapping[str, Any]) -> BatchedEnv:
    return VmasEnv(task, options)


class VmasEnv(BatchedEnv):
    default_preset = "general"
    _rule: Rule | None = None

    def __init__(self, task: str, values: Mapping[str, Any]) -> None:
        values = dict(values)
        if "max_steps" in values:  # VMAS's own name for it
            if values.get("time_limit") not in (None, values["max_steps"]):
                raise UserError(
                    "env.max_steps is another name for env.time_limit, which is already "
                    f"{values['time_limit']}. Set only env.time_limit."
                )
            values["time_limit"] = values.pop("max_steps")
        options, keywords = split_options(VmasOptions, values)
        self._name, self._options = f"vmas:{task}", options
        self._scenario, self._keywords = _scenario_class(task), keywords | options.kwargs
        if options.time_limit is None:
            raise UserError(
                f"{self._name} has no time limit. Give one with --set env.time_limit=STEPS."
            )
        self._seed, self._steps = 0, 0
        self._world = self._first_world()
        self._everyone = [agent.name for agent in self._world.agents]
        if not self._everyone:
            raise UserError(f"With these options, every agent of {self._name} is scripted.")
        self._team = choose_team(self._everyone, options.team)
        self._agents = [self._everyone[i] for i in self._team]
        spaces = dict(zip(self._everyone, self._world.action_space, strict=True))
        acts = [describe_action(spaces.pop(agent), agent) for agent in self._agents]
        self._actions = TeamActions(acts)
        self._opponents = Opponents(list(spaces), spaces.get, options)
        notes = [*self._opponents.notes, reward_note(options.team_reward)]
        with self._watched():
            obs, infos = self._try_out()
        wanted = options.win_key
        wanted = "sparse_reward" if wanted == "auto" and task == "football" else wanted
        seen = {key for i in self._team for key in infos[i]}
        self._win_key = resolve_win_key(wanted, options.win_rule, seen, notes)
        # One step cannot show that flags always agree, as those of football's teammates do.
        has_flags = task != "football" and self._flags(infos, TRIAL_WORLDS).shape[1] > 1
        if has_flags and options.win_rule == "all":
            self.revisions = {"wins": REVISIONS["wins"]}
        keys = self._numbers([_columns(infos[i]) for i in self._team], 0)
        self._figures = choose_figures(
            dict.fromkeys(keys, True), options.figures, self._win_key, notes
        )
        agents = [
            {
                "name": name,
                "key": name,
                "place": i,
                "observation": _described(obs[i]),
                "action": act,
            }
            for name, i, act in zip(self._agents, self._team, acts, strict=True)
        ]
        self.interface = team_interface("tensors", agents, list(spaces))
        self._sizes = [_flat(obs[i]).shape[1] for i in self._team]
        self.spec = EnvSpec(
            n_agents=len(self._team),
            state_dim=len(self._team) * max(self._sizes),
            obs_dim=max(self._sizes),
            actions=self._actions.spec,
            horizon=options.time_limit,
            roles=roles_of(self._agents, self._sizes, self._actions.own.sum(axis=1).tolist()),
            has_wins=self._win_key is not None,
            has_agent_rewards=True,
            own_rewards=options.team_reward == "none",
            state_is_obs=True,
        )
        self.notes = (*notes, "The state is the agents' observations, concatenated.")
        chosen = {"win_key": self._win_key, "team": options.team or ("all",)}
        self.options = recorded(options.model_copy(update=chosen), keywords)
        self.versions = package_versions("vmas")

    def _try_out(self) -> tuple[list[Any], list[Any]]:
        """Play until the agents have shown that they are a team. Return observations and infos."""
        payments, playing = Payments(), np.ones(TRIAL_WORLDS, bool)
        for _ in range(TRIAL_STEPS):
            obs, rewards, *ends, infos = self._world.step(self._world.get_random_actions())
            own = np.stack([rewards[i].numpy().ravel() for i in self._team], axis=1)
            ended = (ends[0] | ends[1]).numpy()
            for row in np.flatnonzero(playing).tolist():
                payments.add(own[row], bool(ended[row]), episode=row)
            playing &= ~ended
            if self._options.team or not playing.any() or payments.show_a_team():
                break
        if self._options.team is None:
            refuse_rivals(self._agents, payments)
        return obs, infos

    def _first_world(self) -> Any:
        """Build the trial worlds, and refuse the keywords about which VMAS would only warn."""
        with warnings.catch_warnings(record=True) as caught, globals_preserved():
            warnings.simplefilter("always")
            try:
                world = self._build(TRIAL_WORLDS)
            except Exception as error:
                raise cannot_build(self._name, error) from error
        unused = " ".join(str(one.message) for one in caught if "not used" in str(one.message))
        for key in self._keywords:
            if f"'{key}':" in unused:
                raise unknown_option(key, _keywords_of(self._scenario), VmasOptions)
        return world

    def _build(self, size: int) -> Any:
        return require("vmas", "envs").make_env(
            self._scenario(),
            num_envs=size,
            seed=self._seed,
            max_steps=self._options.time_limit,
            continuous_actions=self._options.continuous_actions,
            multidiscrete_actions=self._options.multidiscrete_actions,
            terminated_truncated=True,
            **self._keywords,
        )

    @contextmanager
    def _watched(self) -> Iterator[None]:
        try:
            with globals_preserved(), torch.no_grad():
                yield
        except (UserError, RunError):
            raise
        except Fault as fault:
            raise explain(fault, self._name, self._steps, self._seed) from None
        except Exception as error:
            trace = users_traceback(error)
            raise RunError(
                f"{self._name} raised an error at step {self._steps}:\n{trace}"
            ) from error

    def reset(self, seeds: np.ndarray) -> Step:
        self._seed, self._steps = hash(tuple(np.asarray(seeds).tolist())) % 2**31, 0
        self._out = empty_step(self.spec, len(seeds))
        self._out.avail[:], self._out.alive[:] = self._actions.own, True
        self._tally = Tally(self._figures, len(seeds))
        self._out.stats = self._tally.stats
        self._opponents.reset(self._seed)
        with self._watched():
            # A new world, because scripted agents and reward shaping outlive VMAS's own reset.
            self._close_viewer()
            self._world = self._build(len(seeds))
            self._show(self._world.reset(seed=self._seed), np.ones(len(seeds), bool))
        return self._out

    def step(self, actions: np.ndarray, active: np.ndarray) -> Step:
        out, active = self._out, np.asarray(active, bool)
        self._steps += 1
        with self._watched():
            # All of VMAS's worlds share one generator, which another may have used meanwhile.
            self._world.seed(hash((self._seed, self._steps)) % 2**31)
            seed_globals(self._seed, -1 - self._steps)  # for rules; VMAS keeps its own state
            joint = [self._action(i, actions, active) for i in range(len(self._everyone))]
            obs, rewards, terminated, truncated, infos = self._world.step(joint)
            # Finished copies play on and pay again, so only active rows are read.
            own = np.stack([rewards[i].numpy().ravel() for i in self._team], axis=1)[active]
            assert out.agent_rewards is not None
            out.agent_rewards[active] = own
            out.reward[active] = own.sum(1) if self._options.team_reward == "sum" else own.mean(1)
            out.terminated[active] = terminated.numpy()[active]
            out.truncated[active] = (truncated & ~terminated).numpy()[active]
            if out.won is not None:
                flags = self._flags(infos, len(active))[active]
                out.won[active] = flags.all(1) if self._options.win_rule == "all" else flags.any(1)
            self._count(infos, active)
            self._show(obs, active)
        return out

    def use_rule(self, rule: Rule) -> None:
        self._rule = rule

    def _flags(self, infos: list[Any], size: int) -> np.ndarray:
        """bool [B, flags]: the win key of each learner that reports it."""
        told = [infos[i][self._win_key] for i in self._team if self._win_key in infos[i]]
        return np.hstack([_flat(one) for one in told] or [np.zeros((size, 1))]) > 0

    def _count(self, infos: list[Any], active: np.ndarray) -> None:
        if self._figures:
            by_agent = [_columns(infos[i]) for i in self._team]
            for row in np.flatnonzero(active).tolist():
                self._tally.add(row, self._numbers(by_agent, row))
                if self._out.terminated[row] or self._out.truncated[row]:
                    self._tally.finish(row)

    def _numbers(self, by_agent: list[dict[str, list[float]]], row: int) -> dict[str, float]:
        infos = [{key: column[row] for key, column in one.items()} for one in by_agent]
        return numbers_in(None, infos, self._agents)

    def _action(self, index: int, actions: np.ndarray, active: np.ndarray) -> torch.Tensor:
        """One agent's actions [B, ...] as VMAS takes them."""
        if script := self._rule if index in self._team else self._opponents.act:
            name, seen = self._everyone[index], _flat(self._obs[index])
            return torch.as_tensor(np.array([script(name, row) for row in seen]))
        slot = self._team.index(index)
        control = self._actions.controls[slot]
        own = np.where(active[:, None], actions[:, slot].reshape(len(active), -1), 0)
        if self.spec.actions.n_continuous:
            return torch.from_numpy(control.scaled(own).astype(np.float32))
        return torch.from_numpy(own[:, : len(control.sizes)])

    def _show(self, obs: list[Any], active: np.ndarray) -> None:
        self._obs = obs
        for slot, (index, size) in enumerate(zip(self._team, self._sizes, strict=True)):
            seen = _flat(obs[index])
            if seen.shape[1] != size:
                problem = (
                    f"the observation has {seen.shape[1]} features, where {size} were expected"
                )
                raise Fault(problem, self._agents[slot])
            self._out.obs[active, slot, :size] = seen[active]
        if found := find_non_finite(self._out, self._agents):
            raise found[1]

    def render(self, index: int) -> np.ndarray:
        try:
            return np.ascontiguousarray(self._world.render("rgb_array", index)[..., :3])
        except Exception as error:
            raise UserError(
                f"{self._name} cannot draw itself here ({error!r:.200}). "
                "It needs OpenGL and a display, such as the one that xvfb-run provides."
            ) from error

    def _close_viewer(self) -> None:
        if self._world.viewer is not None:
            self._world.viewer.close()
            self._world.viewer = None

    def close(self) -> None:
        self._close_viewer()


def _scenario_class(task: str) -> Any:
    vmas = require("vmas", "envs")
    if is_file(task):
        return load_object(f"{task}:Scenario")
    try:
        return import_module("vmas.make_env").scenarios.load(f"{task}.py").Scenario
    except (AssertionError, AttributeError):
        raise unknown("VMAS scenario", task, [*vmas.scenarios, *vmas.mpe_scenarios]) from None


def _keywords_of(scenario: type) -> list[str]:
    """Scenarios pop their options from `kwargs`, so only their source lists them."""
    found: list[str] = []
    for method in vars(scenario).values():
        with suppress(TypeError, OSError):
            found += re.findall(r"kwargs\.(?:pop|get)\(\s*[\"'](\w+)", inspect.getsource(method))
    return found


def _columns(info: Mapping[str, Any]) -> dict[str, list[float]]:
    """The entries of an agent's info that hold one number for each world."""
    tensors = {key: one for key, one in info.items() if isinstance(one, torch.Tensor) and one.ndim}
    return {key: one.ravel().tolist() for key, one in tensors.items() if one.numel() == len(one)}


def _described(value: Any) -> Data:
    """What `_flat` does to the observation of a single world."""
    if isinstance(value, Mapping):
        parts = [{"key": key} | _described(value[key]) for key in sorted(value)]
        return {"kind": "parts", "parts": parts}
    return {"kind": "numbers", "shape": [1, *value.shape[1:]], "dtype": "float32", "scale": 1.0}


def _flat(value: Any) -> np.ndarray:
    """A tensor [B, ...], or a dictionary of them, as [B, K]."""
    if isinstance(value, Mapping):
        return np.hstack([_flat(value[key]) for key in sorted(value)])
    return value.numpy().reshape(len(value), -1)
