"""Learning what an environment is like by playing it, before any training starts."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from statistics import median

import numpy as np

from marl.common.errors import UserError
from marl.common.spec import EnvSpec, Step
from marl.envs.outside.actions import random_actions
from marl.envs.outside.copies import Copies, Copy, Plan, encode_state, is_per_agent, thumbnails
from marl.envs.outside.generators import globals_touched
from marl.envs.outside.goals import DictGoals, goal_reader
from marl.envs.outside.observations import Image, as_array
from marl.envs.outside.options import MAX_TIME_LIMIT, Options, package_versions
from marl.envs.outside.source import Frame
from marl.envs.outside.teams import refuse_opposed_rewards
from marl.envs.outside.wins import resolve_win_key

TRIAL_STEPS = 2000
"""No trial episode is longer, so a longer time limit has to be declared."""
ENOUGH_STEPS = 50
TRIAL_EPISODES = 20


@dataclass
class Trials:
    """What the trial episodes showed."""

    lengths: list[int] = field(default_factory=list)
    timeouts: list[int] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    rewards: list[np.ndarray] = field(default_factory=list)
    info_keys: set[str] = field(default_factory=set)
    latest_ending: int = 0
    """The last step at which the environment itself ended an episode."""
    per_agent: bool = False
    uses_globals: bool = False
    state: np.ndarray | None = None
    no_state: str = ""
    state_is_obs: bool = True
    goal_steps: list[tuple[np.ndarray, np.ndarray, bool]] = field(default_factory=list)
    goal_rewards: list[float] = field(default_factory=list)
    """The agents' mean reward at each of `goal_steps`."""


