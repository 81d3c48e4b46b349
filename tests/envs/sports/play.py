"""Playing whole batches of a sport in tests."""

from dataclasses import dataclass

import numpy as np

from marl.envs import make_env


@dataclass
class Played:
    env: object
    returns: np.ndarray  # [B, N]
    lengths: np.ndarray  # [B]
    obs: np.ndarray  # [T, B, N, O]

    @property
    def best_agent(self):
        return self.returns.max(axis=1).mean()

    @property
    def win_rate(self):
        return self.env.now.won.mean()


def random_actions(env, count, rng):
    if env.spec.actions.n_continuous:
        return rng.uniform(-1, 1, (count, *env.legal.shape)).astype(np.float32)
    return (rng.random((count, *env.legal.shape)) * env.legal).argmax(axis=-1)


def play(task, policy, episodes=200, **options):
    """Play to the end with "heuristic", "random" or a constant action [N, ...]."""
    env, rng = make_env(f"sport:{task}", options), np.random.default_rng(0)
    if isinstance(policy, str) and policy == "heuristic":
        env.use_heuristic()
    frames = [env.reset(np.arange(episodes)).obs.copy()]
    active = np.ones(episodes, bool)
    returns, lengths = np.zeros((episodes, env.spec.n_agents)), np.zeros(episodes, int)
    while active.any():
        actions = random_actions(env, episodes, rng)
        if not isinstance(policy, str):
            actions[:] = policy
        step = env.step(actions, active)
        returns[active] += step.agent_rewards[active]
        lengths += active
        frames.append(step.obs.copy())
        active &= ~(step.terminated | step.truncated)
    return Played(env, returns, lengths, np.stack(frames))
