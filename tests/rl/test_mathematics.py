import numpy as np
import pytest
import torch

from marl.common.spec import ActionSpec, EnvSpec
from marl.data.batch import encode_actions, following
from marl.networks import layers
from marl.networks.agent import AgentNetwork
from marl.networks.config import NetworkConfig
from marl.networks.cpu import functions
from marl.networks.gru import GRU
from marl.rl.optimiser import Optimiser
from marl.rl.returns import discounted_returns, lambda_returns
from marl.training.process import isolated_torch
from tests.samples import SPEC, batch_of, random_episodes


def targets(batch, values, gamma, lam):
    arguments = (batch.reward, batch.discount(gamma), following(values), batch.continues)
    return lambda_returns(*arguments, lam, batch.longest)[batch.is_step]


def test_lambda_returns_by_hand():
    episodes = random_episodes(lengths=(3, 2))  # the first terminates, the second times out
    episodes.reward[:] = [[1, 2, 3], [4, 5, 99]]
    values = torch.tensor([0, 10, 20, torch.inf, 0, 40, 60])

    found = targets(batch_of(episodes), values, gamma=0.5, lam=0.5)

    assert found.tolist() == [1 + 2.5 + 7.75 / 4, 2 + 5 + 0.75, 3, 4 + 10 + 35 / 4, 5 + 30]


def test_lambda_zero_is_one_step_and_lambda_one_is_the_discounted_return():
    episodes = random_episodes(lengths=(33, 1, 8, 17))
    episodes.terminated |= episodes.truncated
    batch = batch_of(episodes)
    values = torch.randn(len(batch.reward), generator=torch.Generator().manual_seed(0))

    one_step = (batch.reward + 0.9 * ~batch.terminated * following(values))[batch.is_step]
    whole = discounted_returns(episodes.reward, episodes.valid, 0.9)[episodes.valid]

    torch.testing.assert_close(targets(batch, values, 0.9, 0.0), one_step)
    np.testing.assert_allclose(targets(batch, values, 0.9, 1.0), whole, atol=1e-5)
    assert whole[-2] == pytest.approx(episodes.reward[3, 15] + 0.9 * episodes.reward[3, 16])


@pytest.mark.parametrize("scale", [0.1, 3, 300])
@pytest.mark.parametrize("sizes", [[1], [5, 5, 3, 3, 2, 1, 1], [150, 127, 90, 40, 40, 40, 9, 1]])
def test_the_compiled_gru_has_the_values_and_gradients_of_torchs(scale, sizes):
    torch.manual_seed(0)
    gru, sizes = GRU(7, 19), np.array(sizes)
    x = (scale * torch.randn(sizes.sum(), 7)).requires_grad_()
    weights = torch.randn(sizes.sum(), 19)
    results = []
    for unroll in (gru.unroll, gru.plain_unroll):
        hidden = unroll(x, sizes)
        results.append([hidden, *torch.autograd.grad(hidden, [x, *gru.parameters()], weights)])
    rounding = 2e-6 * max(1, scale) * max(1, len(x) / 20) ** 0.5  # gradients are sums over rows
    torch.testing.assert_close(*results, rtol=1e-4, atol=rounding)
    # A target network keeps no gates, and must not differ for that.
    assert torch.equal(gru.requires_grad_(False).unroll(x.detach(), sizes), results[0][0])


@pytest.mark.parametrize(
    ("inputs", "width", "sizes"),
    [
        (1, 1, [1]),
        (700, 2, [3, 2, 1]),
        (2, 140, [1, 1]),
        (3, 2, [127, 127, 2]),  # the largest block that these rows can make
        (3, 2, [2] * 65),  # as many rows as a target network's spare gates have
        (3, 2, [128, 128, 0, 0]),
    ],
)
def test_the_compiled_gru_at_the_edges_of_its_buffers(inputs, width, sizes):
    torch.manual_seed(0)
    gru, sizes = GRU(inputs, width), np.array(sizes)
    x = torch.randn(sizes.sum(), inputs, requires_grad=True)
    ours, theirs = (
        [hidden, *torch.autograd.grad(hidden.sum(), [x, *gru.parameters()])]
        for hidden in (gru.unroll(x, sizes), gru.plain_unroll(x, sizes[sizes > 0]))
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-4)
    assert torch.equal(gru.requires_grad_(False).unroll(x.detach(), sizes), ours[0])


@pytest.mark.parametrize("outputs", [1, 37])
def test_a_large_linear_layer_has_the_values_and_gradients_of_torchs(outputs, monkeypatch):
    monkeypatch.setattr(layers, "BLAS_FROM_PRODUCTS", 0)
    torch.manual_seed(0)
    layer, wide = layers.Linear(23, outputs), torch.randn(300, 50, requires_grad=True)
    results, paths = [], []
    with isolated_torch(1):
        for forward in (layers.Linear.forward, torch.nn.Linear.forward):
            out = forward(layer, wide[:, 3:49:2])
            paths.append(out.grad_fn.name())
            loss = out.relu_().square().mean()
            results.append([out, *torch.autograd.grad(loss, [wide, *layer.parameters()])])
    assert paths[0] != paths[1]
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-6)


