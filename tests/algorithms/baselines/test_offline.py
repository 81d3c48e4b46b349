"""Known answers of behaviour cloning, CQL and ICQ."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from marl.algorithms import find_recipe
from marl.algorithms.base import Progress
from marl.algorithms.baselines.icq import batch_weights
from marl.common.spec import ActionSpec, EnvSpec, Task
from tests.samples import SPEC, batch_of, learner, perturb, random_episodes, total_loss

PAIR = EnvSpec(2, 3, 4, ActionSpec((2,)), horizon=9)


def cql(mixer, spec=SPEC, **settings):
    torch.manual_seed(0)
    recipe = find_recipe("cql", mixer)
    config = recipe.config(hidden=16, mixer={"name": mixer}, **settings)
    return recipe.build(config, Task(spec), torch.device("cpu"))


def learn(algorithm, episodes, updates):
    algorithm.move_to(Progress(), np.random.default_rng(0))
    algorithm.store(episodes)
    algorithm.run_updates(updates)
    batch = batch_of(episodes, algorithm.spec)
    return batch, algorithm.policy.greedy(algorithm.policy.network(batch), batch.avail)


@pytest.mark.parametrize("actions", [ActionSpec((5,)), ActionSpec((), 5)])
def test_cloning_recovers_a_deterministic_teacher(actions):
    spec = replace(SPEC, actions=actions, entities=())
    episodes = random_episodes(spec=spec)
    liking = episodes.obs[:, :-1, :, :5]
    best = np.where(episodes.avail[:, :-1], liking, -np.inf).argmax(axis=-1)
    episodes.actions = np.tanh(liking) if actions.n_continuous else best
    student = learner("bc", spec, lr=0.03, batch_size=6, recurrent=False, hidden=32)
    batch, played = learn(student, episodes, 60)
    assert batch.mean((played - batch.actions).abs().float(), where=batch.alive) < 0.05


def test_a_uniform_policy_has_the_cross_entropy_of_its_masks():
    student, batch = learner("bc"), batch_of(random_episodes())
    student.online["agents"].standard.scale_outputs(0.0)
    wanted = batch.mean(batch.avail.sum(dim=-1).log(), where=batch.alive)
    torch.testing.assert_close(student.loss(batch), wanted)


def test_two_vdn_agents_that_took_their_better_action_pay_the_known_penalty():
    episodes = random_episodes(spec=PAIR)
    episodes.avail[:], episodes.actions[:] = True, 0
    batch = batch_of(episodes, PAIR)
    q = torch.tensor([1.0, 0.0]).expand(batch.avail.shape)
    assert batch.mean(cql("vdn", PAIR).gap(q, batch)) == pytest.approx(0.6265, abs=1e-4)


@pytest.mark.parametrize("mixer", ["qmix", "qatten", "dmaq", "vdn"])
def test_the_sampled_penalty_sums_the_values_of_available_joint_actions(mixer):
    """Each of a step's m joint actions is drawn K / m times, and the greedy one once more."""
    algorithm, episodes = cql(mixer, PAIR, joint_samples=1000), random_episodes(0, (4, 3), PAIR)
    episodes.avail[:, 1:, :, 0] = True
    batch = batch_of(episodes, PAIR)
    perturb(algorithm.online)
    q, total = algorithm.outputs(batch), 1.0
    recorded = algorithm.mix(algorithm.online, q, batch.actions, batch)
    for joint in itertools.product(range(2), repeat=2):
        actions = torch.tensor(joint).expand_as(batch.actions)
        counts = batch.avail[:, [0, 1], joint].all(dim=1) & (actions != batch.actions).any(dim=1)
        lead = algorithm.mix(algorithm.online, q, actions, batch) - recorded
        total = total + counts * lead.exp() * 1000 / batch.avail.sum(dim=-1).prod(dim=-1)
    gap = algorithm.sampled_gap(q, batch)[batch.is_step]
    torch.testing.assert_close(gap, total.log()[batch.is_step], atol=0.15, rtol=0)
    assert gap.min() == 0 < gap.max()


@pytest.mark.parametrize("mixer", ["iql", "vdn", "qmix"])
def test_cql_without_conservatism_is_its_base_learner(mixer):
    batch = batch_of(random_episodes())
    plain, none, some = learner(mixer), cql(mixer, conservatism=0), cql(mixer)
    assert total_loss(plain, batch) == total_loss(none, batch) < total_loss(some, batch)


def test_weights_average_one_over_the_real_steps_of_each_time():
    batch = batch_of(random_episodes(lengths=(2, 1)))
    advantages = torch.tensor([0.1 * math.log(3), 5.0, 9.0, 0.0, 9.0])
    weights = batch_weights(advantages / 0.1, batch.is_step, batch)
    torch.testing.assert_close(weights, torch.tensor([1.5, 1.0, 0.0, 0.5, 0.0]))


def test_with_equal_advantages_icq_is_cloning_weighted_by_the_shares():
    algorithm, batch = learner("icq"), batch_of(random_episodes())
    algorithm.online["critic"].utilities.standard.scale_outputs(0.0)
    logits = algorithm.online["agents"](batch).masked_fill(~batch.avail, -1e9)
    losses = torch.nn.functional.cross_entropy(logits.mT, batch.actions, reduction="none")
    shares = algorithm.online["critic"](batch)[1]
    wanted = batch.mean((shares * losses * batch.alive).sum(dim=-1))
    torch.testing.assert_close(algorithm.both_losses(batch)[1], wanted)


def test_icqs_critic_bootstraps_from_the_next_recorded_action_or_else_from_the_actors():
    algorithm, batch = learner("icq", td_lambda=0), batch_of(random_episodes(lengths=(2, 1)))
    q, shares, bias = algorithm.target(batch)
    first = torch.eye(5)[0].expand_as(q)
    taken = (shares * q.gather(-1, batch.actions[..., None])[..., 0]).sum(dim=-1) + bias
    beyond = torch.stack([taken[1], torch.tensor(0), (shares * q[..., 0]).sum(dim=-1)[4] + bias[4]])
    wanted = batch.reward[batch.is_step] + 0.99 * beyond
    torch.testing.assert_close(algorithm.returns(batch, first)[batch.is_step], wanted)


@pytest.mark.parametrize(("alg", "action"), [("bc", 0), ("icq", 1), ("cql", 1)])
def test_only_cloning_prefers_a_common_action_to_a_better_one(alg, action):
    episodes = random_episodes(lengths=(1,) * 40, spec=PAIR)
    episodes.obs[:] = episodes.state[:] = episodes.alive[:] = episodes.avail[:] = 1
    episodes.actions[:] = np.random.default_rng(0).random((40, 1, 2)) < 0.3
    episodes.reward[:], episodes.terminated[:] = 5 * episodes.actions.sum(axis=-1), True
    batch, played = learn(learner(alg, PAIR, lr=0.02, recurrent=False), episodes, 40)
    assert (played[batch.is_step] == action).all()
