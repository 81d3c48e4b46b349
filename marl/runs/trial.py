"""Brief training on a made-up task of the same sizes, on which a user's code is tried out."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from marl.algorithms.base import Algorithm, AlgorithmConfig, Progress
from marl.common.spec import EnvSpec, Step, Task
from marl.data.batch import encode_actions
from marl.envs.base import BatchedEnv
from marl.networks.checking import Fault
from marl.networks.policy import Policy
from marl.training.collect import Collector
from marl.training.streams import Stream, episode_seeds, start_stream

Build = Callable[[AlgorithmConfig, Task, torch.device], Algorithm]
EPISODES, STEPS = 4, 6
_BRIEF = {
    **dict.fromkeys(["batch_size", "batch_episodes", "buffer_episodes"], EPISODES),
    **dict.fromkeys(["warmup_episodes", "warmup_steps", "updates_per_step", "her"], 0),
    **dict.fromkeys(["critic_warmup", "critic_head_start", "shaping"], 0),
    **dict.fromkeys(["epochs", "minibatches", "policy_delay"], 1),
    "updates_per_episode": 2 / EPISODES,
}


class Noise(BatchedEnv):
    """Random frames, masks, deaths, rewards and lengths. The first episode lasts to the limit."""

    def __init__(self, spec: EnvSpec) -> None:
        self.spec = replace(spec, horizon=min(spec.horizon, STEPS))

    def reset(self, seeds: np.ndarray) -> Step:
        self.rng, self.time = np.random.default_rng(seeds), 0
        self.lengths = self.rng.integers(1, self.spec.horizon + 1, len(seeds))
        self.lengths[0] = self.spec.horizon + 1
        self.alive = np.ones((len(seeds), self.spec.n_agents), bool)
        return self._frame()

    def step(self, actions: np.ndarray, active: np.ndarray) -> Step:
        self._check(actions, active)
        self.time += 1
        self.alive = self.alive & (self.rng.random(self.alive.shape) > 0.1)
        self.alive[:, 0] = True
        return self._frame()

    def _check(self, actions: np.ndarray, active: np.ndarray) -> None:
        kind, shape = self.spec.actions, (*self.alive.shape, *self.spec.actions.shape)
        if actions.shape != shape or (actions.dtype.kind == "f") != bool(kind.n_continuous):
            raise Fault(
                f"must return {kind.dtype.__name__} actions {shape} from explore, but returned "
                f"{actions.dtype} {actions.shape}."
            )
        if kind.n_continuous and not (np.abs(actions[active]) <= 1).all():
            raise Fault("must keep its actions between -1 and 1 in explore.")
        if not kind.n_continuous:
            taken = encode_actions(torch.from_numpy(actions), kind).numpy() > 0
            if (taken & ~self.avail)[active].any():
                raise Fault("takes an action that is not available in explore. Apply `avail`.")

    def _frame(self) -> Step:
        spec, rng, team = self.spec, self.rng, self.alive.shape
        obs = rng.random((*team, spec.obs_dim), np.float32) * self.alive[..., None]
        obs = (255 * obs).astype(np.uint8) if spec.image else obs
        state = (
            obs.reshape(team[0], -1) if spec.state_is_obs else rng.random((team[0], spec.state_dim))
        )
        avail = (rng.random((*team, spec.n_actions)) < 0.7) & self.alive[..., None]
        avail[..., np.cumsum([0, *spec.actions.choices[:-1]])] = True
        avail[..., sum(spec.actions.choices) :] = True
        self.avail = avail
        own = rng.standard_normal(team, np.float32) * (self.time > 0)
        ended = self.lengths == self.time
        return Step(
            obs,
            state.astype(np.float32),
            avail,
            self.alive,
            own.mean(axis=1),
            terminated=ended,
            truncated=~ended & (self.time == spec.horizon),
            agent_rewards=own if spec.has_agent_rewards else None,
        )


def brief(build: Build, config: AlgorithmConfig, spec: EnvSpec, device: torch.device) -> Algorithm:
    """Build an algorithm that updates twice, or once, for each call of `rollout`."""
    start_stream(0, Stream.INITIALISE)
    known = {key: value for key, value in _BRIEF.items() if key in type(config).model_fields}
    algorithm = build(config.model_copy(update=known), Task(spec), device)
    hidden = [name for name in vars(algorithm) if callable(getattr(Algorithm, name, None))]
    for name in hidden + ["policy"] * (not isinstance(algorithm.policy, Policy)):
        raise Fault(f"replaces self.{name}, which marl.Algorithm needs. Choose another name.")
    return algorithm


def rollout(algorithm: Algorithm, number: int) -> dict[str, float]:
    """Play and learn as the Runner would in its rollout `number`, and return the figures."""
    progress = Progress(number * EPISODES * STEPS, number * EPISODES, 10 * EPISODES * STEPS)
    rng = start_stream(0, Stream.COLLECT, number)
    seeds = episode_seeds(rng, EPISODES)
    episodes = Collector(Noise(algorithm.spec)).play(algorithm.explorer(progress, rng), seeds)
    return algorithm.train_on(episodes, progress, start_stream(0, Stream.LEARN, number))
