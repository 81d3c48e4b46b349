import math

import numpy as np
import pytest
import torch
from scipy import stats

from marl.algorithms.ppo.critic import ReturnScale
from marl.common.spec import ActionSpec, EnvSpec, Task
from marl.data.batch import Batch
from marl.data.episodes import Episodes
from marl.rl.distributions import Choices, ClippedGaussian
from marl.rl.losses import clipped_surrogate, gae, value_errors


def two_episodes():
    """Three steps that terminate, then two that time out."""
    episodes = Episodes(
        obs=np.zeros((2, 4, 1, 1), np.float32),
        state=np.zeros((2, 4, 1), np.float32),
        avail=np.ones((2, 4, 1, 2), bool),
        alive=np.ones((2, 4, 1), bool),
        actions=np.zeros((2, 3, 1), np.int64),
        reward=np.array([[1, 0, 2], [3, 1, 99]], np.float32),
        valid=np.array([[1, 1, 1], [1, 1, 0]], bool),
        terminated=np.array([[0, 0, 1], [0, 0, 0]], bool),
        truncated=np.array([[0, 0, 0], [0, 1, 0]], bool),
    )
    return Batch.from_episodes(episodes, Task(EnvSpec(n_agents=1, state_dim=1)))


@pytest.mark.parametrize(
    ("lam", "expected"),
    [
        # With gamma = 0.5 the one-step errors are 1+2-2, 0+3-4, 2-6, then 3+1-1, 1+4-2.
        (0.0, [1, -1, -4, 3, 3]),
        (0.5, [1 - 2 / 4, -1 - 4 / 4, -4, 3 + 3 / 4, 3]),
        (1.0, [1.5 - 2, 1 - 4, 2 - 6, 5.5 - 1, 5 - 2]),
    ],
)
def test_gae_bootstraps_from_a_time_out_but_not_from_a_termination(lam, expected):
    batch = two_episodes()
    values = torch.tensor([[2.0, 4, 6, 100, 1, 2, 8]]).T
    assert gae(batch, batch.reward, values, 0.5, lam)[batch.is_step, 0].tolist() == expected


def test_the_surrogate_stops_rewarding_a_ratio_but_never_stops_punishing_it():
    ratio = torch.tensor([0.5, 1.1, 1.5, 0.5, 1.1, 1.5], requires_grad=True)
    gain = clipped_surrogate(ratio, torch.tensor([2.0, 2, 2, -2, -2, -2]), 0.2)
    assert gain.tolist() == pytest.approx([1, 2.2, 2.4, -1.6, -2.2, -3])
    assert torch.autograd.grad(gain.sum(), ratio)[0].tolist() == [2, 2, 0, 0, -2, -2]


def test_the_value_error_is_the_larger_of_two_huber_losses():
    value, target = torch.tensor([0.1, 1.0, -1.0, 0.0]), torch.tensor([1.0, 1.0, 1.0, 30.0])
    clipped, plain = (value_errors(value, torch.zeros(4), target, clip) for clip in (0.2, None))
    assert plain.tolist() == pytest.approx([0.405, 0, 2, 250])
    assert clipped.tolist() == pytest.approx([0.405, 0.32, 2, 250])


def test_the_return_scale_has_the_moments_of_all_rollouts():
    rng, scale = np.random.default_rng(0), ReturnScale()
    rollouts = torch.tensor(rng.normal([[1e4], [1e4 + 5], [1e4 - 2]], 3, (3, 50)))
    for returns in rollouts:
        scale.update(returns)
    normalised = scale.normalise(rollouts)
    assert normalised.mean().item() == pytest.approx(0, abs=1e-9)
    assert normalised.std(correction=0).item() == pytest.approx(1)
    assert torch.allclose(scale.denormalise(normalised), rollouts)


def test_constant_returns_normalise_to_zero():
    scale, returns = ReturnScale(), torch.full((4, 1), 7.0)
    scale.update(returns)
    assert scale.normalise(returns).tolist() == [[0]] * 4


def test_choices_are_drawn_as_often_as_their_probabilities_say():
    choices = Choices(ActionSpec(choices=(2, 3)))
    logits = torch.tensor([1.0, 3, 1, 1e6, 4]).log().expand(20_000, -1).requires_grad_()
    avail = torch.tensor([True, True, True, False, True]).expand(20_000, -1)
    drawn = choices.sample(logits, avail, np.random.default_rng(0))
    actions, counts = drawn.unique(dim=0, return_counts=True)
    log_prob, entropy = choices(logits[:4], avail[:4], actions)

    expected = [0.25 * 0.2, 0.25 * 0.8, 0.75 * 0.2, 0.75 * 0.8]
    assert actions.tolist() == [[0, 0], [0, 2], [1, 0], [1, 2]]
    assert (counts / 20_000).tolist() == pytest.approx(expected, abs=0.01)
    assert log_prob.exp().tolist() == pytest.approx(expected)
    assert entropy[0].item() == pytest.approx(stats.entropy(expected))
    (slope,) = torch.autograd.grad((log_prob + entropy).sum(), logits)
    assert slope.isfinite().all() and not slope[:, 3].any()


def test_a_clipped_action_has_the_probability_of_its_whole_tail():
    gaussian, normal = ClippedGaussian(ActionSpec(n_continuous=2), 0.8), stats.norm(0.5, 0.8)
    outputs = torch.full((20_000, 2), math.atanh(0.5))
    avail = torch.tensor([True, False]).expand(20_000, -1)
    drawn = gaussian.sample(outputs, avail, np.random.default_rng(0))
    actions = torch.tensor([[-1.0, 0], [1, 0], [0.3, 0]])
    log_prob, entropy = gaussian(outputs[:3], avail[:3], actions)

    expected = [normal.cdf(-1), normal.sf(1), normal.pdf(0.3)]
    assert drawn.abs().max() == 1 and not drawn[:, 1].any()
    at_bounds = [(drawn[:, 0] == bound).float().mean().item() for bound in (-1, 1)]
    assert at_bounds == pytest.approx(expected[:2], abs=0.01)
    assert log_prob.exp().tolist() == pytest.approx(expected, rel=1e-5)
    assert entropy[0].item() == pytest.approx(normal.entropy())
    (slope,) = torch.autograd.grad((log_prob + entropy).sum(), gaussian.log_std)
    assert slope[0] != 0 and slope[1] == 0


def test_ratios_of_clipped_actions_reweight_one_policy_into_another():
    spec, avail = ActionSpec(n_continuous=1), torch.ones(50_000, 1, dtype=torch.bool)
    old, new = ClippedGaussian(spec, 1.0), ClippedGaussian(spec, 0.6)
    before, after = torch.full((50_000, 1), 0.2), torch.full((50_000, 1), 0.9)
    drawn = old.sample(before, avail, np.random.default_rng(0))
    ratio = (new(after, avail, drawn)[0] - old(before, avail, drawn)[0]).exp()
    wanted = new.sample(after, avail, np.random.default_rng(1)).mean().item()
    assert ratio.mean().item() == pytest.approx(1, abs=0.01)
    assert (ratio * drawn[:, 0]).mean().item() == pytest.approx(wanted, abs=0.015)


def test_the_least_likely_actions_have_finite_gradients():
    gaussian = ClippedGaussian(ActionSpec(n_continuous=3), 0.01)
    outputs = torch.full((3,), 2.0, requires_grad=True)
    log_prob, _ = gaussian(outputs, torch.ones(3, dtype=torch.bool), torch.tensor([-1, -0.99, 1]))
    assert torch.cat(torch.autograd.grad(log_prob, [outputs, gaussian.log_std])).isfinite().all()