def test_the_compiled_gru_does_not_hide_nan():
    x = torch.zeros(3, 2)
    x[1, 0] = torch.nan
    hidden = GRU(2, 4).unroll(x, np.array([1, 1, 1]))
    assert hidden.isnan().all(dim=1).tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("kind", "reference"), [("adam", torch.optim.Adam), ("rmsprop", torch.optim.RMSprop)]
)
def test_the_optimiser_takes_the_steps_of_torch_optim(kind, reference):
    torch.manual_seed(0)
    ours, theirs = torch.nn.Linear(4, 3), torch.nn.Linear(4, 3)
    theirs.load_state_dict(ours.state_dict())
    optimiser = Optimiser(ours, kind, eps=1e-3, clip=2.0)
    oracle, norms = reference(theirs.parameters(), lr=0.01, eps=1e-3), []
    for step in range(20):
        x = torch.randn(5, 4) * (0.2 + step % 3 * 2)
        norms.append(optimiser.step(ours(x).square().mean(), lr=0.01))
        oracle.zero_grad()
        theirs(x).square().mean().backward()
        torch.testing.assert_close(
            norms[-1], torch.nn.utils.clip_grad_norm_(theirs.parameters(), 2)
        )
        oracle.step()
    assert min(norms) < 2 < max(norms)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("lr", [0.01, torch.tensor(0.01, dtype=torch.float64)])
@pytest.mark.parametrize(
    ("kind", "reference"), [("adam", torch.optim.Adam), ("rmsprop", torch.optim.RMSprop)]
)
def test_a_parameter_without_a_gradient_stands_still_as_in_torch_optim(kind, reference, lr):
    torch.manual_seed(0)
    ours, theirs = (torch.nn.ModuleList(torch.nn.Linear(4, k) for k in (3, 2)) for _ in range(2))
    theirs.load_state_dict(ours.state_dict())
    optimiser, oracle = Optimiser(ours, kind), reference(theirs.parameters(), lr=0.01)
    for used in [(0,), (0, 1), (0,), (0,), (1,), (0, 1), (0, 1)]:
        x = torch.randn(5, 4)
        optimiser.step(sum(ours[i](x).square().mean() for i in used), lr)
        oracle.zero_grad()
        sum(theirs[i](x).square().mean() for i in used).backward()
        oracle.step()
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_moments_follow_their_parameters_into_another_order():
    layers = {"a": torch.nn.Linear(2, 2), "b": torch.nn.Linear(2, 2)}
    first, second = (
        Optimiser(torch.nn.ModuleDict({k: layers[k] for k in o})) for o in ("ab", "ba")
    )
    first.step(layers["a"](torch.ones(2)).sum(), 0.1)
    second.load_state_dict(first.state_dict())
    assert second.steps.tolist() == [0, 0, 1, 1]
    assert not second.mean[:6].any() and torch.equal(second.mean[6:], first.mean[:6])


@pytest.mark.parametrize("settings", [{}, {"layers": 2, "recurrent": False}])
def test_compiled_layers_have_the_second_derivatives_of_torchs(settings, monkeypatch):
    torch.manual_seed(0)
    config = NetworkConfig(hidden=8, layer_norm=True, score_targets=True, **settings)
    network, found = AgentNetwork(config, SPEC), []
    monkeypatch.setattr(layers, "COMPILED_FROM_ROWS", 1)
    monkeypatch.setattr(layers, "BLAS_FROM_PRODUCTS", 1)
    for compiled in (True, False):
        if not compiled:
            monkeypatch.setattr(functions, "is_compilable", lambda x: False)
        with isolated_torch(1):
            weights, loss = list(network.parameters()), network(batch_of(random_episodes())).pow(3)
            slopes = torch.autograd.grad(loss.mean(), weights, create_graph=True)
            found.append(torch.autograd.grad(sum(s.square().sum() for s in slopes), weights))
    assert all(part.any() for part in found[0])
    torch.testing.assert_close(*found, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("remembers", [False, True])
def test_unrolling_a_gru_equals_stepping_it_from_any_memory(remembers):
    torch.manual_seed(0)
    gru, x, start = GRU(4, 6), torch.randn(2, 5, 3, 4), torch.randn(2, 3, 6) * remembers
    states, last = gru(x, start)
    memory = start
    for t in range(5):
        state, memory = gru(x[:, t : t + 1], memory)
        torch.testing.assert_close(state[:, 0], states[:, t])
    torch.testing.assert_close(memory, last)


def test_each_choice_of_a_multi_discrete_action_gets_its_own_one_hot():
    encoded = encode_actions(torch.tensor([[1, 0, 2]]), ActionSpec(choices=(2, 2, 3)))
    assert encoded.tolist() == [[0, 1, 1, 0, 0, 0, 1]]


@pytest.mark.parametrize("image", [(5, 3, 1), (9, 17, 3), (84, 84, 3), (210, 160, 3), (2, 99, 1)])
def test_images_of_any_shape_get_a_small_encoder_that_reads_them(image):
    torch.manual_seed(0)
    spec = EnvSpec(n_agents=2, state_dim=1, obs_dim=int(np.prod(image)), image=image)
    network = AgentNetwork(NetworkConfig(), spec)
    obs = torch.randint(256, (3, 2, spec.obs_dim)).float()

    q, _ = network.step(obs, torch.zeros(3, 2, 2), torch.zeros(3, 2, 64))

    assert q.shape == (3, 2, 2)
    assert not torch.equal(q[0], q[1])
    assert sum(p.numel() for p in network.parameters()) < 120_000
