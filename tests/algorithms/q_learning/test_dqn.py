"""A Q-learner as a team of one: Double DQN's target, clipped rewards and the usual network."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from marl import UserError
from marl.algorithms.base import Progress
from marl.common.spec import ActionSpec, EnvSpec
from tests.samples import SPEC, batch_of, learner, random_episodes

ALONE = EnvSpec(1, state_dim=2, obs_dim=3, actions=ActionSpec((2,)), horizon=9)
PICTURES = replace(ALONE, obs_dim=36 * 44 * 2, image=(36, 44, 2))
NATURE = {"image_encoder": "nature", "recurrent": False, "standardise": True}


def pictures():
    """A still background, with some noise."""
    episodes, rng = random_episodes(spec=PICTURES), np.random.default_rng(0)
    background = rng.integers(20, 230, PICTURES.obs_dim)
    episodes.obs = (background + rng.integers(-20, 21, episodes.obs.shape)).astype(np.uint8)
    episodes.obs[~episodes.valid_frames] = 0
    return episodes, background


@pytest.mark.parametrize(("double_q", "bootstrap"), [(True, 3), (False, 5)])
def test_the_online_network_chooses_what_the_target_values(double_q, bootstrap):
    dqn = learner("dqn", ALONE, double_q=double_q, gamma=0.5)
    for networks, values in (dqn.online, [1.0, 2.0]), (dqn.target, [5.0, 3.0]):
        head = networks["agents"].standard.towers[0].head
        head.weight.data.zero_()
        head.bias.data.copy_(torch.tensor(values))
    episodes = random_episodes(lengths=(1,), spec=ALONE)
    episodes.avail[:], episodes.terminated[:] = True, False
    episodes.actions[:], episodes.reward[:] = 0, 1
    assert dqn.losses(batch_of(episodes, ALONE))["td"] == (1 - (1 + 0.5 * bootstrap)) ** 2


def test_clipped_rewards_are_learnt_and_the_whole_ones_reported():
    large, small, figures = random_episodes(), random_episodes(), []
    large.reward *= 5
    small.reward = large.reward.clip(-1, 1)
    scores = large.scores(SPEC)
    for episodes, clip in (large, True), (small, False):
        each = learner("iql", clip_rewards=clip, reward_scale=3, warmup_episodes=0, batch_size=4)
        learnt = each.train_on(episodes, Progress(), np.random.default_rng(0))
        figures.append(learnt | each.diagnose(episodes))
    assert figures[0] == figures[1] and (large.scores(SPEC) == scores).all()


def test_the_background_is_the_first_rollouts_in_every_copy_of_the_network():
    dqn, (episodes, background) = learner("dqn", PICTURES, **NATURE), pictures()
    dqn.calibrate(episodes)
    dqn.calibrate(replace(episodes, obs=episodes.obs * 0))
    for networks in dqn.online, dqn.target:
        mean = networks["agents"].standard.towers[0].image.background.mean
        assert np.abs(mean.numpy() - background).mean() < 3


def test_sixteen_bits_give_nearly_the_same_gradient(monkeypatch):
    monkeypatch.setattr("marl.networks.packing.has_fast_bfloat16", lambda: True)
    episodes, gradients = pictures()[0], []
    for bfloat16 in False, True:
        dqn = learner("dqn", PICTURES, bfloat16=bfloat16, **NATURE)
        dqn.calibrate(episodes)
        loss = dqn.losses(batch_of(episodes, PICTURES))["td"]
        gradients.append(torch.autograd.grad(loss, dqn.optimiser.parameters)[0].flatten())
    assert 0 < (gradients[0] - gradients[1]).norm() < 0.2 * gradients[0].norm()


def test_the_gpus_static_windows_give_the_same_loss_on_stacked_frames():
    dqn = learner("dqn", replace(PICTURES, stacked_frames=True), window=3, td_lambda=0.5, **NATURE)
    dqn.replay.add(pictures()[0])
    losses = []
    for static in False, True:
        dqn.static, dqn.rng = static, np.random.default_rng(0)
        losses.append(dqn.losses(dqn.draw())["td"])
    torch.testing.assert_close(*losses)


@pytest.mark.parametrize(
    ("spec", "settings", "message"),
    [
        (ALONE, NATURE, "needs pictures"),
        (replace(PICTURES, image=(24, 66, 2)), NATURE, "at least 36 pixels"),
        (PICTURES, {"bfloat16": True}, "needs image_encoder=nature"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(spec, settings, message):
    with pytest.raises(UserError, match=message):
        learner("dqn", spec, **settings)
