"""`soft_choices`: the Gumbel-softmax vector is the action, as in openai/maddpg."""

import pytest
import torch

from marl import UserError
from tests.algorithms.actor_critic.helpers import build, fix_outputs, learn, steps_of, weights

CHANCES = torch.tensor([0.1, 0.2, 0.3, 0.4, 1e6])


def test_play_is_a_soft_draw_whose_largest_entry_follows_the_softmax():
    maddpg = build("maddpg", "continuous", soft_choices=True)
    logits, avail = CHANCES.log().expand(4000, 3, 5), (CHANCES < 1).expand(4000, 3, 5)
    actions = maddpg.explore(logits, avail)
    shares = (actions[..., :4] + 1) / 2
    torch.testing.assert_close(shares.sum(dim=-1), torch.ones(4000, 3))
    assert not actions[..., 4].any() and shares.amax(dim=-1).mean() < 0.8
    seen = shares.argmax(dim=-1).flatten().bincount() / 12_000
    torch.testing.assert_close(seen, CHANCES[:4], rtol=0, atol=0.02)
    torch.testing.assert_close(maddpg.policy.greedy(logits, avail)[0, 0, :4], 2 * CHANCES[:4] - 1)


@pytest.mark.parametrize("alg", ["maddpg", "matd3"])
def test_targets_are_soft_draws_too_and_the_actors_learn(alg):
    algorithm = build(alg, "continuous", soft_choices=True)
    fix_outputs(algorithm.target_actors, [0.0] * 5)
    frames = steps_of(algorithm).next
    shares = (algorithm.target_actions(frames) + 1) / 2 * frames.avail
    totals = shares.sum(dim=-1)[frames.alive & frames.avail.any(dim=-1)]
    torch.testing.assert_close(totals, torch.ones_like(totals))
    assert not torch.equal(algorithm.target_actions(frames), algorithm.target_actions(frames))
    before = weights(algorithm.actors)
    learn(algorithm)
    assert not torch.equal(weights(algorithm.actors), before)


def test_discrete_actions_cannot_carry_it():
    with pytest.raises(UserError, match="needs continuous actions"):
        build("maddpg", "discrete", soft_choices=True)
