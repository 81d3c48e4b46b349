"""TRPO's step, and the turns of HAPPO and HATRPO, against known answers."""

import copy
import math

import numpy as np
import pytest
import torch
from torch.distributions import Categorical, Normal, kl_divergence

import marl
from marl.algorithms.base import Progress
from marl.algorithms.baselines.trpo import TRPOConfig, conjugate_gradients, trust_region_step
from marl.common.spec import ActionSpec
from marl.envs import make_env
from marl.rl.distributions import distribution_for
from marl.runs.planning import algorithms_for, plan_run
from marl.training.collect import Collector
from tests.algorithms.ppo.helpers import build, learn, make_spec, opinionated, play, weights

KINDS = ["multi_discrete", "continuous"]


def test_conjugate_gradients_match_an_exact_solve():
    torch.manual_seed(0)
    root, b = torch.randn(6, 6).double(), torch.randn(6).double()
    matrix = root @ root.T + 0.1 * torch.eye(6)
    exact = torch.linalg.solve(matrix, b)
    for steps in (7, 50):  # steps beyond the solution must do no harm
        torch.testing.assert_close(conjugate_gradients(matrix.mv, b, steps), exact)
    assert not conjugate_gradients(matrix.mv, b, 2).allclose(exact, atol=0.01)


def step_of_a_coin(objective, **settings):
    logit = torch.zeros(1, requires_grad=True)

    def measure():
        heads = logit.sigmoid()[0]
        return objective(heads), -0.5 * (4 * heads * (1 - heads)).log()

    figures = trust_region_step([logit], measure, TRPOConfig(damping=0, **settings))
    return logit.item(), {name: value.item() for name, value in figures.items()}


def test_the_step_of_one_logit_is_the_root_of_eight_times_the_bound():
    logit, figures = step_of_a_coin(lambda heads: 3 * heads)
    assert logit == pytest.approx(math.sqrt(0.08))
    assert (figures["kl"], figures["step_share"]) == pytest.approx((0.00997, 1), abs=1e-5)


def test_a_step_shrinks_until_it_earns_its_share_and_else_is_undone():
    def peaked(heads):  # half the predicted gain is lost at the peak, at a logit of 0.2007
        return -((heads - 0.55) ** 2)

    assert step_of_a_coin(peaked)[0] == pytest.approx(0.8**2 * math.sqrt(0.08))
    for logit, figures in (step_of_a_coin(peaked, backtracks=2), step_of_a_coin(lambda p: 0 * p)):
        assert logit == figures["kl"] == figures["step_share"] == 0


def test_the_kl_is_the_true_one_over_available_choices_and_used_numbers():
    torch.manual_seed(0)
    stds, outputs = (0.3, 0.7), torch.randn(2, 4, 5)
    mixed = [distribution_for(ActionSpec((3,), 2), std) for std in stds]
    avail = torch.tensor([True, True, False, True, False])
    found = mixed[0].kl(*(d.describe(x) for d, x in zip(mixed, outputs, strict=True)), avail)

    choices = kl_divergence(*(Categorical(logits=x[:, :2]) for x in outputs))
    numbers = kl_divergence(*map(Normal, outputs[..., 3].tanh(), stds))
    torch.testing.assert_close(found, choices + numbers)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("alg", ["trpo", "hatrpo"])
def test_a_step_gains_and_keeps_to_its_bound(alg, kind):
    """At so wide a bound the KL is far from quadratic, so a full step can overshoot it."""
    settings = {"max_kl": 0.5, "damping": 1e-3, "accept_ratio": 0, "entropy_weight": 0}
    learner = opinionated(build(make_spec(kind), alg, minibatches=3, **settings))
    episodes, before = play(learner), copy.deepcopy(learner)
    figures = learn(learner, episodes)

    before.config = before.config.model_copy(update={"minibatches": 1})
    (whole,), kls = before.prepare(episodes), []
    for agent in range(3) if alg == "hatrpo" else [None]:
        now = learner.decisions(whole, agent)
        kls.append(now.kl_from(before.decisions(whole, agent)).mean().item())
    team = learner.decisions(whole)
    assert 0.05 < min(kls) <= max(kls) <= 0.5 and figures["step_share"] < 1
    assert figures["kl"] == pytest.approx(sum(kls) / len(kls), rel=1e-3)
    ratios = team.spread(team.log_ratio).exp()
    ratios = ratios.prod(dim=1, keepdim=True) if alg == "hatrpo" else ratios
    assert whole.mean((ratios - 1) * whole.extra["advantage"], where=whole.alive) > 0.01


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("algs", [("happo", "mappo"), ("hatrpo", "trpo")])
def test_alone_an_agent_learns_as_without_turns(algs, kind):
    learners = [build(make_spec(kind, n_agents=1), alg, recurrent=False) for alg in algs]
    start = weights(learners[0].policy)
    for learner in learners:
        learn(learner, play(learner))
    torch.testing.assert_close(*(weights(learner.online) for learner in learners))
    assert not weights(learners[0].policy).allclose(start)


