import copy

import pytest
import torch
from torch import nn

from marl.rl import soap
from marl.rl.optimiser import Optimiser


def rotation(size):
    return torch.linalg.qr(torch.randn(size, size))[0]


def test_the_bases_make_a_gradient_diagonal_and_keep_the_total_variance():
    torch.manual_seed(0)
    gradient = rotation(3) @ torch.diag(torch.tensor([1.0, 2.0, 3.0])) @ rotation(5)[:3]
    basis, square = soap.Eigenbasis(gradient), torch.rand(3, 5)
    total = square.sum()
    basis.observe(gradient)
    basis.refresh(square)

    expected = torch.cat([torch.zeros(3, 2), torch.diag(torch.tensor([1.0, 2.0, 3.0]))], dim=1)
    torch.testing.assert_close(basis.rotated(gradient).abs(), expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(basis.restored(basis.rotated(gradient)), gradient)
    torch.testing.assert_close(square.sum(), total)


def test_a_side_that_is_too_long_or_a_single_row_is_not_rotated():
    assert soap.Eigenbasis(torch.zeros(1, soap.WIDEST + 1)).state_dict() == {}


def regress(optimiser, layer, steps):
    """Least squares on inputs whose scales differ tenfold, along no axis."""
    torch.manual_seed(0)
    mixing, wanted = torch.logspace(0, -1, 6)[:, None] * rotation(6), 0.3 * torch.randn(4, 6)
    for step in range(steps):
        x = torch.randn(8, 6) @ mixing
        optimiser.step((layer(x) - x @ wanted.T).square().mean(), 0.03 * 0.995**step)
    return (layer.weight - wanted).abs().max()


def test_it_solves_a_badly_conditioned_problem_sooner_than_adam():
    torch.manual_seed(1)
    layer = nn.Linear(6, 4, bias=False)
    twin = copy.deepcopy(layer)
    error = regress(Optimiser(layer, "soap"), layer, 300)
    assert error < 0.01 and regress(Optimiser(twin, "adam"), twin, 300) > 10 * error


def test_it_resumes_exactly():
    layer = nn.Linear(6, 4)
    optimiser = Optimiser(layer, "soap")
    regress(optimiser, layer, 7)
    twin = copy.deepcopy(layer)
    resumed = Optimiser(twin, "soap")
    resumed.load_state_dict(optimiser.state_dict())
    assert regress(optimiser, layer, 9) == regress(resumed, twin, 9)


@pytest.mark.parametrize("value", [0.0, float("nan")])
def test_gradients_of_zero_move_nothing_and_nan_is_left_for_the_runner_to_report(value):
    layer = nn.Linear(3, 2, bias=False)
    optimiser, expected = Optimiser(layer, "soap"), layer.weight.detach() + value
    for _ in range(4):
        optimiser.apply([torch.full((2, 3), value)], 0.1)
    torch.testing.assert_close(layer.weight.detach(), expected, equal_nan=True)


def test_weight_decay_is_that_of_adamw_on_matrices():
    ours = nn.Linear(3, 2)
    theirs, x = copy.deepcopy(ours), torch.randn(5, 3)
    groups = [{"params": theirs.weight}, {"params": theirs.bias, "weight_decay": 0}]
    oracle = torch.optim.AdamW(groups, lr=0.1, weight_decay=0.5)
    optimiser = Optimiser(ours, weight_decay=0.5)
    for _ in range(3):
        optimiser.step(ours(x).square().mean(), 0.1)
        oracle.zero_grad()
        theirs(x).square().mean().backward()
        oracle.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
