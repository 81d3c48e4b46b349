"""Small actor-critic learners with random episodes, for every kind of action."""

from dataclasses import replace

import numpy as np
import torch

from marl.algorithms.base import Progress
from marl.common.spec import ActionSpec, Step
from tests.samples import SPEC, batch_of, learner, perturb, random_episodes

KINDS = {
    "discrete": ActionSpec(choices=(5,)),
    "multi_discrete": ActionSpec(choices=(2, 3)),
    "continuous": ActionSpec(n_continuous=5),
    "parameterised": ActionSpec(choices=(2,), n_continuous=3),
}
CASES = [
    *((alg, kind) for alg in ("maddpg", "matd3", "masac") for kind in list(KINDS)[:3]),
    ("pddpg", "parameterised"),
]


def build(alg, kind, **settings):
    """A learner whose target networks differ from its online ones."""
    spec = replace(SPEC, actions=KINDS[kind], has_agent_rewards=True, entities=())
    small = {"critic_hidden": 12, "batch_size": 8, "batch_episodes": 4, "warmup_episodes": 0}
    algorithm = learner(alg, spec, **small | settings)
    for _, online in algorithm.target_pairs():
        perturb(online)
    return algorithm


def episodes_for(algorithm, seed=0):
    spec, rng = algorithm.spec, np.random.default_rng(seed)
    episodes = random_episodes(seed, spec=spec)
    if spec.actions.kind == "multi_discrete":
        episodes.avail[..., [0, 2]] = True
        draws = np.where(episodes.avail, rng.random(episodes.avail.shape), -1)[:, :-1]
        episodes.actions = np.stack([draws[..., :2].argmax(-1), draws[..., 2:].argmax(-1)], -1)
    episodes.agent_rewards = rng.standard_normal(episodes.alive[:, 1:].shape, np.float32)
    return episodes


def steps_of(algorithm, episodes=None):
    """The transitions that a recurrent learner would train on: one for every step."""
    episodes = episodes or episodes_for(algorithm)
    batch = batch_of(episodes, algorithm.spec)
    for name, values in algorithm.annotate(episodes).items():
        batch.extra[name] = torch.zeros(len(batch.is_step), values.shape[-1])
        batch.extra[name][batch.is_step] = torch.tensor(values[episodes.valid]).float()
    return algorithm.transitions(batch)


def learn(algorithm, episodes=None, progress=None):
    torch.manual_seed(1)
    episodes = episodes or episodes_for(algorithm)
    return algorithm.train_on(episodes, progress or Progress(), np.random.default_rng(2))


def weights(module):
    return torch.cat([parameter.detach().flatten() for parameter in module.parameters()])


def make_constant(critics, *values):
    """Make each twin's output one of `values`, whatever it is shown."""
    weight, bias = list(critics.layers.parameters())[-2:]
    with torch.no_grad():
        weight.zero_()
        bias.zero_()
        bias[:, 0, 0] = torch.tensor(values).repeat_interleave(critics.spec.n_agents)


def fix_outputs(actors, outputs):
    """Make every actor's output `outputs`, whatever it is shown."""
    with torch.no_grad():
        for tower in actors.agent.towers:
            tower.head.weight.zero_()
            tower.head.bias.copy_(torch.tensor(outputs))


def showing(obs, avail):
    """A step in the middle of B episodes, with only what an actor reads."""
    running = np.zeros(len(obs), bool)
    return Step(
        obs, None, avail, np.ones(obs.shape[:2], bool), None, terminated=running, truncated=running
    )
