"""`normalise_rewards`: no episode can move the scale, and values follow when it moves."""

import numpy as np
import pytest
import torch

from marl.algorithms.base import Progress
from tests.samples import batch_of, learner, perturb, random_episodes

SETTINGS = {"normalise_rewards": True, "warmup_episodes": 0, "batch_size": 2, "lr": 1e-12}
SETTINGS |= {"updates_per_episode": 1 / 6, "gamma": 0.0}


def feed(algorithm, *sizes):
    """An episode for each size, whose largest return that is."""
    episodes = random_episodes(lengths=[2] * len(sizes))
    episodes.reward[:] = np.array(sizes)[:, None]
    algorithm.train_on(episodes, Progress(), np.random.default_rng(0))
    return 1 / algorithm.reward_factor


@pytest.mark.parametrize("first", [[1e6, 2, 2, 2, 2, 2], [2] * 6, [0, 0, 0, 0, 2, 1e6]])
def test_an_outlier_does_not_move_the_scale_whenever_it_comes(first):
    algorithm = learner("vdn", **SETTINGS)
    assert feed(algorithm, *first) == 2
    assert feed(algorithm, 2, 2, -1e9, 2, 2, 2) == 2


@pytest.mark.parametrize(
    "alg",
    [
        *("iql", "vdn", "qmix", "qatten", "dmaq", "dmaq_qatten", "qtran_base", "qtran_alt"),
        *("owqmix", "ensemble_qmix", "maddpg", "masac"),
    ],
)
def test_values_keep_their_meaning_when_returns_grow(alg):
    settings = SETTINGS | ({"critic_lr": 1e-12} if alg.startswith("ma") else {"policy_tau": 0.5})
    algorithm, batch = learner(alg, **settings), batch_of(random_episodes())
    assert feed(algorithm, *[2] * 6) == 2
    perturb(algorithm.online, 0.3)
    before = algorithm.greedy_values(batch, batch.first)

    assert feed(algorithm, *[50] * 6) == pytest.approx(50)

    torch.testing.assert_close(
        algorithm.greedy_values(batch, batch.first), before, rtol=1e-4, atol=1e-4
    )


def test_values_that_cannot_follow_keep_the_scale_until_it_is_far_off(monkeypatch):
    algorithm = learner("vdn", **SETTINGS)
    monkeypatch.setattr(algorithm, "rescale_values", lambda ratio: False)
    assert [feed(algorithm, *[size] * 6) for size in (2, 50, 500)] == pytest.approx([2, 2, 500])
