"""Environments that key everything by agent, and whose agents may leave and join."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from marl.common.errors import UserError
from marl.envs.outside.options import Options
from marl.envs.outside.source import STEP_VALUES, Frame, Source, five_values, unpack
from marl.envs.outside.spaces import Fault, is_many, kind_of, members_of
from marl.envs.outside.teams import Opponents, choose_team

ALL = "__all__"  # RLlib's key for the whole team's ending
COMMON = "__common__"  # and for its info
_PURE_CHECKS = ("OrderEnforcingWrapper", "AssertOutOfBoundsWrapper")


class KeyedSource(Source):
    """Gives each agent a fixed slot. Rewards, endings and the info may be the team's."""

    kind, form = "gymnasium", "dict"

    def __init__(self, env: Any, options: Options, everyone: list[Any]) -> None:
        super().__init__(env, options)
        self.everyone, self._known = everyone, set(everyone)
        self.places = choose_team(list(map(str, everyone)), options.team)
        self._team = [everyone[i] for i in self.places]
        self._slots = {agent: slot for slot, agent in enumerate(self._team)}
        self._place_of = {agent: place for place, agent in enumerate(everyone)}
        self.agents = list(map(str, self._team))
        others = [agent for agent in everyone if agent not in self._slots]
        self._opponents = Opponents(
            others, lambda agent: self.space("action", self._place_of[agent]), options
        )
        self.notes += self._opponents.notes

    def space(self, kind: str, place: int) -> Any:
        agent = self.everyone[place]
        try:
            space = getattr(self.env, f"{kind}_space", None)
            if callable(space):
                return space(agent)
            if agent in (members := members_of(space)):
                return members[agent]
            if kind_of(space) and not getattr(self.env, f"{kind}_spaces", None):
                return space  # one for all
            return getattr(self.env, f"{kind}_spaces")[agent]
        except (AttributeError, KeyError, NotImplementedError) as error:
            raise UserError(f"The environment has no {kind}_space({agent!r}): {error!r}") from error

    def reset(self, seed: int) -> Frame:
        self._opponents.reset(seed)
        self._gone: set[Any] = set()
        result = self.seeded_reset(seed)
        result = (result, {}) if isinstance(result, Mapping) else result  # the older API's
        self._obs, self._infos = unpack(result, "reset", ("observation", "info"))
        _expect_dictionary("observation", self._obs)
        self._live = self._listed()
        return self._frame(self._live)

    def step(self, actions: list[Any]) -> Frame:
        acted = self._live
        joint = {
            agent: actions[self._slots[agent]]
            if agent in self._slots
            else self._opponents.act(agent, self._obs[agent], self._mask_of(agent))
            for agent in acted
        }
        self._obs, rewards, terminated, truncated, self._infos = five_values(self.env.step(joint))
        _expect_dictionary("observation", self._obs)
        ended, timed_out = self._endings(terminated, truncated, acted)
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
        frame.rewards = self._rewards(rewards, acted)
        return frame

    def _endings(self, terminated: Any, truncated: Any, acted: list[Any]) -> list[set[Any]]:
        """The agents that terminated, and the others whose time ran out."""
        found: list[set[Any]] = []
        for name, flags in zip(STEP_VALUES[2:], (terminated, truncated), strict=False):
            if not isinstance(flags, Mapping) and not is_many(flags):
                flags = dict.fromkeys(self.everyone, flags)
            _expect_dictionary(name, flags)
            for key in flags.keys() - self._known - {ALL}:
                if flags[key]:
                    raise Fault(f"{name} is set for {key!r}, which is neither an agent nor {ALL!r}")
            flagged = {agent for agent, flag in flags.items() if flag}
            if ALL in flagged:
                if not set().union(flagged, *found).issuperset(acted):
                    self.revised.add("endings")
                flagged = set(self.everyone)
            found.append(flagged)
        ended, timed_out = found
        if (
            isinstance(terminated, Mapping)
            and terminated.get(ALL)
            and isinstance(truncated, Mapping)
        ):
            # Some set it whenever the episode is over, and say why agent by agent.
            ended -= {a for a in acted if truncated.get(a) and not terminated.get(a, True)}
        return [ended, timed_out - ended]

    def _rewards(self, rewards: Any, acted: list[Any]) -> Any:
        if not isinstance(rewards, Mapping) and not is_many(rewards):
            return rewards
        _expect_dictionary("reward", rewards)
        if not self._known.issuperset(rewards):  # a misnamed reward would pass for a zero
            for agent in (a for a in self._team if a in acted and a not in rewards):
                raise Fault(f"it has no reward among {list(rewards)!r:.60}", str(agent))
        return [rewards.get(agent, 0.0) for agent in self._team]

    def _in_play(self) -> Any:
        return self._obs

    def _listed(self) -> list[Any]:
        """The agents that the environment has in play."""
        listed = self._in_play()
        if not self._known.issuperset(listed):
            stranger = next(agent for agent in listed if agent not in self._known)
            raise Fault("it is not among `possible_agents`", str(stranger))
        return [agent for agent in listed if agent in self._obs or agent not in self._gone]

    def _frame(self, shown: list[Any]) -> Frame:
        for agent in shown:
            if self._obs.get(agent) is None:
                raise Fault("it is in play but has no observation", str(agent))
        self._infos = infos = self._infos or {}
        _expect_dictionary("info", infos)
        shared = {key: value for key, value in infos.items() if key not in self._known}
        shared |= shared.pop(COMMON, None) or shared.pop(ALL, None) or {}
        self.begin_frame(shared, ended=not self._live)
        obs = [self._obs[agent] if agent in shown else None for agent in self._team]
        masks = [self._mask_of(agent) if agent in shown else None for agent in self._team]
        own = [infos.get(agent) for agent in self._team]
        return Frame(obs, masks, infos=own, info=self.learners_info(shared))

    def _mask_of(self, agent: Any) -> Any:
        place, info = self._place_of[agent], self._infos.get(agent)
        return self.mask(place, self._obs[agent], info)


class PettingZooSource(KeyedSource):
    """The agents are `possible_agents`, and `agents` says who is in play."""

    kind = "pettingzoo"

    def __init__(self, env: Any, options: Options) -> None:
        env = _parallel(env)
        super().__init__(env, options, list(env.possible_agents))

    def _in_play(self) -> Any:
        return getattr(self.env, "agents", self._obs)


def _expect_dictionary(name: str, value: Any) -> None:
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
