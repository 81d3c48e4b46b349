"""Any built-in environment as a PettingZoo `ParallelEnv`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from marl.common.errors import UserError, unknown
from marl.common.spec import ActionSpec, Step
from marl.envs import BUILT_IN, make_env
from marl.envs.base import BatchedEnv


def parallel_env(name: str, *, render_mode: str | None = None, **options: Any) -> ParallelEnv:
    """Return one copy of a built-in environment, such as `battle:3m`, for other libraries.

    `options` are the `env.` settings. Every agent stays until the episode ends, dead or alive, and
    gets the team's reward unless the task rewards agents separately. Its info holds
    `action_mask` and `alive`, and at the end `won` and the task's statistics.
    """
    if render_mode not in (None, "rgb_array"):
        raise unknown("render_mode", str(render_mode), ["rgb_array"])
    if not isinstance(name, str) or (":" in name and name.partition(":")[0] not in BUILT_IN):
        families = ", ".join(f"{family}:" for family in BUILT_IN)
        raise UserError(f"parallel_env offers the built-in environments ({families}), not {name}.")
    return BuiltInParallelEnv(make_env(name, options), name, render_mode)


def _action_space(actions: ActionSpec) -> spaces.Space:
    if actions.kind == "discrete":
        return spaces.Discrete(actions.choices[0])
    if actions.kind == "multi_discrete":
        return spaces.MultiDiscrete(list(actions.choices))
    return spaces.Box(-1, 1, actions.shape, np.float32)


class BuiltInParallelEnv(ParallelEnv):
    """A batch of one.

    Many libraries ignore masks, so an unavailable discrete choice becomes the first available one
    (in a battle, stop), and the agent's info says `action_replaced`.
    """

    def __init__(self, env: BatchedEnv, name: str, render_mode: str | None) -> None:
        self._env, spec = env, env.spec
        self.metadata = {"name": name, "render_modes": ["rgb_array"], "is_parallelizable": True}
        self.render_mode = render_mode
        self.possible_agents = [f"agent_{i}" for i in range(spec.n_agents)]
        self.agents: list[str] = []
        self.state_space = spaces.Box(-np.inf, np.inf, (spec.state_dim,), np.float32)
        self.action_spaces = {agent: _action_space(spec.actions) for agent in self.possible_agents}
        self.observation_spaces = {
            agent: spaces.Box(-np.inf, np.inf, (spec.obs_dim,), np.float32)
            for agent in self.possible_agents
        }
        self._rng = np.random.default_rng()
        self._step: Step | None = None
        if render_mode:
            env.prepare_rendering()

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        """A seed determines this episode and the unseeded ones after it."""
        if seed is not None:
            if not isinstance(seed, int | np.integer) or seed < 0:
                raise UserError(f"The seed must be a whole number from 0 up, not {seed!r}.")
            self._rng = np.random.default_rng(seed)
        self._step = self._env.reset(self._rng.integers(2**31, size=1))
        self.agents = list(self.possible_agents)
        return self._by_agent(self._step.obs[0].copy()), self._infos(self._step)

    def step(self, actions: Mapping[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        if not self.agents:
            raise UserError("No episode is running. Call reset() first.")
        if not isinstance(actions, Mapping):
            raise UserError("step takes a dictionary with an action for each of env.agents.")
        for agent in actions:
            if agent not in self.action_spaces:
                raise unknown("agent", str(agent), self.agents)
        for agent in (agent for agent in self.agents if agent not in actions):
            raise UserError(f"There is no action for {agent}. Give one for each of env.agents.")
        kind = self._env.spec.actions
        asked = np.stack([checked_action(kind, agent, actions[agent]) for agent in self.agents])
        legal = made_legal(kind, asked, self._current().avail[0])
        step = self._step = self._env.step(legal[None], np.ones(1, bool))

        n_agents = len(self.agents)
        own = step.agent_rewards
        rewards = [float(step.reward[0])] * n_agents if own is None else own[0].tolist()
        terminated, truncated = bool(step.terminated[0]), bool(step.truncated[0])
        infos = self._infos(step)
        for info, before, after in zip(infos.values(), asked, legal, strict=True):
            info["action_replaced"] = bool(np.any(before != after))
            if terminated or truncated:
                info.update({name: values[0].item() for name, values in step.stats.items()})
                if step.won is not None:
                    info["won"] = bool(step.won[0])
        if terminated or truncated:
            self.agents = []
        columns = (step.obs[0].copy(), rewards, [terminated] * n_agents, [truncated] * n_agents)
        observed, rewarded, ended, timed_out = map(self._by_agent, columns)
        return observed, rewarded, ended, timed_out, infos

    def state(self) -> np.ndarray:
        return self._current().state[0].copy()

    def render(self) -> np.ndarray | None:
        if self.render_mode is None:
            return None
        self._current()
        return self._env.render(0)

    def close(self) -> None:
        self._env.close()

    def _current(self) -> Step:
        if self._step is None:
            raise UserError("No episode has started. Call reset() first.")
        return self._step

    def _by_agent(self, values: Any) -> dict[str, Any]:
        return dict(zip(self.possible_agents, values, strict=True))

    def _infos(self, step: Step) -> dict[str, dict[str, Any]]:
        actions = self._env.spec.actions
        infos: list[dict[str, Any]] = [{"alive": bool(alive)} for alive in step.alive[0]]
        if not actions.n_continuous:  # in the form that the action space's sample() takes
            for info, mask in zip(infos, step.avail[0].astype(np.int8), strict=True):
                parts = tuple(np.split(mask, np.cumsum(actions.choices)[:-1]))
                info["action_mask"] = mask if actions.kind == "discrete" else parts
        return self._by_agent(infos)


def checked_action(spec: ActionSpec, agent: str, given: Any) -> np.ndarray:
    action = np.asarray(given)
    if action.shape == spec.shape and action.dtype.kind in "iuf":
        if spec.n_continuous and np.isfinite(action).all():
            return action.clip(-1, 1).astype(np.float32)
        whole = not spec.n_continuous and action.dtype.kind != "f"
        if whole and ((action >= 0) & (action < spec.choices)).all():
            return action.astype(np.int64)
    raise UserError(f"{agent}'s action {action} is not in {_action_space(spec)}.")


def made_legal(spec: ActionSpec, asked: np.ndarray, avail: np.ndarray) -> np.ndarray:
    """Put the first choice that avail [N, A] allows in the place of any that it forbids."""
    if spec.n_continuous:
        return asked
    legal = asked.reshape(len(asked), -1).copy()
    masks = np.split(avail, np.cumsum(spec.choices)[:-1], axis=1)
    for choice, mask in zip(legal.T, masks, strict=True):
        refused = ~mask[np.arange(len(mask)), choice]
        choice[refused] = mask.argmax(axis=1)[refused]
    return legal.reshape(asked.shape)
