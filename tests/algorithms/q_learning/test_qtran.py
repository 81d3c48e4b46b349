import pytest
import torch

from tests.algorithms.q_learning.learners import (
    best_available,
    build,
    named,
    one_step_target,
    reached,
    steps,
)
from tests.samples import total_loss

BOTH = ["qtran_base", "qtran_alt"]
AGENTS = torch.arange(3)


def joint_by_hand(networks, batch, actions, skip_dead):
    """Q_jt with every agent encoded in full and one sum at a time: [F], or [F, N, A] in alt."""
    net, (_, features) = networks["mixer"], networks["agents"].with_features(batch, skip_dead)
    codes = net.project(net.encode(torch.cat([features, torch.eye(6)[actions]], -1)).relu())
    codes = codes * batch.alive[..., None] if skip_dead else codes
    if net.head[-1].out_features == 1:
        return net.head(torch.cat([batch.state, codes.sum(dim=1)], -1))[:, 0]
    inputs = [[batch.state, features[:, i], codes[:, i != AGENTS].sum(dim=1)] for i in range(3)]
    return torch.stack([net.head(torch.cat(parts, -1)) for parts in inputs], dim=1)


@pytest.mark.parametrize("skip_dead", [False, True])
@pytest.mark.parametrize("alg", BOTH)
@torch.no_grad()
def test_the_loss_equals_its_equations_worked_step_by_step(alg, skip_dead):
    learner, batch = build(alg, skip_dead=skip_dead, mixer={"opt_weight": 2, "nopt_weight": 3})
    assert not batch.alive[batch.is_step].all() and batch.terminated.any()
    q = learner.online["agents"](batch, skip_dead)
    greedy, offset = best_available(q, batch), learner.online["mixer"].state_value(batch.state)
    taken = table = joint_by_hand(learner.online, batch, batch.actions, skip_dead)
    best = joint_by_hand(learner.online, batch, greedy, skip_dead)
    ahead = joint_by_hand(learner.target, batch, greedy, skip_dead)
    if alg == "qtran_alt":
        taken = table.gather(-1, batch.actions[..., None])[..., 0]
        best, ahead = (values.gather(-1, greedy[..., None])[..., 0] for values in (best, ahead))

    terms = []
    for f in steps(batch):
        own = q[f, AGENTS, batch.actions[f]]
        td = (taken[f] - one_step_target(batch, f, ahead)).square().mean()
        opt = (q[f, AGENTS, greedy[f]].sum() - best[f] + offset[f]).square().mean()
        if alg == "qtran_base":
            nopt = min(float(own.sum() - taken[f] + offset[f]), 0) ** 2
        else:
            gaps = [q[f, i] + own[i != AGENTS].sum() - table[f, i] + offset[f] for i in range(3)]
            counted = [i for i in range(3) if batch.alive[f, i] or not skip_dead]
            nopt = sum(gaps[i][batch.avail[f, i]].min() ** 2 for i in counted) / 3
        terms.append([td, opt, nopt])
    expected = torch.tensor(terms).mean(dim=0)

    assert (expected > 0).all()
    assert torch.allclose(torch.stack(learner.loss_terms(batch)), expected, rtol=1e-4)
    assert torch.allclose(
        total_loss(learner, batch), expected @ torch.tensor([1.0, 2, 3]), rtol=1e-4
    )
    assert torch.allclose(learner.joint_value(batch), best.view(len(q), -1).mean(dim=1), atol=1e-5)


@pytest.mark.parametrize("alg", BOTH)
def test_constraints_spare_the_joint_network_and_td_spares_the_utility_layer(alg):
    learner, batch = build(alg)
    learner.online["mixer"].state_value[-1].bias.data -= 5  # makes every gap negative
    td, opt, nopt = learner.loss_terms(batch)
    agents, offset = named(learner, "agents"), named(learner, "mixer.state_value")
    joint, head = named(learner, "mixer") - offset, named(learner, "agents.agent.towers.0.head")

    assert head and named(learner, "agents.agent.towers.0.gru")
    assert reached(learner, opt) == reached(learner, nopt) == agents | offset
    assert reached(learner, td) == joint | (agents - head)


@pytest.mark.parametrize(("alg", "vanishes"), [("qtran_base", True), ("qtran_alt", False)])
def test_positive_gaps_cost_nothing_in_base_alone(alg, vanishes):
    learner, batch = build(alg)
    learner.online["mixer"].state_value[-1].bias.data += 50
    assert (learner.loss_terms(batch)[2] == 0) == vanishes


def test_a_counterfactual_row_ignores_the_agents_own_action_but_not_its_teammates():
    learner, batch = build("qtran_alt")
    _, features = learner.unroll(learner.online, batch)
    changed = (batch.actions + torch.tensor([0, 1, 0])) % 6
    before, after = (
        learner.joint(learner.online, features, u, batch) for u in (batch.actions, changed)
    )
    assert torch.equal(before[:, 1], after[:, 1])
    assert (before[:, [0, 2]] != after[:, [0, 2]]).any(dim=-1).all()


@pytest.mark.parametrize("alg", BOTH)
def test_with_sorted_units_the_joint_network_numbers_actions_as_its_agents_do(alg):
    learner, batch = build(alg, "battle:3m", {}, sort_units=True)
    _, _, places = learner.online["agents"].agent.prepare(batch.obs, batch.previous_actions, None)
    known_as = places.gather(-1, batch.actions[..., None])[..., 0]
    _, features = learner.unroll(learner.online, batch)
    joint = learner.online["mixer"](batch.state, features, known_as, learner.present(batch))

    assert (known_as != batch.actions).any()
    expected = learner.pick(joint, known_as).mean(dim=1)
    assert torch.allclose(learner.joint_value(batch, batch.actions), expected)
