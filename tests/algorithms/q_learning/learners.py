"""Small learners and batches for tests that call the real losses."""

import numpy as np
import torch

from marl.algorithms import find_recipe
from marl.common.settings import validate
from marl.data.batch import Batch
from marl.envs import make_env
from tests.envs.games.play import play

# Three agents with six actions, masks and deaths.
HUNT = {"size": 3, "predators": 3, "prey": 3, "horizon": 7}


def build(alg, env="game:predator_prey", options=HUNT, **settings):
    """Return a learner whose target differs from its online networks, and random play."""
    torch.manual_seed(0)
    game, recipe = make_env(env, options), find_recipe(alg)
    config = validate(recipe.config, {"hidden": 8} | settings)
    learner = recipe.build(config, game.task, torch.device("cpu"))
    with torch.no_grad():
        for parameter in learner.target.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    batch = Batch.from_episodes(play(game, range(12)), game.task)
    batch.terminated[batch.last[::2] - 1] = True  # random play only ever runs out of time
    return learner, batch


def reached(learner, loss):
    """The names of the online parameters that get a gradient from `loss`."""
    names, parameters = zip(*learner.online.named_parameters(), strict=True)
    gradients = torch.autograd.grad(loss, parameters, retain_graph=True, materialize_grads=True)
    return {name for name, gradient in zip(names, gradients, strict=True) if gradient.any()}


def named(learner, *prefixes):
    return {name for name, _ in learner.online.named_parameters() if name.startswith(prefixes)}


def steps(batch):
    return np.flatnonzero(batch.is_step)


def best_available(q, batch):
    return q.masked_fill(~batch.avail, -torch.inf).argmax(dim=-1)


def one_step_target(batch, row, next_values):
    return batch.reward[row] + (0 if batch.terminated[row] else 0.99 * next_values[row + 1])
