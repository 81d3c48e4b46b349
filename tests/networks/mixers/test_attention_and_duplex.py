"""Qatten and QPLEX against their equations."""

from dataclasses import replace

import pytest
import torch

from marl import check_mixer
from marl.common.spec import ActionSpec, EnvSpec
from marl.networks.mixers.base import MixerContext
from marl.networks.mixers.layers import ParallelMLPs
from marl.networks.mixers.qatten import Qatten, QattenConfig
from marl.networks.mixers.qplex import Dmaq, DmaqConfig, DmaqQatten, DmaqQattenConfig

SPEC = EnvSpec(n_agents=3, state_dim=20, obs_dim=9, actions=ActionSpec((5,)), unit_dim=6)


@pytest.fixture
def inputs():
    torch.manual_seed(0)
    q = torch.randn(2, 7, 3, requires_grad=True)
    greedy_q = q.detach() + torch.rand(2, 7, 3)
    state, obs = torch.randn(2, 7, 20), torch.randn(2, 7, 3, 9)
    return q, MixerContext(state, torch.randint(5, (2, 7, 3)), greedy_q, obs)


def slopes(mixer, q, context):
    return torch.autograd.grad(mixer(q, context).sum(), q)[0]


@pytest.mark.parametrize(
    ("mixer", "settings"),
    [
        (Qatten, {}),
        (Qatten, {"weighted": True}),
        (Dmaq, {}),
        (Dmaq, {"kernels": 10, "kernel_layers": 3}),
        (DmaqQatten, {}),
        (DmaqQatten, {"weighted": True, "kernel_layers": 2}),
    ],
)
def test_individual_global_max_by_enumeration_and_every_parameter_trains(mixer, settings):
    assert check_mixer(mixer, settings) is None


def test_parallel_networks_equal_separate_ones():
    torch.manual_seed(0)
    networks, x = ParallelMLPs(3, [5, 6, 7, 2], last_bias=False), torch.randn(4, 5)
    for k in range(3):
        first = networks.first(x)[:, 6 * k : 6 * k + 6].relu()
        second = (first @ networks.weights[0][k] + networks.biases[0][k]).relu()
        assert torch.allclose(networks(x)[k], second @ networks.weights[1][k], atol=1e-6)


@pytest.mark.parametrize("weighted", [False, True])
def test_qatten_equals_its_equation_written_head_by_head(inputs, weighted):
    q, context = inputs
    mixer = Qatten(QattenConfig(weighted=weighted), SPEC)
    state, q_flat = context.state.flatten(0, 1), q.flatten(0, 1)
    team, penalty = mixer.constant(state)[:, 0], 0
    for head in range(4):
        keys = state[:, :18].view(14, 3, 6) @ mixer.keys[head].T
        logits = (keys * mixer.queries(state)[head, :, None]).sum(dim=-1)
        weight = mixer.head_weights(state)[:, head].abs() if weighted else 1
        team = team + weight * ((logits / 32**0.5).softmax(dim=-1) * q_flat).sum(dim=-1)
        penalty = penalty + 0.001 * logits.square().mean()

    assert torch.allclose(mixer(q, context).flatten(), team, atol=1e-5)
    assert torch.allclose(mixer.penalty(context), penalty)
    assert (slopes(mixer, q, context) >= 0).all()


def test_each_head_shares_out_one_so_plain_slopes_sum_to_the_head_count(inputs):
    q, context = inputs
    mixer = Qatten(QattenConfig(heads=6), SPEC)
    assert torch.allclose(mixer.attention(mixer.logits(context)).sum(dim=-1), torch.ones(2, 7, 6))
    assert torch.allclose(slopes(mixer, q, context).sum(dim=-1), torch.full((2, 7), 6.0))


def test_agents_that_see_the_same_still_get_different_attention_without_unit_features(inputs):
    q, context = inputs
    mixer = Qatten(QattenConfig(), replace(SPEC, unit_dim=0))
    weights = slopes(mixer, q, replace(context, obs=torch.ones(2, 7, 3, 9)))
    assert (weights.std(dim=-1) > 1e-5).all()


def transformation(mixer, context):
    """QPLEX's weights [B, T, N] and the sum of its biases [B, T]."""
    if isinstance(mixer, Dmaq):
        return mixer.weights(context.state).abs(), mixer.biases(context.state).sum(dim=-1)
    weights = mixer.agent_weights(context, mixer.logits(context))
    return weights, mixer.constant(context.state).squeeze(-1)


@pytest.mark.parametrize(
    ("kind", "config"),
    [(Dmaq, DmaqConfig(kernel_layers=3)), (DmaqQatten, DmaqQattenConfig(weighted=True))],
)
def test_qplex_is_greedy_value_plus_reweighted_advantages(inputs, kind, config):
    q, context = inputs
    mixer = kind(config, SPEC)
    weights, bias = transformation(mixer, context)
    lambdas = mixer.advantage_weights(context)
    best = (weights * context.greedy_q).sum(dim=-1) + bias
    advantage = (lambdas * weights * (q - context.greedy_q)).sum(dim=-1)

    assert (lambdas > 0).all()
    assert torch.allclose(mixer(context.greedy_q, context), best, atol=1e-5)
    assert torch.allclose(mixer(q, context), best + advantage, atol=1e-5)
    assert torch.allclose(slopes(mixer, q, context), weights)


def test_an_advantage_weight_depends_on_the_teammates_actions(inputs):
    _, context = inputs
    weights = Dmaq(DmaqConfig(), SPEC).advantage_weights
    other = replace(context, actions=(context.actions + torch.tensor([0, 0, 1])) % 5)
    assert (weights(context)[..., 0] != weights(other)[..., 0]).all()


def test_nonlinear_keys_see_their_own_utility_and_rescale_with_it(inputs):
    q, context = inputs
    mixer = Qatten(QattenConfig(nonlinear=True, query_bias=True), SPEC)
    moved = mixer.logits(replace(context, q=q + torch.tensor([1.0, 0, 0])))
    change = moved - mixer.logits(replace(context, q=q))
    queries = mixer.queries(context.state.flatten(0, 1))
    slope = (queries * mixer.keys[:, None, :, -1]).sum(dim=-1).T.view(2, 7, 4)
    torch.testing.assert_close(change, torch.stack([slope, 0 * slope, 0 * slope], dim=-1))
    before = mixer(q, context)
    torch.testing.assert_close(mixer(mixer.rescale(3.0) * q, context), 3 * before)
