"""The variants of QMIX that aim at less error in its values."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import marl
from marl.algorithms import find_recipe
from marl.algorithms.baselines import res_qmix
from marl.algorithms.baselines.ensemble_qmix import Mixture
from marl.common.spec import ActionSpec, EnvSpec, Task
from marl.rl.choices import masked
from marl.runs import trial
from tests.algorithms.q_learning.learners import build
from tests.algorithms.test_device import ingredients
from tests.samples import SPEC, batch_of, learner, perturb, random_episodes

PAIR = EnvSpec(n_agents=2, state_dim=3, obs_dim=4, actions=ActionSpec((2,)), horizon=9)


def with_utilities(networks, values):
    """Make every agent's utilities constant."""
    head = networks["agents"].agent.towers[0].head
    head.weight.detach().zero_()
    head.bias.detach().copy_(torch.tensor(values))


def pair(alg, **settings):
    """Two agents under VDN, with both of their actions always available."""
    recipe = find_recipe(alg, "vdn")
    algorithm = recipe.build(recipe.config(**settings), Task(PAIR), torch.device("cpu"))
    batch = batch_of(random_episodes(0, (2,), PAIR), PAIR)
    return algorithm, replace(batch, avail=torch.ones_like(batch.avail))


@pytest.mark.parametrize(
    ("alg", "settings"),
    [
        ("ensemble_qmix", {"members": 1}),
        ("averaged_qmix", {"targets": 1}),
        ("res_qmix", {"softmax_beta": 1e6, "return_weight": 0.0}),
    ],
)
def test_each_has_qmix_as_its_limit(alg, settings):
    ours, theirs = (
        trial.brief(*ingredients(*case), torch.device("cpu"))
        for case in ((alg, None, settings), ("qmix",))
    )
    for number in range(3):
        found, wanted = trial.rollout(ours, number), trial.rollout(theirs, number)
        assert found["loss"] == pytest.approx(wanted["loss"], rel=1e-3)


def test_prediction_and_target_share_one_random_mixture_and_estimates_use_the_mean():
    """Members that are constants c_k give the error (1 - gamma) sum_k share_k c_k - r."""
    algorithm, batch = learner("ensemble_qmix", members=2, gamma=0.5), batch_of(random_episodes())
    for networks in (algorithm.online, algorithm.target):
        for member, constant in zip(networks["mixer"].members, (0.0, 8.0), strict=True):
            member.rescale(0.0)
            member.state_value[-1].bias.detach().fill_(constant)
    batch.reward.zero_()
    batch.terminated.zero_()
    assert (algorithm.joint_value(batch) == 4).all()

    shares = []
    for _ in range(40):
        loss = algorithm.losses(batch)["td"]
        shares.append(batch.cache["shares"][1].item())
        assert loss.item() == pytest.approx((4 * shares[-1]) ** 2, rel=1e-4)
    assert np.mean(shares) == pytest.approx(0.5, abs=0.12) and np.std(shares) > 0.15


def test_members_start_different_and_their_mixture_keeps_igm():
    class Three(Mixture):
        def __init__(self, config: marl.Config, spec):
            super().__init__(marl.rl.build_mixer("qmix", spec, embed=4) for _ in range(3))

    marl.check_mixer(Three)
    members = learner("ensemble_qmix").online["mixer"].members
    assert len({member.first_bias.bias[0].item() for member in members}) == 4


def test_the_bootstrap_is_the_mean_of_just_the_latest_targets():
    algorithm, batch = pair("averaged_qmix", targets=3, target_period=2)
    for moves in range(1, 7):
        with_utilities(algorithm.online, [moves**2, 0.0])
        algorithm.tally.updates = 2 * moves
        algorithm.move_target()
        values = algorithm.next_values(algorithm.outputs(batch), batch)
        if moves >= 3:
            latest = np.arange(moves - 2, moves + 1) ** 2
            assert values.tolist() == pytest.approx([2 * latest.mean()] * 3)


@pytest.mark.parametrize("targets", [1, 4])
def test_averaging_divides_the_bias_of_maximising_by_the_root_of_the_count(targets, monkeypatch):
    """Between two actions worth 0, unit errors bias each agent's maximum by 1 / sqrt(pi)."""
    algorithm, _ = pair("averaged_qmix", targets=targets, double_q=False)
    batch = batch_of(random_episodes(0, (5000,), PAIR), PAIR)
    batch.avail.fill_(True)
    torch.manual_seed(0)
    monkeypatch.setattr(algorithm, "utilities", lambda *_: torch.randn(batch.avail.shape))

    bias = algorithm.next_values(None, batch).mean().item()

    assert bias == pytest.approx(2 / np.sqrt(np.pi * targets), rel=0.05)


def test_res_has_the_known_softmax_value_and_loss():
    algorithm, batch = pair("res_qmix", softmax_beta=1.0, return_weight=0.1, gamma=0.5)
    for networks in (algorithm.online, algorithm.target):
        with_utilities(networks, [1.0, 0.0])
    batch.actions.zero_()  # worth 2
    batch.reward[:2] = torch.tensor([1.0, 4.0])

    values, losses = algorithm.next_values(algorithm.outputs(batch), batch), algorithm.losses(batch)

    assert values.tolist() == pytest.approx([1.731] * 3, abs=1e-3)
    assert losses["td"].item() == pytest.approx(((2 - 1.8655) ** 2 + (2 - 4) ** 2) / 2, abs=1e-3)
    assert losses["return"].item() == pytest.approx(0.1 * ((2 - 3) ** 2 + (2 - 4) ** 2) / 2)
    batch.terminated.zero_()  # a time-out, beyond which lies 1.731
    errors = np.array([2 - 3 - 1.731 / 4, 2 - 4 - 1.731 / 2])
    assert algorithm.losses(batch)["return"].item() == pytest.approx(0.1 * np.mean(errors**2), 1e-3)


@pytest.mark.parametrize("mixer", ["qmix", "dmaq"])
@torch.no_grad()
def test_res_equals_a_loop_over_the_available_changes_of_one_action(mixer, monkeypatch):
    monkeypatch.setattr(res_qmix, "AT_ONCE", 4)
    recipe, batch = find_recipe("res_qmix", mixer), batch_of(random_episodes())
    algorithm = recipe.build(recipe.config(hidden=8), Task(SPEC), torch.device("cpu"))
    perturb(algorithm.target)
    q, target_q = (algorithm.utilities(n, batch) for n in (algorithm.online, algorithm.target))
    total = weighted = 0
    for agent, action in np.ndindex(3, 5):
        joint = masked(q, batch.avail).argmax(dim=-1)
        joint[:, agent] = action
        score = algorithm.mix(algorithm.online, q, joint, batch).double()
        weight = (5 * score).exp() * batch.avail[:, agent, action]
        total += weight
        weighted += weight * algorithm.mix(algorithm.target, target_q, joint, batch)

    torch.testing.assert_close(algorithm.next_values(q, batch), (weighted / total).float())


def test_earlier_targets_are_rescaled_with_the_rest():
    algorithm, batch = build("averaged_qmix")
    before = algorithm.next_values(q := algorithm.outputs(batch), batch)
    assert algorithm.rescale_values(3.0)
    torch.testing.assert_close(algorithm.next_values(q, batch), 3 * before)


@pytest.mark.parametrize(("alg", "mixer"), [("res_qmix", "iql"), ("ensemble_qmix", "qatten")])
def test_a_mixer_that_does_not_fit_is_refused(alg, mixer, tmp_path):
    with pytest.raises(marl.UserError, match="mixer"):
        marl.train("game:two_step", alg, settings={"mixer": mixer}, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
