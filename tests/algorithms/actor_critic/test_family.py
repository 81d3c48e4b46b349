"""What holds for every actor-critic method, through its real losses and updates."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from marl.algorithms.base import Progress
from marl.common.errors import UserError
from tests.algorithms.actor_critic.helpers import (
    CASES,
    build,
    episodes_for,
    learn,
    make_constant,
    showing,
    steps_of,
    weights,
)
from tests.samples import learner, with_garbage

every_case = pytest.mark.parametrize(("alg", "kind"), CASES)


@every_case
def test_an_actors_loss_reaches_no_other_actor_and_its_update_moves_no_critic(alg, kind):
    algorithm = build(alg, kind, sharing="none", policy_delay=1)
    now = steps_of(algorithm).current
    for agent, loss in enumerate(algorithm.actor_losses(now)):
        for other, tower in enumerate(algorithm.actors.agent.towers):
            (slope,) = torch.autograd.grad(loss, tower.head.weight, retain_graph=True)
            assert slope.any() == (other == agent)

    critics, actors = weights(algorithm.critics), weights(algorithm.actors)
    algorithm.losses = lambda batch: {"nothing": algorithm.outputs(batch).sum() * 0}
    algorithm.tally.updates = 1
    algorithm.update(now.batch)
    assert torch.equal(weights(algorithm.critics), critics)
    assert not torch.equal(weights(algorithm.actors), actors)


@every_case
@pytest.mark.parametrize("central", [True, False])
def test_a_central_critic_responds_to_each_teammates_action(alg, kind, central):
    algorithm = build(alg, kind, central_critic=central)
    now = steps_of(algorithm).current
    taken = algorithm.replayed(now).requires_grad_()
    values = algorithm.critics(now.obs, now.state, taken, taken)
    for agent in range(3):
        (slope,) = torch.autograd.grad(values[..., agent].sum(), taken, retain_graph=True)
        assert slope.any(dim=0).any(dim=-1).tolist() == [central or i == agent for i in range(3)]


@every_case
def test_the_actor_loss_uses_teammates_replayed_actions_but_not_its_own(alg, kind):
    algorithm = build(alg, kind, central_critic=True, previous_action=False)
    episodes = episodes_for(algorithm)
    changed = replace(episodes, actions=episodes.actions.copy())
    changed.actions[:, :, 0] = episodes_for(algorithm, seed=5).actions[:, :, 0]
    losses = []
    for each in (episodes, changed):
        torch.manual_seed(0)
        losses.append(algorithm.actor_losses(steps_of(algorithm, each).current))
    assert (losses[0] != losses[1]).tolist() == [False, True, True]


@every_case
def test_execution_needs_only_an_agents_own_observation(alg, kind):
    policy, rng = build(alg, kind).policy, np.random.default_rng(0)
    obs = rng.standard_normal((40, 3, 11))
    changed = obs.copy()
    changed[:, 1:] *= -3
    (first, memory), (second, other_memory) = policy.act(obs), policy.act(changed)
    np.testing.assert_array_equal(first[:, 0], second[:, 0])
    np.testing.assert_array_equal(memory[:, 0], other_memory[:, 0])
    assert not np.array_equal(memory[:, 1], other_memory[:, 1])


@pytest.mark.parametrize("n_step", [1, 3, 20])
@pytest.mark.parametrize("rewards", ["team", "own"])
@pytest.mark.parametrize("recurrent", [True, False])
def test_targets_are_n_step_returns_that_bootstrap_unless_terminated(n_step, rewards, recurrent):
    settings = {"n_step": n_step, "rewards": rewards, "recurrent": recurrent, "gamma": 0.9}
    algorithm = build("maddpg", "continuous", **settings)
    episodes = episodes_for(algorithm)
    episodes.state[..., 0] = np.arange(episodes.state.shape[1])  # each frame says when it is
    episodes.state[..., 1] = np.arange(len(episodes))[:, None]  # and in which episode
    algorithm.replay.add(episodes)
    make_constant(algorithm.target_critics, 7.0)
    paid = episodes.agent_rewards if rewards == "own" else episodes.reward[..., None]

    for _ in range(5):
        steps = algorithm.transitions(algorithm.draw())
        targets = algorithm.critic_targets(steps)
        for row, (start, episode) in enumerate(steps.current.state[:, :2].int().tolist()):
            end = min(start + n_step, episodes.lengths[episode])
            expected = sum(0.9 ** (t - start) * paid[episode, t] for t in range(start, end))
            expected += 0.9 ** (end - start) * 7 * ~episodes.terminated[episode, end - 1]
            assert steps.next.state[row, :2].tolist() == [end, episode]
            np.testing.assert_allclose(targets[row], np.broadcast_to(expected, 3), atol=1e-5)
        values = algorithm.critics(
            steps.current.obs, steps.current.state, *[algorithm.replayed(steps.current)] * 2
        )
        torch.testing.assert_close(algorithm.critic_loss(steps), (values - targets).square().mean())


@pytest.mark.parametrize(("alg", "kind"), [case for case in CASES if case[0] != "masac"])
def test_targets_come_from_the_target_networks_alone(alg, kind):
    algorithm = build(alg, kind)
    steps = steps_of(algorithm)

    def targets():
        torch.manual_seed(0)
        return algorithm.critic_targets(steps)

    for target, online in algorithm.target_pairs():
        before = targets()
        with torch.no_grad():
            for parameter in online.parameters():
                parameter.neg_()
        assert torch.equal(targets(), before)
        target.load_state_dict(online.state_dict())
        assert not torch.equal(targets(), before)


@every_case
@pytest.mark.parametrize("recurrent", [True, False])
def test_padding_and_the_actions_of_the_dead_change_nothing(alg, kind, recurrent):
    settings = {"recurrent": recurrent, "n_step": 2, "previous_action": False}
    clean, dirty = build(alg, kind, **settings), build(alg, kind, **settings)
    episodes = episodes_for(clean)
    spoiled = replace(episodes, actions=episodes.actions.copy())
    spoiled.actions[~episodes.alive[:, :-1]] = 1
    assert learn(clean, episodes) == learn(dirty, with_garbage(spoiled))
    assert torch.equal(weights(clean.actors), weights(dirty.actors))


@every_case
def test_every_parameter_is_trained_copied_at_tau_one_and_checkpointed(alg, kind):
    algorithm, restored = build(alg, kind, target_tau=1.0), build(alg, kind, target_tau=1.0)
    networks = torch.nn.ModuleList([algorithm.actors, algorithm.critics])
    before = [parameter.clone() for parameter in networks.parameters()]
    assert np.isfinite(list(learn(algorithm).values())).all()
    assert not any(map(torch.equal, before, networks.parameters()))
    for target, online in algorithm.target_pairs():
        assert torch.equal(weights(target), weights(online))

    restored.load_state_dict(algorithm.state_dict())
    restored.replay.load_state_dict(algorithm.replay.state_dict())
    assert learn(restored) == learn(algorithm)


def test_a_soft_update_moves_targets_the_share_tau():
    algorithm = build("maddpg", "continuous", target_tau=0.25, updates_per_episode=1 / 6)
    before = [weights(target) for target, _ in algorithm.target_pairs()]
    learn(algorithm)
    for old, (target, online) in zip(before, algorithm.target_pairs(), strict=True):
        torch.testing.assert_close(weights(target), 0.75 * old + 0.25 * weights(online))


def test_both_learning_rates_decay():
    rates = {"lr": 0.01, "critic_lr": 0.04, "lr_final_share": 0.5, "updates_per_episode": 1 / 6}
    algorithm = build("maddpg", "continuous", **rates)
    actors, critics = weights(algorithm.actors), weights(algorithm.critics)
    learn(algorithm, progress=Progress(steps=50, schedule_steps=100))
    # Adam's first step moves a weight by the learning rate.
    assert (weights(algorithm.actors) - actors).abs().max() == pytest.approx(0.0075, rel=1e-3)
    assert (weights(algorithm.critics) - critics).abs().max() == pytest.approx(0.03, rel=1e-3)


@pytest.mark.parametrize(("rewards", "largest"), [("own", 4.0), ("team", 1e-7)])
def test_rewards_are_normalised_by_the_returns_that_are_learnt(rewards, largest):
    algorithm = build("maddpg", "continuous", rewards=rewards, normalise_rewards=True, gamma=0.0)
    episodes = episodes_for(algorithm)
    # Where the agents' rewards cancel, the team's is only rounding error.
    episodes.agent_rewards[:], episodes.reward[:] = [3, 1, -4], 1e-7
    learn(algorithm, episodes)
    assert algorithm.reward_factor == pytest.approx(1 / largest)


def test_actors_wait_for_the_critics_head_start():
    algorithm = build("maddpg", "discrete", critic_head_start=4)
    learn(algorithm)
    assert (algorithm.critic_optimiser.steps[0], algorithm.actor_optimiser.steps[0]) == (6, 2)


@every_case
def test_explorers_and_targets_never_use_a_masked_action(alg, kind):
    algorithm = build(alg, kind)
    episodes = episodes_for(algorithm)
    episodes.avail[..., 1, 4], episodes.avail[..., 0] = False, True
    avail = episodes.avail.reshape(-1, 3, 5)
    step = showing(episodes.obs.reshape(-1, 3, 11), avail)
    for steps in (0, 10**7):
        explorer = algorithm.explorer(Progress(steps), np.random.default_rng(0))
        explorer.begin(len(avail))
        for _ in range(5):
            explorer.act(step)
            assert not explorer.previous[~avail].any()
            assert explorer.previous.abs().max() <= 1

    shown = []
    algorithm.target_critics._outputs, outputs = (
        lambda obs, state, joint, *rest: shown.append(joint) or outputs(obs, state, joint, *rest),
        algorithm.target_critics._outputs,
    )
    steps = steps_of(algorithm, episodes)
    assert algorithm.critic_loss(steps).isfinite()
    assert not shown[0][~steps.next.avail].any()


def test_settings_that_cannot_work_are_refused():
    with pytest.raises(UserError, match="rewards=team"):
        learner("maddpg", rewards="own")
    with pytest.raises(ValueError, match="rewards=team"):
        build("maddpg", "discrete", rewards="own", her=1)
    with pytest.raises(UserError, match="algorithm that trained it"):
        build("masac", "continuous").adopt(build("maddpg", "continuous").policy)


def test_an_adopted_policy_reaches_the_target_actors():
    algorithm, donor = build("maddpg", "discrete"), build("matd3", "discrete")
    algorithm.adopt(donor.policy)
    assert torch.equal(weights(algorithm.target_actors), weights(donor.actors))
