"""Playing one copy of an environment at random, and noting what it does."""

import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from marl.common.errors import UserError
from marl.common.spec import EnvSpec, Step
from marl.envs.outside.actions import random_actions
from marl.envs.outside.copies import Copies, Copy, Plan, is_per_agent, thumbnails, watching
from marl.envs.outside.figures import numbers_in
from marl.envs.outside.generators import globals_touched, own_generators, seed_globals, state_of
from marl.envs.outside.goals import goal_reader
from marl.envs.outside.layout import Layout
from marl.envs.outside.observations import Pictures
from marl.envs.outside.options import MAX_TIME_LIMIT, ActionFormat
from marl.envs.outside.recipe import Recipe
from marl.envs.outside.rivals import Payments, are_exclusive
from marl.envs.outside.source import Frame, Source
from marl.envs.outside.spaces import Fault, as_array
from marl.envs.outside.teams import roles_of
from marl.envs.outside.wins import VERDICTS, WIN_KEYS, WinFlags

TRIAL_STEPS = 2000
"""No trial episode is longer, so a longer time limit has to be declared."""
TRIAL_EPISODES = 20
ENOUGH_STEPS = 50
STEPS_IN_DOUBT = 500
STEPS_FOR_A_CONTEST = 10_000
"""Only many whole episodes can show one."""
ENDINGS_AT_LIMIT = 3
"""That many terminations at the limit, and no episode beyond it, make the limit their cause."""
MAX_PICTURE_BYTES = 2**28  # of one episode
_CLOCK_FRAMES = 8


