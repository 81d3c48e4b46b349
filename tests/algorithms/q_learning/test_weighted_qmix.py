import pytest
import torch

from marl.networks.mixers.base import MixerContext
from tests.algorithms.q_learning.learners import (
    best_available,
    build,
    named,
    one_step_target,
    reached,
    steps,
)
from tests.samples import total_loss

BOTH = ["cwqmix", "owqmix"]


def team_value(networks, prefix, batch, actions):
    q = networks[prefix + "agents"](batch).gather(-1, actions[..., None])[..., 0]
    return networks[prefix + "mixer"](q[None], MixerContext(batch.state[None]))[0]


@pytest.mark.parametrize("double_q", [True, False])
@pytest.mark.parametrize("alpha", [0.25, 1.0])
@pytest.mark.parametrize("alg", BOTH)
@torch.no_grad()
def test_the_loss_follows_the_truth_table(alg, alpha, double_q):
    learner, batch = build(alg, alpha=alpha, central_hidden=8, double_q=double_q)
    greedy = best_available(learner.online["agents"](batch), batch)
    batch.actions[::3] = greedy[::3]
    batch.actions[1::3, :2] = greedy[1::3, :2]  # greedy for all but one agent is not enough
    value = team_value(learner.online, "", batch, batch.actions)
    central = team_value(learner.online, "central_", batch, batch.actions)
    at_greedy = team_value(learner.target, "central_", batch, greedy)
    best = greedy if double_q else best_available(learner.target["agents"](batch), batch)
    ahead = team_value(learner.target, "central_", batch, best)

    cases, terms = set(), []
    for f in steps(batch):
        y = one_step_target(batch, f, ahead)
        if alg == "owqmix":
            case = (bool(value[f] < y),)
        else:
            case = (torch.equal(batch.actions[f], greedy[f]), bool(y > at_greedy[f]))
        cases.add(case)
        terms.append((1 if any(case) else alpha) * (value[f] - y) ** 2 + (central[f] - y) ** 2)

    assert len(cases) == (2 if alg == "owqmix" else 4)
    assert torch.allclose(total_loss(learner, batch), torch.stack(terms).mean(), rtol=1e-5)
    assert torch.allclose(learner.joint_value(batch, batch.actions), central)
    assert torch.allclose(learner.factored_value(batch, batch.actions), value)


def test_what_a_dead_agent_did_does_not_make_a_joint_action_less_greedy():
    learner, batch = build("cwqmix", central_hidden=8, skip_dead=True)
    batch.actions = best_available(learner.online["agents"](batch, True), batch)
    before = total_loss(learner, batch)
    batch.actions[~batch.alive] = 0
    assert total_loss(learner, batch) == before


@pytest.mark.parametrize("alg", BOTH)
def test_neither_loss_reaches_the_others_networks(alg):
    learner, batch = build(alg, central_hidden=8)
    monotonic, central = learner.loss_terms(batch)
    assert reached(learner, monotonic) == named(learner, "agents", "mixer")
    assert reached(learner, central) == named(learner, "central_agents", "central_mixer")
    assert named(learner, "central") < set(learner.state_dict()["target"])
