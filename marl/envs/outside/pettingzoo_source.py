"""PettingZoo environments, whose agents may leave and join."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from marl.common.errors import UserError
from marl.envs.outside.options import Options
from marl.envs.outside.source import RESET_VALUES, STEP_VALUES, Fault, Frame, Source, unpack
from marl.envs.outside.teams import Opponents, choose_team, mask_of

_PURE_CHECKS = ("OrderEnforcingWrapper", "AssertOutOfBoundsWrapper")


class PettingZooSource(Source):
    """Gives each of `possible_agents` a fixed slot."""

    kind = "pettingzoo"

    def __init__(self, env: Any, options: Options) -> None:
        super().__init__(_parallel(env))
        everyone = list(getattr(self.env, "possible_agents", ()))
        if not everyone:
            raise UserError("The environment must list every agent in `possible_agents`.")
        self._team = [everyone[i] for i in choose_team(list(map(str, everyone)), options.team)]
        self._known = set(everyone)
        self.agents = list(map(str, self._team))
        self.observation_spaces = [self._space("observation", agent) for agent in self._team]
        self.action_spaces = [self._space("action", agent) for agent in self._team]
        others = {a: self._space("action", a) for a in everyone if a not in self._team}
        self._opponents = Opponents(others, options)
        self._slots = {agent: slot for slot, agent in enumerate(self._team)}
        self.notes += self._opponents.notes

    def _space(self, kind: str, agent: Any) -> Any:
        try:
            space = getattr(self.env, f"{kind}_space", None)
            return space(agent) if callable(space) else getattr(self.env, f"{kind}_spaces")[agent]
        except (AttributeError, KeyError, NotImplementedError) as error:
            raise UserError(f"The environment has no {kind}_space({agent!r}): {error!r}") from error

    def reset(self, seed: int) -> Frame:
        self._opponents.reset(seed)
        self._gone: set[Any] = set()
        self._obs, self._infos = unpack(self.env.reset(seed=seed), "reset", RESET_VALUES)
        self._expect_dictionaries(self._obs)
        self._live = self._listed()
        return self._frame(self._live)

    def step(self, actions: list[Any]) -> Frame:
        acted = self._live
        joint = {
            agent: actions[self._slots[agent]]
            if agent in self._slots
            else self._opponents.act(agent, self._obs[agent], self._infos.get(agent))
            for agent in acted
        }
        result = unpack(self.env.step(joint), "step", STEP_VALUES)
        self._expect_dictionaries(*result)
        self._obs, rewards, terminated, truncated, self._infos = result
        ended = {a for a, flag in terminated.items() if flag}
        timed_out = {a for a, flag in truncated.items() if flag} - ended
        self._live = [a for a in self._listed() if a not in ended and a not in timed_out]
        self._gone = self._gone.union(acted, ended, timed_out).difference(self._live)
        if self._live and not self._gone.issuperset(self._team):
            frame = self._frame(self._live)
        elif survivors := [a for a in self._team if a in timed_out and a in acted]:
            frame = self._frame(survivors)
            frame.truncated = True
        else:  # hindsight replay may carry on from the last observations, so they are kept
            frame = self._frame([a for a in acted if a in self._obs])
            frame.terminated = True
        if not self._known.issuperset(rewards):  # a misnamed reward would pass for a zero
            for agent in (a for a in self._team if a in acted and a not in rewards):
                raise Fault(f"it has no reward among {list(rewards)!r:.60}", str(agent))
        frame.rewards = [rewards.get(agent, 0.0) for agent in self._team]
        return frame

    def _listed(self) -> list[Any]:
        """The agents that the environment has in play."""
        listed = getattr(self.env, "agents", self._obs)
        if not self._known.issuperset(listed):
            stranger = next(agent for agent in listed if agent not in self._known)
            raise Fault("it is not among `possible_agents`", str(stranger))
        return [agent for agent in listed if agent in self._obs or agent not in self._gone]

    def _frame(self, shown: list[Any]) -> Frame:
        for agent in shown:
            if self._obs.get(agent) is None:
                raise Fault("it is in play but has no observation", str(agent))
        obs = [self._obs[agent] if agent in shown else None for agent in self._team]
        self._infos = self._infos or {}
        infos = [self._infos.get(agent) or {} for agent in self._team]
        masks = list(map(mask_of, obs, infos))
        return Frame(obs, masks, infos=[*infos, self._infos])  # a win may be told just once

    @staticmethod
    def _expect_dictionaries(*values: Any) -> None:
        for name, value in zip(STEP_VALUES, values, strict=False):
            if not isinstance(value, dict | Mapping):
                raise Fault(f"the {name} must be a dictionary by agent, not {value!r:.40}")


def _parallel(env: Any) -> Any:
    """Return the parallel form of `env`, without wrappers that only repeat our checks."""
    if hasattr(type(env), "agent_iter"):
        from pettingzoo.utils.conversions import aec_to_parallel

        if not getattr(env, "metadata", {}).get("is_parallelizable"):
            raise UserError(
                "This turn-based environment has no parallel form, and training needs agents "
                "that act at once. If yours updates only after every agent has moved, set "
                "metadata['is_parallelizable'] = True."
            )
        env = aec_to_parallel(env)
    if type(env).__name__ == "aec_to_parallel_wrapper":
        while type(env.aec_env).__name__ in _PURE_CHECKS:
            env.aec_env = env.aec_env.env
        # The conversion builds each agent's observation twice, and throws the first away.
        env.aec_env.last = partial(env.aec_env.last, observe=False)
    return env
