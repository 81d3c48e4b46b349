"""What sets each method apart, against known answers."""

import math

import numpy as np
import pytest
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from marl.algorithms.base import Progress
from marl.rl.sampling import gumbel_softmax, squashed_gaussian
from tests.algorithms.actor_critic.helpers import (
    KINDS,
    build,
    episodes_for,
    fix_outputs,
    learn,
    make_constant,
    showing,
    steps_of,
)

LOGITS, AVAIL = [1.0, 0.0, 50.0, -1.0, 0.5], [True, True, False, True, True]
SOFTMAX = (np.exp(LOGITS) * AVAIL) / (np.exp(LOGITS) * AVAIL).sum()


def explore(algorithm, outputs, avail=(True,) * 5, steps=0, length=2):
    """Return the encoded actions [length, 6000, 5] of actors with fixed outputs."""
    fix_outputs(algorithm.actors, outputs)
    explorer = algorithm.explorer(Progress(steps), np.random.default_rng(0))
    explorer.begin(2000)
    step = showing(np.zeros((2000, 3, 11), np.float32), np.tile(avail, (2000, 3, 1)))
    played = []
    for _ in range(length):
        explorer.act(step)
        played.append(explorer.previous.reshape(-1, 5).numpy())
    return np.stack(played)


@pytest.mark.parametrize("temperature", [0.3, 1.0])
def test_gumbel_draws_are_one_hots_with_the_softmax_frequencies(temperature):
    torch.manual_seed(0)
    logits = torch.tensor(LOGITS, requires_grad=True)
    avail = torch.tensor(AVAIL).expand(20_000, 5)
    drawn = gumbel_softmax(logits.expand(20_000, 5), avail, KINDS["discrete"], temperature)
    assert set(drawn.unique().tolist()) == {0, 1}
    assert not drawn[:, 2].any()
    np.testing.assert_allclose(drawn.detach().mean(dim=0), SOFTMAX, atol=0.012)
    (slope,) = torch.autograd.grad(drawn[:, 1].mean(), logits)
    assert slope.sign().tolist() == [-1, 1, 0, -1, -1]


@pytest.mark.parametrize(("noise", "kept"), [("gaussian", 0.0), ("ou", 0.75)])
def test_explored_choices_follow_the_softmax_however_long_they_persist(noise, kept):
    algorithm = build("maddpg", "discrete", noise=noise, noise_theta=0.25, epsilon_start=0.2)
    played = explore(algorithm, LOGITS, AVAIL)
    expected = 0.8 * SOFTMAX + 0.2 * np.array(AVAIL) / 4
    np.testing.assert_allclose(played.mean(axis=1), [expected] * 2, atol=0.02)
    repeats = (played[0] * played[1]).sum(axis=-1).mean()
    assert repeats == pytest.approx(kept + (1 - kept) * (expected**2).sum(), abs=0.02)


@pytest.mark.parametrize(("noise", "kept"), [("gaussian", 0.0), ("ou", 0.85)])
@pytest.mark.parametrize(("steps", "spread"), [(0, 0.2), (500, 0.125), (10**6, 0.05)])
def test_action_noise_has_the_stated_spread_and_memory(noise, kept, steps, spread):
    schedule = {"noise_start": 0.2, "noise_end": 0.05, "noise_anneal": 1000, "epsilon_start": 0}
    algorithm = build("maddpg", "continuous", noise=noise, **schedule)
    played = explore(algorithm, [0.1] * 5, steps=steps).reshape(2, -1)
    np.testing.assert_allclose(played.mean(axis=1), math.tanh(0.1), atol=0.005)
    np.testing.assert_allclose(played.std(axis=1), spread, rtol=0.02)
    assert np.corrcoef(played)[0, 1] == pytest.approx(kept, abs=0.02)


def test_maddpgs_actor_loss_is_the_penalty_minus_the_value():
    algorithm = build("maddpg", "continuous")
    make_constant(algorithm.critics, 3.0)
    fix_outputs(algorithm.actors, [2.0, -2.0, 1.0, 1.0, 0.0])
    losses = algorithm.actor_losses(steps_of(algorithm).current)
    torch.testing.assert_close(losses, torch.full((3,), 0.001 * 2 - 3))