@pytest.mark.parametrize("alg", ["happo", "hatrpo"])
def test_a_turn_moves_one_agent_and_reweighs_the_advantage_of_the_rest(alg):
    learner = opinionated(build(make_spec("continuous"), alg, recurrent=False, lr=0.05))
    (batch,), turns, take_turn = learner.prepare(play(learner)), [], learner.take_turn
    advantage = batch.extra["advantage"]

    def watched(minibatches, agent):
        before = learner.decisions(batch)
        # Those whose turn is still to come have a ratio of 1, and so do the dead.
        factor = before.spread(before.log_ratio).exp().prod(dim=1, keepdim=True)
        torch.testing.assert_close(batch.extra["advantage"], factor * advantage)
        assert not turns or (factor - 1).abs().max() > 0.01
        yield from take_turn(minibatches, agent)
        moved = before.spread(learner.decisions(batch).kl_from(before)).abs().sum(dim=0)
        assert moved.nonzero().flatten().tolist() == [agent]
        turns.append(agent)

    learner.take_turn = watched
    learner.rng = np.random.default_rng(3)
    list(learner.improve_actors([batch]))
    assert sorted(turns) == [0, 1, 2] != turns


@pytest.mark.parametrize(("alg", "best"), [("happo", 1), ("hatrpo", 1), ("mappo", 0.5)])
def test_turns_solve_a_game_that_shared_weights_cannot(alg, best):
    """Agents that see the same must differ, which one shared policy does half the time at best."""
    game = make_env("game:matrix", {"payoff": [[0, 1], [1, 0]]})
    size = {"max_kl": 0.1} if alg == "hatrpo" else {"lr": 0.02}
    learner = build(game.spec, alg, agent_id=False, recurrent=False, **size)
    for number in range(22):
        actor = learner.explorer(Progress(), np.random.default_rng(number))
        episodes = Collector(game).play(actor, np.arange(256))
        learn(learner, episodes)
    assert episodes.reward.mean() == pytest.approx(best, abs=0.07)


@pytest.mark.parametrize(
    ("alg", "env", "expected"),
    [
        ("happo", "5m_vs_6m", {"clip": 0.05, "gamma": 0.95, "layers": 3, "recurrent": True}),
        ("happo", "3s_vs_5z", {"clip": 0.2, "epochs": 5, "sharing": "none", "hidden": 64}),
        ("hatrpo", "MMM2", {"max_kl": 0.06, "entropy_weight": 0, "backtrack_factor": 0.5}),
        ("trpo", "MMM2", {"max_kl": 0.01, "hidden": 128, "minibatches": 1, "sharing": "all"}),
        ("mat", "6h_vs_8z", {"clip": 0.05, "epochs": 15, "lr": 5e-4}),
    ],
)
def test_paper_has_the_authors_settings_and_not_mappos(alg, env, expected, tmp_path):
    plan = plan_run({"env": f"battle:{env}", "alg": alg, "preset": "paper"}, root=tmp_path)
    assert {key: getattr(plan.config, key) for key in expected} == expected
    assert plan.out.parent.name == f"{alg}-paper"


def test_a_policy_with_shared_weights_starts_each_agent_on_a_copy(tmp_path):
    spec = make_spec(roles=(1, 0, 1))
    start, happo = opinionated(build(spec, sharing="role")), build(spec, "happo", seed=1)
    happo.adopt(start.policy)
    batch = start.batch(play(start))
    torch.testing.assert_close(happo.outputs(batch), start.outputs(batch))

    marl.train("game:two_step", "mappo", steps=1, out=tmp_path, quiet=True)
    asked = {"env": "game:two_step", "alg": "happo", "init_from": str(tmp_path)}
    assert plan_run(asked, root=tmp_path / "next").config.sharing == "none"


def test_turns_need_one_reward_for_the_team():
    able = algorithms_for(make_spec(own_rewards=True))
    assert {"happo", "hatrpo", "mat", "trpo"}.intersection(able) == {"trpo"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"alg": "happo", "agent": "hpn"}, "one set for the team. Use mappo"),
        ({"alg": "trpo", "clip": 0.1}, "clip"),
        ({"alg": "mat", "agent": "hpn"}, "chooses in turn.*mappo"),
        ({"alg": "mat", "critic_input": "obs"}, "critic_input"),
        ({"alg": "mat", "agent.heads": 5}, "must divide"),
        ({"alg": "qmix", "agent": "transformer"}, "in turn.*These can: .*mappo.*trpo, mat"),
    ],
)
def test_what_would_be_another_method_is_refused(settings, message, tmp_path):
    with pytest.raises(marl.UserError, match=message):
        plan_run({"env": "battle:3m"} | settings, root=tmp_path)
