"""QMIX with `max_slope`."""

import pytest
import torch

from marl.common.spec import EnvSpec
from marl.networks.mixers.base import MixerContext
from marl.networks.mixers.qmix import QMIX, QMIXConfig


def mixer(max_slope):
    torch.manual_seed(0)
    return QMIX(QMIXConfig(max_slope=max_slope), EnvSpec(n_agents=3, state_dim=5))


def inputs():
    torch.manual_seed(1)
    return torch.randn(2, 7, 3), MixerContext(state=5 * torch.randn(2, 7, 5))


def slopes(mixer, q, context):
    return torch.autograd.grad(mixer(q.requires_grad_(), context).sum(), q)[0]


def test_slopes_are_positive_and_their_mean_reaches_the_bound_at_most():
    q, context = inputs()
    assert slopes(mixer(None), q, context).mean() > 1
    bounded = slopes(mixer(0.5), q, context)
    assert (bounded > 0).all() and (bounded.mean(dim=-1) <= 0.5).all()
    steepest = slopes(mixer(0.5), q + 1e4, context).mean(dim=-1)  # every ELU is linear here
    torch.testing.assert_close(steepest, torch.full((2, 7), 0.5))


def test_a_bound_that_is_not_reached_changes_nothing():
    assert torch.equal(mixer(1e6)(*inputs()), mixer(None)(*inputs()))


@pytest.mark.parametrize("ratio", [0.01, 30.0])
def test_rescaling_multiplies_the_values_however_they_are_mixed(ratio):
    bounded, (q, context) = mixer(0.5), inputs()
    before = bounded(q, context)
    q = q * bounded.rescale(ratio)
    each = bounded.mix_each(q.view(14, 1, 3), context.state.view(14, 5)).view(2, 7)
    for after in (bounded(q, context), each):
        torch.testing.assert_close(after / ratio, before, rtol=1e-4, atol=1e-4)
