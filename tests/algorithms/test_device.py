"""Learning never waits for its device between updates.

Torch's `meta` device stands in for a GPU. Its tensors have shapes but no values, so whatever
would wait for a GPU (a boolean index, `nonzero`, a copy to the host) fails, as does mixing in a
CPU tensor. Reading a single number is allowed here, and counted.
"""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from marl.algorithms import ALGORITHMS, find_recipe
from marl.algorithms.base import Progress
from marl.common.spec import ActionSpec, Task
from tests.samples import SPEC, random_episodes


class CountedReads(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is torch.ops.aten._local_scalar_dense.default and args[0].is_meta:
            self.count += 1
            return 0
        return func(*args, **kwargs or {})


def reads_while_learning(alg, passes):
    recipe, spec = find_recipe(alg), SPEC
    settings = {"sort_units": True, "score_targets": True}
    if "discrete" not in recipe.action_kinds:
        spec, settings = replace(SPEC, actions=ActionSpec((2,), 3), targets=None), {}
    wanted = {"warmup_episodes": 0, "batch_size": 2, "skip_dead": True, "td_lambda": 0.5}
    wanted |= {"updates_per_episode": passes / 2, "epochs": passes, "layer_norm": True}
    settings |= {key: value for key, value in wanted.items() if key in recipe.config.model_fields}
    algorithm = recipe.build(recipe.config(**settings), Task(spec), torch.device("meta"))
    episodes = random_episodes(lengths=(2, 1), spec=spec)
    with CountedReads() as reads:
        algorithm.learn(episodes, Progress(), np.random.default_rng(0))
    return reads.count


@pytest.mark.parametrize("alg", ALGORITHMS)
def test_more_updates_read_nothing_more_from_the_device(alg):
    assert reads_while_learning(alg, 3) == reads_while_learning(alg, 2) > 0
