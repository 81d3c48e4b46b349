"""The averaged actors, and rewards that are shaped for learning only."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from marl.algorithms import find_recipe
from marl.algorithms.base import Progress
from marl.common.errors import UserError
from marl.common.formats import upgrade_record, upgrade_settings
from marl.common.spec import EnvSpec
from marl.envs import make_env
from marl.networks.actors import RandomActor
from marl.training.collect import Collector
from tests.algorithms.actor_critic.helpers import build, episodes_for, learn, weights


def test_the_policy_follows_the_actors_closely_at_first_and_then_by_policy_tau():
    algorithm = build("maddpg", "continuous", policy_tau=0.7, policy_delay=2, critic_head_start=3)
    algorithm.store(episodes_for(algorithm))
    expected = weights(algorithm.policy)
    for share in (0, 0, 0, 1, 0, 10 / 11, 0, 10 / 12, 0, 10 / 13, 0, 10 / 14, 0, 0.7, 0, 0.7):
        algorithm.run_updates(1)
        expected = expected.lerp(weights(algorithm.actors), share)
        torch.testing.assert_close(weights(algorithm.policy), expected, rtol=0, atol=1e-6)
    assert (weights(algorithm.actors) - expected).abs().max() > 1e-5


def test_averaging_changes_neither_learning_nor_exploration():
    trained = []
    for tau in (1.0, 0.01):
        algorithm = build("maddpg", "discrete", policy_tau=tau, standardise=True)
        learn(algorithm)
        trained.append(weights(algorithm.exploring_policy))
        assert algorithm.policy.network.scaling.fitted
    assert torch.equal(*trained)


def test_an_adopted_policy_reaches_the_actors_and_their_average():
    algorithm, donor = build("maddpg", "discrete", policy_tau=0.1), build("matd3", "discrete")
    algorithm.adopt(donor.policy)
    for network in (algorithm.actors, algorithm.policy):
        assert torch.equal(weights(network), weights(donor.actors))


def soccer(shaping):
    env = make_env("sport:soccer", {"shaping": shaping, "horizon": 30})
    actor = RandomActor(env.spec.actions, np.random.default_rng(0))
    return env.task, Collector(env).play(actor, np.arange(5))


@pytest.mark.parametrize(("steps", "weight"), [(0, 4), (50, 2.5), (200, 1)])
def test_replay_holds_the_games_own_shaping_at_a_fading_weight(steps, weight):
    (task, played), (_, expected) = soccer(0), soccer(weight)
    recipe, earned = find_recipe("maddpg"), played.reward.copy()
    algorithm = recipe.build(recipe.config(shaping=4), task, torch.device("cpu"))
    algorithm.progress = Progress(steps, schedule_steps=100)

    algorithm.store(played)

    stored = algorithm.replay.state_dict()["columns"]
    is_step = np.concatenate([np.arange(n + 1) < n for n in played.lengths])
    for found, wanted in (
        (stored["reward"], expected.reward),
        (stored["agent_rewards"][:, 1], expected.agent_rewards[..., 1]),
    ):
        np.testing.assert_allclose(found[is_step], wanted[played.valid], atol=1e-5)
    assert np.array_equal(played.reward, earned)  # which is what the run reports


def test_shaping_is_refused_where_it_would_do_nothing():
    with pytest.raises(UserError, match="offers a potential"):
        build("maddpg", "discrete", shaping=1)
    with pytest.raises(ValueError, match="shaping=0"):
        build("maddpg", "discrete", shaping=1, her=1)


def test_presets_shape_only_where_the_task_offers_it():
    fast, spec = find_recipe("maddpg").presets["fast"], make_env("sport:soccer").spec
    assert fast(spec)["shaping"] > 0 == fast(replace(spec, has_potential=False))["shaping"]


def test_a_soccer_run_of_the_first_format_fits_the_task_and_stays_unshaped():
    spec = make_env("sport:soccer").spec
    stored = {k: v for k, v in spec.to_dict().items() if k != "has_potential"}
    record = upgrade_record({"format": 1, "env": "sport:soccer", "spec": stored})
    assert EnvSpec.from_dict(record["spec"]) == spec
    settings = upgrade_settings({"format": 1, "alg": "maddpg", "critic_head_start": 0})
    assert (settings["shaping"], settings["policy_tau"]) == (0, 1)