class Trials(Copies):
    """One copy that is watched as it plays. What it shows depends on the options alone."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.copies = recipe, []
        self.lengths: list[int] = []
        self.timeouts: list[int] = []
        self.own_endings: list[tuple[int, bool]] = []
        """The step at which the environment itself ended an episode, and whether it terminated."""
        self.seconds: list[float] = []
        self.payments = Payments()
        self.per_agent = self.uses_globals = self.had_a_choice = False
        self.masked: set[bool] = set()
        """Whether each frame had a mask."""
        self.info_keys: set[str] = set()
        self.number_keys: dict[str, bool] = {}
        """Whether each came before an episode's last step."""
        wanted = recipe.options.win_key
        self.wins: dict[str, list[WinFlags]] = {
            key: [] for key in (WIN_KEYS if wanted == "auto" else [wanted]) if key
        }
        self.state: np.ndarray | None = None
        self.no_state, self.state_is_obs = "", True
        self.goal_steps: list[tuple[np.ndarray, np.ndarray, bool]] = []
        self.goal_rewards: list[float] = []
        """The agents' mean reward at each of `goal_steps`."""
        self._frames: dict[int, np.ndarray] = {}
        self._agree: np.ndarray | bool = True
        self.other_formats: tuple[ActionFormat, ...] = ()

    @property
    def source(self) -> Source:
        return self.copies[0].source

    def open(self) -> None:
        """Build the copy and reset it, after which its spaces are sure to exist."""
        options = self.recipe.options
        # To give pictures a size is to say that the grids are pictures.
        rule = "grids" if options.images == "auto" and options.image_size else options.images
        self.pictures = Pictures(rule, options.image_size)
        self._current = None
        with watching(self.recipe.name, lambda: self._current):
            self._current = Copy(self.recipe.open())
            self.copies.append(self._current)
            self._generators = own_generators(self.source.env)
            seed_globals(0, 0)
            self._first = self.source.reset(0)
            self._first_states = {path: state_of(one) for path, one in self._generators.items()}
            interface = self.source.interface(self._first, self.pictures)
        self.limit, self.other_formats = self._declared_limit(), self.source.other_formats
        # One step of slack finds environments that end at `steps > limit`.
        spec = self._spec(Layout(interface), options.time_limit or (self.limit or TRIAL_STEPS) + 1)
        self.follow(Plan(spec, interface, {"rebuild": False, "limit_is_timeout": False}))
        self.goal_reader = goal_reader(self.source, self.layout, summed=False)

    def _declared_limit(self) -> int | None:
        own, wanted = self.source.own_limit(), self.recipe.options.time_limit
        if own and wanted and wanted > own:
            raise UserError(
                f"env.time_limit is {wanted}, but {self.recipe.name} ends after {own} steps. "
                "Raise its own limit instead, such as env.max_cycles or env.max_episode_steps."
            )
        return wanted or (own if own and own <= MAX_TIME_LIMIT else None)

    def _spec(self, layout: Layout, horizon: int) -> EnvSpec:
        options, n_agents, per_agent = self.recipe.options, len(layout.agents), layout.obs_dim
        if layout.image:
            size = n_agents * layout.obs_dim * horizon
            if size > MAX_PICTURE_BYTES and not options.image_size:
                raise UserError(
                    f"The pictures of one episode may take {size / 1e6:,.0f} MB. "
                    "Shrink them with --set env.image_size=96, or keep them whole with "
                    f"env.image_size={max(layout.image[:2])}."
                )
            blank = np.zeros((1, layout.obs_dim), np.uint8)
            per_agent = thumbnails(blank, layout.image, options.state_size).size
        sizes = [encoder.size for encoder in layout.encoders]
        actions = [str(self.source.space("action", place)) for place in self.source.places]
        return EnvSpec(
            n_agents=n_agents,
            state_dim=n_agents * per_agent,
            obs_dim=layout.obs_dim,
            actions=layout.actions.spec,
            horizon=horizon,
            roles=roles_of(layout.agents, sizes, actions),
            has_agent_rewards=True,
            image=layout.image,
            state_is_obs=not layout.image,
        )

    def play(self) -> None:
        rng = np.random.default_rng(0)
        for seed in range(TRIAL_EPISODES):
            # Repeating one action seldom ends a task, so it is the likeliest to meet the limit.
            self._play_one(seed, None if seed % 2 else rng)
            if self._seen_enough():
                return

    def _play_one(self, seed: int, rng: np.random.Generator | None) -> None:
        for key, episodes in self.wins.items():
            episodes.append(WinFlags(key))
        step, length = self.reset(np.array([seed])), 0
        frames = deque[tuple[int, np.ndarray]](maxlen=_CLOCK_FRAMES)
        self._look(step)
        while length < TRIAL_STEPS and not (step.terminated[0] or step.truncated[0]):
            frames.append((length, step.obs[0].copy()))
            if length < _CLOCK_FRAMES:
                self._compare_frame(*frames[-1])
            draws = rng or np.random.default_rng(seed)
            actions = random_actions(self.plan.spec.actions, step.avail, draws)
            started = time.perf_counter()
            step = self.step(actions, np.ones(1, bool))
            self.seconds.append(time.perf_counter() - started)
            length += 1
            self._look(step)
        if not (step.terminated[0] or step.truncated[0]) and self.limit is None:
            raise no_limit(self.recipe.name, f"a trial episode passed {TRIAL_STEPS} steps")
        for frame in frames:
            self._compare_frame(*frame)
        self.lengths.append(length)
        self.timeouts += [length] if step.truncated[0] else []

    def _seen_enough(self) -> bool:
        steps, longest = sum(self.lengths), max(self.lengths)
        if self.limit is None and self.timeouts.count(self.lengths[-1]) < 2:
            return False
        options = self.recipe.options
        unclear_ending = options.limit_is_timeout is None and not self.timeouts
        if unclear_ending and longest >= (self.limit or longest):
            if self.lengths.count(longest) < ENDINGS_AT_LIMIT:
                return False
            unclear_ending = False
        may_compete = options.team is None and self.per_agent and not self.source.is_cooperative
        may_compete = may_compete and len(self.layout.agents) > 1
        if may_compete and (self.payments.suggest_a_contest() or self._verdicts_differ()):
            return steps >= STEPS_FOR_A_CONTEST
        in_doubt = (
            self.goal_reader or unclear_ending or (may_compete and not self.payments.show_a_team())
        )
        return steps >= (STEPS_IN_DOUBT if in_doubt else ENOUGH_STEPS)

    def _verdicts_differ(self) -> bool:
        for key in self.wins.keys() & VERDICTS:
            with suppress(Fault):  # which is raised later, if this is the win key
                if are_exclusive([one.flags() for one in self.wins[key]]):
                    return True
        return False

    def _end(self, copy: Copy, frame: Frame, row: int) -> None:
        if frame.terminated or frame.truncated:
            self.own_endings.append((copy.steps, bool(frame.terminated)))
        super()._end(copy, frame, row)

    def _show(self, copy: Copy, frame: Frame, row: int) -> None:
        super()._show(copy, frame, row)
        self.uses_globals = self.uses_globals or globals_touched(copy.seed, copy.steps)

    def _look(self, step: Step) -> None:
        copy, frame = self.copies[0], self.copies[0].frame
        assert frame is not None and step.agent_rewards is not None
        ended = bool(step.terminated[0] or step.truncated[0])
        for info in (frame.info, *frame.infos):
            self.info_keys.update(map(str, info) if isinstance(info, Mapping) else ())
        for episodes in self.wins.values():
            episodes[-1].see(frame)
        if not ended:
            self.masked.add(any(mask is not None for mask in frame.masks or ()))
            self.had_a_choice |= bool(
                (step.avail[0].sum(1) > len(self.layout.actions.offsets)).any()
            )
        with self.watched():
            if copy.steps:
                self.per_agent |= is_per_agent(frame.rewards)
                self.payments.add(step.agent_rewards[0], ended, copy.seed)
                for key in numbers_in(frame.info, frame.infos, self.layout.agents):
                    self.number_keys[key] = self.number_keys.get(key, False) or not ended
            if self.recipe.options.state != "observations" and not self.no_state:
                self._look_at_state(step)
            if self.goal_reader and copy.steps:
                achieved, goal = (v.copy() for v in self.goal_reader.read(step.obs[0]))
                self.goal_steps.append((achieved, goal, bool(step.terminated[0])))
                self.goal_rewards.append(float(step.agent_rewards[0].mean()))

    def _look_at_state(self, step: Step) -> None:
        if self.state is None:
            try:
                state = np.array(self.source.state())  # a view may lock a pygame surface
                self.state = as_array(state, state.shape, "state")
            except Exception as error:
                # PettingZoo's own `state` only raises an error, worded from `metadata`.
                method = self.source.find("state")
                inherited = getattr(method, "__module__", "") == "pettingzoo.utils.env"
                absent = inherited or not callable(method) or isinstance(error, NotImplementedError)
                self.no_state = "there is no state()" if absent else f"state() gave {error!r:.90}"
                return
        state = as_array(self.source.state(), self.state.shape, "state")
        if self.state_is_obs:
            sizes = [encoder.size for encoder in self.layout.encoders]
            rows = [obs[:size] for obs, size in zip(step.obs[0], sizes, strict=True)]
            self.state_is_obs = np.array_equal(np.concatenate(rows), state.ravel())

    def _compare_frame(self, t: int, obs: np.ndarray) -> None:
        self._agree = self._agree & (self._frames.setdefault(t, obs) == obs)

    def shows_the_time(self, horizon: int) -> bool:
        """Whether the features that depend on the time alone tell the last step from the rest."""
        last = self._frames[horizon - 1]
        earlier = [obs for t, obs in self._frames.items() if t < horizon - 1]
        return all(((obs != last) & self._agree).any() for obs in earlier)

    def stray_generators(self) -> tuple[str, ...]:
        """The generators that a second reset with the first one's seed leaves in another state."""
        if not self._generators:
            return ()
        with self.watched():
            self.start(0, 0)
        pairs = self._generators.items()
        return tuple(path for path, one in pairs if state_of(one) != self._first_states[path])

    def has_grids(self) -> bool:
        """Whether `env.images=grids` would find a picture among the observations or the state."""
        grids = replace(self.pictures, rule="grids")
        none = self.source.interface(self._first, replace(self.pictures, rule="never"))
        in_state = self.state is not None and grids.in_state(self.state)
        return in_state or self.source.interface(self._first, grids) != none


def no_limit(name: str, evidence: str) -> UserError:
    return UserError(
        f"{name} declares no time limit, and {evidence}. Give one with --set env.time_limit=STEPS."
    )