class Prober(Copies):
    """Copies that work out their own plan. It depends on the environment and options alone."""

    def probe(self) -> Plan:
        with self.watched():
            self.start(0, 0)
        self._source, self._trials = self.copies[0].source, Trials()
        self._notes = list(self._source.notes)
        options, limit = self.recipe.options, self._declared_limit()
        # One step of slack finds environments that end at `steps > limit`.
        self.plan = Plan(self._trial_spec(options.time_limit or (limit or TRIAL_STEPS) + 1))
        self._playing = True
        self._play(limit)
        self._playing, trials = False, self._trials
        if trials.uses_globals:
            self._notes.append(
                "Warning: The environment uses a global random generator, so its own seed may "
                "not determine an episode. marl seeds those generators at every step instead."
            )
        if options.team is None and trials.per_agent:
            refuse_opposed_rewards(self.layout.agents, np.array(trials.rewards))
        horizon = max(limit, trials.latest_ending) if limit else self._observed_limit()
        self._notes.append(f"Episodes last at most {horizon} steps.")
        if horizon in trials.lengths and horizon not in trials.timeouts:
            self._notes.append(
                "Trial episodes that reached the limit were reported as terminated. "
                "If they merely ran out of time, set env.limit_is_timeout=true."
            )
        if trials.per_agent and len(self.layout.agents) > 1:
            self._notes.append(f"The team's reward is the {options.team_reward} over its agents.")
        elif options.team_reward == "sum" and len(self.layout.agents) > 1:
            self._notes.append(
                "Warning: The team gets one reward, which env.team_reward=sum leaves as it is."
            )
        self._refuse_idle_options()
        self._note_encoding()
        win_key = resolve_win_key(options.win_key, trials.info_keys, self._notes)
        spec = replace(
            self.plan.spec,
            horizon=horizon,
            has_wins=win_key is not None,
            has_agent_rewards=trials.per_agent,
        )
        self.plan = Plan(spec, win_key=win_key, limit_is_observed=limit is None)
        with self.watched():
            self._plan_goals()
        self._plan_state()
        modules = [type(layer).__module__ for layer in self._source.layers()]
        self.copies[0].goals = None
        self.plan = replace(
            self.plan,
            step_seconds=median(trials.seconds),
            notes=tuple(self._notes),
            versions=package_versions(self._source.kind, *modules),
        )
        return self.plan

    def _declared_limit(self) -> int | None:
        own, wanted = self._source.own_limit(), self.recipe.options.time_limit
        if own and wanted and wanted > own:
            raise UserError(
                f"env.time_limit is {wanted}, but {self.recipe.name} ends after {own} steps. "
                "Raise its own limit instead, such as env.max_cycles or env.max_episode_steps."
            )
        return wanted or (own if own and own <= MAX_TIME_LIMIT else None)

    def _trial_spec(self, horizon: int) -> EnvSpec:
        layout = self.layout
        n_agents, blank = len(layout.agents), np.zeros((1, layout.obs_dim), np.uint8)
        per_agent = thumbnails(blank, layout.image).size if layout.image else layout.obs_dim
        return EnvSpec(
            n_agents=n_agents,
            state_dim=n_agents * per_agent,
            obs_dim=layout.obs_dim,
            actions=layout.actions.spec,
            horizon=horizon,
            roles=layout.roles,
            has_agent_rewards=True,
            image=layout.image,
            state_is_obs=not layout.image,
        )

    def _play(self, limit: int | None) -> None:
        trials, rng = self._trials, np.random.default_rng(0)
        self._goal_reader = goal_reader(self._source, self.layout, summed=False)
        for seed in range(TRIAL_EPISODES):
            step = self.reset(np.array([seed]))
            self._look(step)
            # Repeating one action seldom ends a task, so it is the likeliest to meet the limit.
            stubborn = limit is None and seed % 2 == 1
            length = 0
            while length < TRIAL_STEPS and not (step.terminated[0] or step.truncated[0]):
                draws = np.random.default_rng(seed) if stubborn else rng
                actions = random_actions(self.plan.spec.actions, step.avail, draws)
                started = time.perf_counter()
                step = self.step(actions, np.ones(1, bool))
                trials.seconds.append(time.perf_counter() - started)
                length += 1
                self._look(step)
            ended = step.terminated[0] or step.truncated[0]
            if not ended and limit is None:
                raise no_limit(self.recipe.name, f"a trial episode passed {TRIAL_STEPS} steps")
            trials.lengths.append(length)
            trials.timeouts += [length] if step.truncated[0] else []
            enough = TRIAL_STEPS // 4 if self._goal_reader else ENOUGH_STEPS
            if sum(trials.lengths) >= enough and (limit or trials.timeouts.count(length) > 1):
                return

    def _end(self, copy: Copy, frame: Frame, row: int) -> None:
        if self._playing and (frame.terminated or frame.truncated):
            self._trials.latest_ending = max(self._trials.latest_ending, copy.steps)
        super()._end(copy, frame, row)

    def _show(self, copy: Copy, frame: Frame, row: int) -> None:
        super()._show(copy, frame, row)
        if self._playing:
            self._trials.uses_globals |= globals_touched(copy.seed, copy.steps)

    def _look(self, step: Step) -> None:
        trials, copy = self._trials, self.copies[0]
        assert isinstance(copy.frame, Frame) and step.agent_rewards is not None
        trials.per_agent |= is_per_agent(copy.frame.rewards)
        trials.rewards.append(step.agent_rewards[0].copy())
        for info in copy.frame.infos:
            trials.info_keys.update(map(str, info) if isinstance(info, Mapping) else ())
        with self.watched():
            if self.recipe.options.state != "observations" and not trials.no_state:
                self._look_at_state(step)
            if self._goal_reader and copy.steps:
                achieved, goal = (v.copy() for v in self._goal_reader.read(step.obs[0]))
                trials.goal_steps.append((achieved, goal, bool(step.terminated[0])))
                trials.goal_rewards.append(float(step.agent_rewards[0].mean()))

    def _look_at_state(self, step: Step) -> None:
        trials = self._trials
        if trials.state is None:
            try:
                state = np.array(self._source.state())  # a view may lock a pygame surface
                trials.state = as_array(state, state.shape, "state")
            except Exception as error:
                absent = not callable(self._source.find("state")) or isinstance(
                    error, NotImplementedError
                )
                trials.no_state = "there is no state()" if absent else f"state() gave {error!r:.90}"
                return
        state = as_array(self._source.state(), trials.state.shape, "state")
        if trials.state_is_obs:
            sizes = [encoder.size for encoder in self.layout.encoders]
            rows = [obs[:size] for obs, size in zip(step.obs[0], sizes, strict=True)]
            trials.state_is_obs = np.array_equal(np.concatenate(rows), state.ravel())

    def _observed_limit(self) -> int:
        longest = max(self._trials.lengths)
        if longest in self._trials.timeouts or min(self._trials.lengths) == longest:
            return longest
        raise no_limit(self.recipe.name, "no trial episode ran into one")

    def _refuse_idle_options(self) -> None:
        options = self.recipe.options
        resized = options.image_size != Options.model_fields["image_size"].default
        if resized and not self.layout.image:
            raise UserError("Remove env.image_size: no agent observes just an image.")
        if options.ends_on_success is not None and not isinstance(self._goal_reader, DictGoals):
            raise UserError(
                "env.ends_on_success is for observations with achieved_goal and desired_goal. "
                "Remove it. With your own marl.Goals, set their attribute ends_on_success."
            )

    def _note_encoding(self) -> None:
        layout = self.layout
        if len({encoder.size for encoder in layout.encoders}) > 1:
            self._notes.append(f"Shorter observations are padded with zeros to {layout.obs_dim}.")
        if layout.image:
            encoder = layout.encoders[0]
            while not isinstance(encoder, Image):
                (encoder,) = encoder.parts.values()
            self._notes.append(
                f"Observations of shape {encoder.shape} are kept as {layout.image} byte images."
            )

    def _plan_goals(self) -> None:
        if not self._goal_reader:
            return
        goals, steps = self._goal_reader.goals, self._trials.goal_steps
        ends = goals.ends_on_success
        if isinstance(goals, DictGoals):
            try:
                computed = [float(goals.reward(got[None], goal)[0]) for got, goal, _ in steps]
            except Exception as error:
                self._notes.append(f"No hindsight replay: compute_reward gave {error!r:.90}.")
                return
            for reward, paid in zip(computed, self._trials.goal_rewards, strict=True):
                if not np.isclose(reward, paid, rtol=1e-3, atol=1e-4):
                    self._notes.append(
                        f"No hindsight replay: compute_reward gave {reward:g} "
                        f"where step() gave {paid:g}."
                    )
                    return
            ends = self._ends_on_success(goals)
        spec = replace(self.plan.spec, goal_dim=len(steps[-1][1]))
        self.plan = replace(self.plan, spec=spec, ends_on_success=ends)

    def _ends_on_success(self, goals: DictGoals) -> bool:
        if self.recipe.options.ends_on_success is not None:
            return self.recipe.options.ends_on_success
        steps = self._trials.goal_steps
        if callable(ask := self._source.find("compute_terminated")):
            goal = goals.split(steps[-1][1])[0]
            return bool(np.all(ask(goal, goal, {})))
        endings = [ended for got, goal, ended in steps if goals.success(got[None], goal)[0]]
        if not endings:
            self._notes.append(
                "Hindsight replay assumes that reaching the goal ends an episode. "
                "If it does not, set env.ends_on_success=false."
            )
        return all(endings)

    def _plan_state(self) -> None:
        trials, wanted, spec = self._trials, self.recipe.options.state, self.plan.spec
        if wanted == "own" and trials.state is None:
            raise UserError(f"env.state is own, but {trials.no_state}.")
        if spec.goal_dim and isinstance(self._goal_reader, DictGoals):
            if wanted == "own":
                raise UserError(
                    "Hindsight replay cannot find the goal in state(): unset env.state."
                )
            trials.state, trials.no_state = None, "hindsight replay must find the goal in it"
        if trials.state is None:
            what = (
                "small copies of the agents' images" if spec.image else "the agents' observations"
            )
            if trials.no_state and spec.n_agents > 1:
                self._notes.append(f"The state is {what}, concatenated: {trials.no_state}.")
        elif spec.image or spec.goal_dim or not trials.state_is_obs:
            state = trials.state
            is_image = (
                state.dtype == np.uint8 and state.ndim in (2, 3) and min(state.shape[:2]) > 16
            )
            size = encode_state(state, is_image).size
            if is_image:
                self._notes.append(f"The state image {state.shape} is shrunk to {size} numbers.")
            spec = replace(spec, state_dim=size, state_is_obs=False)
            self.plan = replace(
                self.plan, spec=spec, state_shape=state.shape, state_is_image=is_image
            )


def no_limit(name: str, evidence: str) -> UserError:
    return UserError(
        f"{name} declares no time limit, and {evidence}. Give one with --set env.time_limit=STEPS."
    )