def test_matd3s_twins_are_independent_and_the_smaller_is_the_target():
    algorithm = build("matd3", "continuous")
    steps = steps_of(algorithm)
    taken = algorithm.replayed(steps.current)
    first, second = algorithm.critics(steps.current.obs, steps.current.state, taken, taken)
    assert (first != second).all()
    for slope in torch.autograd.grad(first.sum(), list(algorithm.critics.parameters())):
        assert slope[:3].any()
        assert not slope[3:].any()
    for values in ((2.0, 5.0), (5.0, 2.0)):
        make_constant(algorithm.target_critics, *values)
        torch.testing.assert_close(
            algorithm.critic_targets(steps), (steps.reward + 2 * steps.discount).expand(-1, 3)
        )


def test_matd3_updates_actors_every_second_time():
    algorithm = build("matd3", "continuous")
    learn(algorithm)
    assert (algorithm.critic_optimiser.steps[0], algorithm.actor_optimiser.steps[0]) == (6, 3)


def test_matd3s_target_noise_is_clipped_and_so_is_the_action():
    algorithm = build("matd3", "continuous", target_noise=1.0)
    fix_outputs(algorithm.target_actors, [0.0, 0.0, 0.0, 0.0, 20.0])
    then = steps_of(algorithm).next
    actions = algorithm.target_actions(then)[then.alive]
    assert actions.amin(dim=0).tolist() == [-0.5] * 4 + [0.5]
    assert actions.amax(dim=0).tolist() == [0.5] * 4 + [1.0]


def test_log_densities_include_the_tanh_correction_and_skip_padding():
    torch.manual_seed(0)
    outputs = 0.5 * torch.randn(50, 10, dtype=torch.float64)
    actions, log_density = squashed_gaussian(outputs, torch.tensor(AVAIL))
    oracle = TransformedDistribution(Normal(outputs[:, :5], outputs[:, 5:].exp()), TanhTransform())
    torch.testing.assert_close(log_density, oracle.log_prob(actions)[:, AVAIL].sum(dim=-1))
    assert not actions[:, 2].any()
    assert squashed_gaussian(torch.full((1, 10), 90.0), torch.tensor(AVAIL))[1].isfinite()


def test_masacs_continuous_target_subtracts_the_log_density():
    algorithm = build("masac", "continuous", alpha=0.5)
    make_constant(algorithm.target_critics, 4.0, 3.0)
    steps = steps_of(algorithm)
    torch.manual_seed(0)
    log_density = squashed_gaussian(steps.next.outputs(algorithm.actors), steps.next.avail)[1]
    torch.manual_seed(0)
    expected = steps.reward + steps.discount * (3 - 0.5 * log_density * steps.next.alive)
    torch.testing.assert_close(algorithm.critic_targets(steps), expected)


def test_masacs_discrete_loss_is_the_exact_expectation():
    algorithm = build("masac", "discrete", alpha=0.5)
    fix_outputs(algorithm.actors, LOGITS)
    episodes = episodes_for(algorithm)
    episodes.avail[:] = AVAIL
    now = steps_of(algorithm, episodes).current
    expected = 0
    for action in np.flatnonzero(AVAIL):
        own = torch.eye(5)[action].expand(len(now.obs), 3, 5)
        value = algorithm.critics(now.obs, now.state, algorithm.replayed(now), own).amin(dim=0)
        expected += float(SOFTMAX[action]) * (0.5 * math.log(SOFTMAX[action]) - value)
    torch.testing.assert_close(algorithm.actor_losses(now), now.mean(expected))


