from dataclasses import replace

import numpy as np
import pytest
import torch

from marl.networks.scaling import KNEE, Standardiser
from tests.samples import SPEC, random_episodes


def fitted(obs, groups=()):
    episodes, scaling = random_episodes(), Standardiser("obs", SPEC.obs_dim, groups)
    scaling.fit_once(replace(episodes, obs=obs(episodes.obs).astype(np.float32)))
    return scaling


@pytest.mark.parametrize("scale", [1e-2, 1e-4, 1e-12])
def test_a_tiny_feature_looks_as_it_would_at_an_ordinary_size(scale):
    sizes = np.array([scale] + [1] * 10, np.float32)
    small, usual = fitted(lambda obs: (obs > 0) * sizes), fitted(lambda obs: obs > 0)
    seen = torch.eye(SPEC.obs_dim)
    torch.testing.assert_close(small(seen * torch.tensor(sizes)), usual(seen))


def test_a_feature_that_moves_only_later_stays_bounded_and_in_order():
    scaling = fitted(lambda obs: 1e-4 * obs)
    later = scaling(torch.tensor([-100, -1, -0.1, 0, 0.1, 1, 100])[:, None].expand(-1, 11))
    assert (later.diff(dim=0) > 0).all() and later.abs().max() < 2 * KNEE


def test_rounding_noise_is_not_magnified_and_a_still_feature_follows_the_others():
    assert (fitted(lambda obs: 5 + 1e-6 * obs).deviation == 1).all()
    assert fitted(lambda obs: 1e-4 * (obs > 0) * (np.arange(11) > 0)).deviation[0] == pytest.approx(
        1e-4
    )


def test_the_rows_of_a_group_share_their_figures():
    scaling = fitted(lambda obs: obs * np.arange(1, 12), SPEC.entities)
    for figures in (scaling.mean, scaling.deviation):
        assert torch.equal(figures[1:5], figures[5:9]) and figures[9] != figures[10]


@pytest.mark.parametrize("scale", [1e-4, 1, 100])
def test_one_wild_frame_neither_erases_a_feature_nor_swamps_the_network(scale):
    def with_glitch(obs):
        obs = scale * obs
        obs[0, 1, :, 0] = 1e9
        return obs

    clean, glitched = fitted(lambda obs: scale * obs), fitted(with_glitch)
    torch.testing.assert_close(glitched.deviation, clean.deviation, rtol=0.3, atol=0)
    assert abs(glitched.mean[0] - clean.mean[0]) < 0.2 * scale
    assert glitched(torch.full((11,), 1e9))[0] <= 2 * KNEE
