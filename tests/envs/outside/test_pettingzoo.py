"""What the real PettingZoo and MPE packages do."""

import numpy as np
import pytest
from mpe2 import simple_spread_v4

from marl import UserError
from marl.envs import make_env
from tests.envs.outside.playing import assert_same, play

SPREAD = "pettingzoo:mpe2.simple_spread_v4"
TAG = "pettingzoo:mpe2.simple_tag_v4"


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("pettingzoo.mpe.simple_spread_v3", {}, "moved.*mpe2.simple_spread_v4"),
        ("mpe2.simple_tag_v3", {}, "Use pettingzoo:mpe2.simple_tag_v4"),
        ("mpe2.simple_spred_v4", {}, "Did you mean 'mpe2.simple_spread_v4'"),
        ("mpe2", {}, "neither parallel_env"),
        ("my/env.py", {}, "py:FILE.py:FACTORY"),
        ("pettingzoo.classic.tictactoe_v3", {}, "turn-based.*no parallel form"),
        ("mpe2.simple_tag_v4", {}, "env.team=NAME.*adversary, agent"),
        ("pettingzoo.classic.rps_v2", {}, "cancel out.*player_0, player_1"),
        ("mpe2.simple_tag_v4", {"team": "adversry"}, "Did you mean 'adversary'"),
        ("mpe2.simple_spread_v4", {"opponents": "idle"}, "every agent learns"),
        ("mpe2.simple_spread_v4", {"max_cycle": 3}, "Did you mean 'env.max_cycles'"),
        ("mpe2.simple_spread_v4", {"team_rewad": "sum"}, "Did you mean 'env.team_reward'"),
        ("mpe2.simple_spread_v4", {"local_ratio": 7}, "local_ratio is a proportion"),
        ("mpe2.simple_spread_v4", {"time_limit": 26}, "ends after 25 steps"),
        ("pursuit_v6", {"n_pursuer": 3}, "Did you mean 'env.n_pursuers'"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(name, options, message):
    with pytest.raises(UserError, match=message):
        make_env(f"pettingzoo:{name}", options)


@pytest.mark.parametrize(("rule", "combine"), [("mean", np.mean), ("sum", np.sum)])
def test_spread_equals_the_package_played_by_hand_to_its_last_step(rule, combine):
    env, raw = make_env(SPREAD, {"team_reward": rule, "N": 5}), simple_spread_v4.parallel_env(N=5)
    actions, unequal = [1, 2, 3, 4, 0], False
    steps = play(env, [np.int64(3)], actions)
    raw.reset(seed=3)
    for step in steps[1:]:
        obs, rewards, *_ = raw.step(dict(zip(raw.agents, actions, strict=True)))
        np.testing.assert_array_equal(step.obs[0], list(obs.values()))
        np.testing.assert_array_equal(step.state[0], raw.state())
        np.testing.assert_allclose(step.agent_rewards[0], list(rewards.values()), rtol=1e-6)
        assert step.reward[0] == pytest.approx(combine(list(rewards.values())))
        unequal |= len(set(rewards.values())) > 1
    assert unequal and raw.agents == []
    assert len(steps) == 26 and step.truncated[0] and not step.terminated[0] and step.alive.all()
    assert env.options["team_reward"] == rule and env.versions["mpe2"] and env.spec.state_is_obs


def test_the_recorded_options_rebuild_the_environment_and_a_used_one_equals_a_fresh_one():
    env = make_env(TAG, {"team": "adversary", "max_cycles": 5})
    play(env, [8, 9, 10])
    assert_same(play(env, [1, 2]), play(make_env(TAG, env.options), [1, 2]))


def test_a_dead_archer_keeps_its_slot_while_the_others_play_on():
    env = make_env("pettingzoo:knights_archers_zombies_v11", {"spawn_delay": 3, "max_cycles": 24})
    steps = play(env, [1], action=0)
    assert steps[19].alive.all() and steps[19].obs[0, 1].any()
    for step in steps[20:22]:
        assert not step.alive[0, 1] and step.alive.any() and not step.terminated[0]
        assert not step.obs[0, 1].any() and step.avail[0, 1].sum() == 1
    # Its observations and its float64 state are tables.
    assert env.spec.roles == (0, 0, 1, 1) and env.spec.obs_dim == 27 * 5
    assert steps[0].state.shape == (1, 26 * 4) and steps[0].state.dtype == np.float32


def test_images_are_bytes_and_a_picture_as_state_is_shrunk():
    options = {"obs_method": "image", "max_cycles": 1, "num_knights": 0, "image_size": 32}
    env = make_env("pettingzoo:knights_archers_zombies_v11", options | {"workers": 0})
    step = env.reset(np.array([0]))
    assert env.spec.image == (32, 32, 3) and step.obs.dtype == np.uint8 and step.obs.any()
    assert env.spec.state_dim == 18 * 32 * 3 and 0 < step.state.max() <= 1


def test_unequal_agents_are_padded_and_padded_actions_are_unavailable():
    env = make_env("pettingzoo:mpe2.simple_speaker_listener_v4")
    for step in play(env, [0]):
        assert step.avail[0].tolist() == [[True] * 3 + [False] * 2, [True] * 5]
        assert step.obs.shape == (1, 2, 11) and not step.obs[0, 0, 3:].any()
    assert env.spec.roles == (0, 1)


def test_a_broken_state_falls_back_to_one_hot_observations_and_says_so():
    options = {"team": "player_0", "opponents": "idle", "max_cycles": 2}
    env = make_env("pettingzoo:rps_v2", options)
    step = play(env, [0], action=1)[1]  # paper, against rock
    assert step.reward[0] == 1 and step.state.tolist() == [[1, 0, 0, 0]]
    both = make_env("pettingzoo:rps_v2", {"team": "all"})
    assert any("concatenated" in note and "TypeError" in note for note in both.notes)
    with pytest.raises(UserError, match="TypeError"):
        make_env("pettingzoo:rps_v2", options | {"state": "own"})


def always_scissors(agent, observation):
    assert agent == "player_0"
    return 2


def test_opponents_may_follow_a_users_function():
    script = "py:tests.envs.outside.test_pettingzoo:always_scissors"
    env = make_env("pettingzoo:rps_v2", {"team": ["player_1"], "opponents": script})
    assert sum(step.reward[0] for step in play(env, [0], action=0)) == 15


def test_continuous_actions_reach_the_declared_bounds():
    env = make_env(SPREAD, {"continuous_actions": True, "max_cycles": 1})
    raw = simple_spread_v4.parallel_env(continuous_actions=True)
    raw.reset(seed=0)
    obs, *_ = raw.step(dict.fromkeys(raw.agents, np.float32([0, 1, 0.5, 0, 0.75])))
    step = play(env, [0], action=[-1, 1, 0, -1, 0.5])[1]
    np.testing.assert_array_equal(step.obs[0], list(obs.values()))


def test_a_turn_based_environment_that_converts_plays_as_its_parallel_form():
    converted = make_env(simple_spread_v4.env, {"max_cycles": 3})
    assert_same(play(converted, [4]), play(make_env(SPREAD, {"max_cycles": 3}), [4]))


def test_rendering_is_the_packages_own():
    env = make_env(SPREAD, {"max_cycles": 2})
    env.prepare_rendering()
    env.reset(np.array([0, 1]))
    assert env.render(0).shape == (700, 700, 3) and (env.render(0) != env.render(1)).any()