@pytest.mark.parametrize(
    ("kind", "outputs", "rises"),
    [
        ("continuous", [0.0] * 5 + [-4.0] * 5, True),
        ("continuous", [0.0] * 10, False),
        ("discrete", [0.0, 20.0, 40.0, 60.0, 80.0], True),
        ("discrete", [0.0] * 5, False),
        ("multi_discrete", [0.0, 20.0, 40.0, 60.0, 80.0], True),
        ("multi_discrete", [0.0] * 5, False),
    ],
)
def test_the_temperature_rises_when_entropy_is_below_its_target(kind, outputs, rises):
    algorithm = build("masac", kind)
    fix_outputs(algorithm.actors, outputs)
    algorithm.tally.updates = 1
    metrics = algorithm.update(steps_of(algorithm).current.batch)
    assert ((algorithm.alpha > 1) if rises else (algorithm.alpha < 1)).all()
    assert all(value.isfinite() for value in metrics.values())


class Slope(torch.nn.Module):
    """A critic with the same dQ/dp everywhere."""

    def __init__(self, slope):
        super().__init__()
        self.slope = slope

    def forward(self, obs, state, joint, own, copies=None):
        return self.slope * own.sum(dim=-1)[None]


@pytest.mark.parametrize(
    ("slope", "factors"), [(2.0, [0.5, 0, 1, -0.25, 1.25]), (-2.0, [0.5, 1, 0, 1.25, -0.25])]
)
def test_inverted_gradients_fade_at_a_bound_and_reverse_beyond_it(slope, factors):
    algorithm = build("pddpg", "parameterised")
    algorithm.critics = Slope(slope)
    fix_outputs(algorithm.actors, [0.0, 1.0, -1.0, 1.5, -1.5])
    loss = algorithm.actor_losses(steps_of(algorithm).current).mean()
    (gradient,) = torch.autograd.grad(loss, algorithm.actors.agent.towers[0].head.bias)
    torch.testing.assert_close(-gradient, slope * torch.tensor(factors))


@pytest.mark.parametrize("rewards", ["team", "own"])
def test_pddpgs_target_mixes_in_the_return_of_the_whole_episode(rewards):
    settings = {"recurrent": False, "gamma": 0.5, "reward_scale": 3.0, "batch_size": 60}
    algorithm = build("pddpg", "parameterised", rewards=rewards, **settings)
    episodes = episodes_for(algorithm).select(np.array([2]))  # four steps, then termination
    episodes.reward[0, :4] = [1, 2, 4, 8]
    episodes.agent_rewards[0, :4] = episodes.reward[0, :4, None] * [1, 0, -1]
    episodes.state[..., 0] = np.arange(episodes.state.shape[1])
    make_constant(algorithm.target_critics, 12.0)
    seen = []
    algorithm.update = lambda batch: seen.append(algorithm.transitions(batch)) or {}
    learn(algorithm, episodes)

    time = seen[0].current.state[:, 0].long()
    assert set(time.tolist()) == {0, 1, 2, 3}
    earned, paid = torch.tensor([4.0, 6, 8, 8]), torch.tensor([1.0, 2, 4, 8])
    shares = torch.tensor([1, 0, -1] if rewards == "own" else [1, 1, 1])
    beyond = torch.tensor([6.0, 6, 6, 0])[:, None]
    expected = 3 * (0.2 * earned + 0.8 * paid)[:, None] * shares + 0.8 * beyond
    torch.testing.assert_close(algorithm.critic_targets(seen[0]), expected[time])


@pytest.mark.parametrize(("bootstrap", "expected"), [(True, [5, 8]), (False, [2, 2])])
def test_pddpgs_monte_carlo_return_goes_on_beyond_a_time_out(bootstrap, expected):
    algorithm = build("pddpg", "parameterised", gamma=0.5, bootstrap_timeouts=bootstrap)
    episodes = episodes_for(algorithm).select(np.array([4]))  # two steps
    episodes.truncated, episodes.terminated = episodes.terminated, episodes.truncated
    episodes.reward[0, :2] = [1, 2]
    make_constant(algorithm.critics, 12.0)

    returns = algorithm.annotate(algorithm.with_endings(episodes))["returns"]

    assert returns[0, :2, 0].tolist() == expected
    assert algorithm.diagnose(episodes) == {"value_estimate": 12, "value_earned": expected[0]}
