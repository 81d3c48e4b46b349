"""A small random task of any action kind, and ways to play it."""

from dataclasses import replace

import numpy as np
import torch

from marl.algorithms import find_recipe
from marl.algorithms.base import Progress
from marl.common.spec import ActionSpec, EnvSpec, Step, Task
from marl.envs.base import BatchedEnv
from marl.training.collect import Collector

ACTIONS = {
    "discrete": ActionSpec(choices=(4,)),
    "multi_discrete": ActionSpec(choices=(2, 4)),
    "continuous": ActionSpec(n_continuous=2),
}


def make_spec(kind="discrete", **changes):
    spec = EnvSpec(n_agents=3, state_dim=7, obs_dim=5, actions=ACTIONS[kind], horizon=6)
    return replace(spec, **changes)


class Noise(BatchedEnv):
    """Random frames, masks, deaths and endings. Agent 0 has one continuous dimension fewer."""

    def __init__(self, spec):
        self.spec = spec

    def reset(self, seeds):
        self.rng, self.time = np.random.default_rng(seeds), 0
        self.alive = np.ones((len(seeds), self.spec.n_agents), bool)
        return self._frame()

    def step(self, actions, active):
        self.time += 1
        self.alive = self.alive & (self.rng.random(self.alive.shape) > 0.15)
        step = self._frame()
        step.reward = self.rng.normal(size=len(active)).astype(np.float32)
        step.terminated = self.rng.random(len(active)) < 0.15
        step.truncated = ~step.terminated & (self.time == self.spec.horizon)
        return step

    def _frame(self):
        spec, rng, team = self.spec, self.rng, self.alive.shape
        obs = rng.random((*team, spec.obs_dim), np.float32)
        obs = (255 * obs).astype(np.uint8) if spec.image else obs
        state = rng.random((team[0], spec.state_dim), np.float32)
        avail = np.ones((*team, spec.n_actions), bool)
        if spec.actions.n_continuous:
            avail[:, 0, -1] = False
        else:
            avail = rng.random(avail.shape) < 0.6
            avail[..., np.cumsum(spec.actions.choices) - 1] = True
        no = np.zeros(team[0], bool)
        return Step(obs, state, avail, self.alive, no.astype(np.float32), no, no)


def build(spec, alg="mappo", seed=0, **settings):
    torch.manual_seed(seed)
    recipe = find_recipe(alg)
    config = recipe.config(**{"hidden": 8, "critic_hidden": 9, "epochs": 2} | settings)
    return recipe.build(config, Task(spec), torch.device("cpu"))


def opinionated(algorithm):
    """Replace the nearly uniform first policy by one that depends on its inputs."""
    with torch.no_grad():
        for tower in algorithm.policy.network.agent.towers:
            tower.head.weight.normal_()
    return algorithm


def play(algorithm, count=8, actor=None):
    actor = actor or algorithm.explorer(Progress(), np.random.default_rng(1))
    return Collector(Noise(algorithm.spec)).play(actor, np.arange(count))


def learn(algorithm, episodes):
    return algorithm.train_on(episodes, Progress(), np.random.default_rng(2))


def weights(module):
    return torch.cat([parameter.detach().flatten() for parameter in module.parameters()])
