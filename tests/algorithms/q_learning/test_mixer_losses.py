"""Qatten and QPLEX inside the shared loss."""

import pytest
import torch

from marl.networks.mixers.base import MixerContext
from tests import samples
from tests.algorithms.q_learning.learners import (
    best_available,
    build,
    named,
    one_step_target,
    reached,
    steps,
)
from tests.samples import total_loss


@pytest.mark.parametrize("alg", ["qatten", "dmaq_qatten"])
def test_the_regulariser_comes_from_the_online_mixer_and_from_real_steps(alg):
    (plain, batch), (strong, _) = (build(alg, mixer={"regulariser": r}) for r in (0, 1000))
    rows = steps(batch)
    context = MixerContext(batch.state[None, rows], obs=batch.obs[None, rows])
    expected = 1000 * strong.online["mixer"].logits(context).square().mean(dim=(0, 1, 3)).sum()

    assert torch.allclose(total_loss(strong, batch) - total_loss(plain, batch), expected, rtol=1e-3)
    penalty = strong.penalty(strong.online["agents"](batch), batch)["penalty"]
    assert reached(strong, penalty) == named(strong, "mixer.keys", "mixer.queries")


@pytest.mark.parametrize("double_q", [True, False])
@pytest.mark.parametrize("alg", ["dmaq", "dmaq_qatten"])
@torch.no_grad()
def test_the_qplex_target_takes_its_maxima_from_available_target_utilities(alg, double_q):
    settings = {"regulariser": 0} if alg == "dmaq_qatten" else {}
    learner, batch = build(alg, double_q=double_q, mixer=settings)

    def team_value(networks, actions):
        q = networks["agents"](batch)
        own, top = (q.gather(-1, u[..., None])[..., 0] for u in (actions, best_available(q, batch)))
        context = MixerContext(batch.state[None], actions[None], top[None], batch.obs[None])
        return networks["mixer"](own[None], context)[0], (own < top).any()

    chooser = learner.online if double_q else learner.target
    ahead, has_advantage = team_value(
        learner.target, best_available(chooser["agents"](batch), batch)
    )
    value, _ = team_value(learner.online, batch.actions)
    errors = torch.stack([value[f] - one_step_target(batch, f, ahead) for f in steps(batch)])

    assert has_advantage == double_q
    assert torch.allclose(total_loss(learner, batch), errors.square().mean(), rtol=1e-5)


@pytest.mark.parametrize("alg", ["qatten", "dmaq", "dmaq_qatten", "qtran_alt", "cwqmix"])
def test_a_standardised_loss_ignores_the_units_of_observations_and_state(alg):
    losses = []
    for scale in (10, 1000):
        learner, episodes = samples.learner(alg, standardise=True), samples.random_episodes()
        episodes.obs, episodes.state = scale * (episodes.obs + 3), scale * (episodes.state - 2)
        learner.calibrate(episodes)
        losses.append(total_loss(learner, samples.batch_of(episodes)))
    torch.testing.assert_close(*losses)
