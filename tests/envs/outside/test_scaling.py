"""The `standardise` setting, on which the `general` preset relies."""

import numpy as np
import pytest
import torch

import marl
from tests.envs.outside.toys import Walk


class Magnified(Walk):
    """The clock runs at `scale` times its speed, from `offset`."""

    def __init__(self, scale, offset):
        super().__init__()
        self.scale, self.offset = np.array([1, scale, 1]), np.array([0, offset, 0])

    def observe(self):
        return {agent: obs * self.scale + self.offset for agent, obs in super().observe().items()}


@pytest.mark.parametrize("alg", ["qmix", "qtran_base", "owqmix"])
def test_learning_does_not_depend_on_a_features_units(tmp_path, alg):
    policies = []
    for scale, offset in ((1, 0), (64, -1024)):
        settings = {"env.scale": scale, "env.offset": offset, "n_envs": 4, "eval_episodes": 1}
        settings |= {"warmup_episodes": 0, "warmup_steps": 0, "updates_per_episode": 0.5}
        # The first rollout is random, and the later ones follow the network.
        settings |= {"epsilon_end": 0, "epsilon_anneal": 1}
        out = tmp_path / str(scale)
        marl.train(Magnified, alg, steps=72, out=out, settings=settings, quiet=True)
        policies.append(marl.load_policy(out / "final.safetensors").network)

    plain, magnified = policies
    for one, other in zip(plain.parameters(), magnified.parameters(), strict=True):
        torch.testing.assert_close(one, other, atol=1e-5, rtol=0)
    # The clock shows 0 to 6. The constant and the feature of ordinary size are left.
    assert plain.scaling.deviation.tolist() == [1, 2, 1]
    assert magnified.scaling.mean.tolist()[:2] == [1, 3 * 64 - 1024]
