"""COMA, IA2C, MAA2C and FACMAC against answers that are known."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch

import marl
from marl import rl
from marl.algorithms.base import Progress
from marl.algorithms.baselines.coma import counterfactual_advantages, floored
from marl.common.spec import ActionSpec, EnvSpec, Task
from marl.data.batch import Batch
from marl.runs.planning import plan_run
from tests.plugins.helpers import LSTM
from tests.samples import SPEC, learner, perturb, random_episodes

CONTINUOUS = replace(SPEC, actions=ActionSpec(n_continuous=2), entities=())


def assessed(algorithm, episodes=None):
    batch = algorithm.batch(episodes or random_episodes())
    with torch.no_grad():
        algorithm.assess(batch)
    return batch


def gradient(loss, module):
    return torch.cat([g.flatten() for g in torch.autograd.grad(loss, list(module.parameters()))])


def weights(module):
    return torch.cat([weight.detach().flatten() for weight in module.parameters()])


def test_counterfactual_advantages_and_the_floor_of_epsilon():
    q, probs = torch.tensor([1.0, 3.0]), torch.tensor([0.25, 0.75])
    assert counterfactual_advantages(q, probs).tolist() == [-1.5, 0.5]
    for epsilon, expected in [(0.0, [0.25, 0.75]), (0.2, [0.3, 0.7]), (1.0, [0.5, 0.5])]:
        assert floored(probs.log(), epsilon).exp().tolist() == pytest.approx(expected)


@pytest.mark.parametrize("settings", [{"epsilon_start": 0.3}, {"split_critic": True}])
def test_the_counterfactual_baseline_leaves_the_gradient_unbiased(settings):
    """Over every joint action in one state, the expected step is the gradient of E[Q]."""
    spec = EnvSpec(2, 5, 4, ActionSpec((3,)), horizon=1)
    coma = learner("coma", spec, entropy_weight=0.0, **settings)
    perturb(coma.online)
    joint = torch.tensor(list(product(range(3), repeat=2)))
    episodes = random_episodes(lengths=(1,), spec=spec)
    episodes.alive[:], episodes.avail[:] = True, True
    expected_step, q, chances = 0, [], []
    for actions in joint:
        batch = assessed(coma, replace(episodes, actions=actions.numpy()[None, None]))
        chances.append(rl.chosen(coma.log_probs(batch)[0], actions).exp())
        q.append(coma.values(batch)[0].detach())
        step = gradient(-coma.policy_loss(batch), coma.online["agents"])
        expected_step += chances[-1].prod().detach() * step
    own, q = torch.stack(chances), torch.stack(q)
    value = (own * own.flip(1).detach() * q).sum(dim=0).mean()  # each agent by its own estimate
    exact = gradient(value, coma.online["agents"])
    assert exact.norm() > 1e-3
    torch.testing.assert_close(expected_step, exact, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("split_critic", [False, True])
def test_an_agents_critic_sees_its_teammates_actions_and_not_its_own(split_critic):
    coma = learner("coma", split_critic=split_critic)
    batch = assessed(coma)
    before = coma.action_values(coma.critic, batch)
    batch.actions[:, 1] = (batch.actions[:, 1] + 1) % SPEC.n_actions
    batch.extra["inputs"] = coma.critic_inputs(batch)
    moved = (coma.action_values(coma.critic, batch) != before).any(dim=2).any(dim=0)
    assert moved.tolist() == [True, False, True]


def test_pymarls_critic_steps_once_a_time_step_and_its_target_counts_those():
    coma, copied = learner("coma", critic_by_time=True, target_period=15), []
    for _ in range(3):
        coma.train_on(random_episodes(), Progress(), np.random.default_rng(0))
        copied.append(torch.equal(weights(coma.target), weights(coma.critic)))
    assert copied == [False, True, False]
    assert set(coma.critic_optimiser.steps.tolist()) == {27}  # the longest episode has 9 steps


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize(
    ("n", "expected"),
    [(1, [3, 1, 3, 3, 3]), (2, [1.5, 1, 2.5, 2.5, 3]), (9, [1.5, 1, 2.25, 2.5, 3])],
)
def test_n_step_targets_stop_at_an_ending_and_bootstrap_from_a_time_out(n, expected, static):
    batch = Batch.from_episodes(random_episodes(lengths=(2, 3)), Task(SPEC), static=static)
    ones = torch.ones_like(batch.reward)
    assert rl.n_step_targets(batch, ones, 4 * ones, 0.5, n)[batch.is_step].tolist() == expected


def test_with_the_same_advantages_a2c_takes_the_first_step_of_ppo():
    a2c, ppo = learner("maa2c", normalise="nothing"), learner("mappo")
    ppo.online["agents"].load_state_dict(a2c.online["agents"].state_dict())
    (batch,) = ppo.prepare(random_episodes())
    ours, theirs = (gradient(x.policy_loss(batch), x.online["agents"]) for x in (a2c, ppo))
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize(("alg", "seen"), [("ia2c", "obs"), ("maa2c", "state")])
def test_what_each_a2c_critic_sees(alg, seen):
    a2c = learner(alg)
    batch = assessed(a2c)
    for name in ("obs", "state"):
        other = replace(batch, **{name: getattr(batch, name) + 1})
        assert torch.equal(a2c.values(other), a2c.values(batch)) == (name != seen)


@pytest.mark.parametrize("alg", ["coma", "maa2c"])
def test_each_agent_can_learn_from_its_own_reward(alg):
    spec = replace(SPEC, own_rewards=True, has_agent_rewards=True)
    episodes = random_episodes()
    own = episodes.reward[..., None] * np.float32([1, -1, 2])
    algorithm = learner(alg, spec, gamma=0.0, normalise="nothing")
    batch = assessed(algorithm, replace(episodes, agent_rewards=own))
    torch.testing.assert_close(batch.extra["returns"], batch.agent_rewards)


@pytest.mark.parametrize("alg", ["coma", "ia2c"])
def test_the_size_of_rewards_does_not_change_the_first_step(alg):
    seen = []
    for size in (1e-3, 1e3):
        algorithm, episodes = learner(alg), random_episodes()
        episodes = replace(episodes, reward=size * episodes.reward)
        seen.append(algorithm.train_on(episodes, Progress(), np.random.default_rng(0)))
    assert seen[0] == pytest.approx(seen[1], rel=1e-3, abs=1e-5)


def test_actors_wait_for_the_warm_up_of_the_critic():
    a2c, moved = learner("ia2c", critic_warmup=2), []
    start = weights(a2c.policy)
    for _ in range(3):
        a2c.train_on(random_episodes(), Progress(), np.random.default_rng(0))
        moved.append(not torch.equal(start, weights(a2c.policy)))
    assert moved == [False, False, True]


def test_facmacs_actors_all_reach_the_peak_of_a_fixed_critic():
    settings = {"recurrent": False, "output_penalty": 0.0, "mixer": {"name": "vdn"}}
    facmac, peaks = learner("facmac", CONTINUOUS, **settings), torch.tensor([-0.5, 0.1, 0.6])
    critic = facmac.online["critic"]
    critic.utilities.forward = lambda x: -(x[..., -2:] - peaks[:, None]).square().sum(-1, True)
    episodes = random_episodes(lengths=(2,), spec=CONTINUOUS)
    episodes.alive[:] = True
    batch = facmac.batch(episodes)
    for _ in range(120):
        facmac.actor_optimiser.step(facmac.actor_loss(batch), 0.01)
    actions = facmac.online["agents"](batch)[batch.is_step].tanh()
    assert (actions - peaks[:, None]).abs().max() < 0.02


@pytest.mark.parametrize(("spec", "utilities"), [(SPEC, "agent"), (CONTINUOUS, "perceptron")])
def test_facmacs_actor_step_moves_no_critic_and_values_follow_the_scale_of_rewards(spec, utilities):
    facmac = learner("facmac", spec, utilities=utilities)
    batch, critic = facmac.batch(random_episodes(spec=spec)), facmac.online["critic"]
    actions = rl.encode_actions(batch.actions, spec.actions)
    before, actors = critic(batch, actions), weights(facmac.policy)
    facmac.actor_optimiser.step(facmac.actor_loss(batch), 0.01)
    assert not torch.equal(actors, weights(facmac.policy))
    assert facmac.rescale_values(3.0)
    for each in (critic, facmac.target["critic"]):
        torch.testing.assert_close(each(batch, actions), 3 * before)


def test_facmacs_critic_bootstraps_from_the_target_actors_best_available_actions():
    facmac = learner("facmac", gamma=0.5, mixer={"name": "vdn"}, utilities="agent")
    perturb(facmac.target)
    batch = facmac.batch(random_episodes())
    best = rl.masked(facmac.target["agents"](batch), batch.avail).argmax(dim=-1)
    ahead = (rl.chosen(facmac.target["critic"].utilities(batch), best) * batch.alive).sum(dim=1)
    now = (rl.chosen(facmac.online["critic"].utilities(batch), batch.actions) * batch.alive).sum(1)
    errors = now - batch.reward - 0.5 * ~batch.terminated * ahead.roll(-1)
    torch.testing.assert_close(facmac.critic_loss(batch), errors[batch.is_step].square().mean())


@pytest.mark.parametrize(
    ("alg", "env", "settings", "message"),
    [
        ("facmac", "sport:tennis", {"utilities": "agent"}, "utilities=perceptron"),
        ("facmac", "game:two_step", {"mixer": "qatten"}, "qmix"),
        ("coma", "game:two_step", {"critic_by_time": True}, "split_critic=false"),
        (
            "facmac",
            "gym:lbforaging:Foraging-5x5-2p-1f-v3",
            {"env.team_reward": "none", "env.workers": 0},
            "separate rewards.*These can:.* coma",
        ),
    ],
)
def test_what_cannot_work_is_refused(alg, env, settings, message, tmp_path):
    with pytest.raises(marl.UserError, match=message):
        plan_run({"env": env, "alg": alg} | settings, root=tmp_path)


def test_facmac_replays_whole_episodes_for_another_agent_with_a_memory(tmp_path):
    asked = {"env": "sport:tennis", "alg": "facmac"}
    plans = [plan_run(asked | {"agent": agent}, root=tmp_path) for agent in (None, LSTM)]
    assert [plan.config.window for plan in plans] == [4, None]
