"""What the real Gymnasium, lbforaging and rware packages do."""

import gymnasium
import numpy as np
import pytest

from marl import UserError
from marl.common.spec import ActionSpec
from marl.envs import make_env
from tests.envs.outside.playing import assert_same, play

FORAGING = "gym:Foraging-8x8-2p-2f-coop-v3"
WAREHOUSE = "gym:rware:rware-tiny-2ag-v2"


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("gym:CartPol-v1", {}, "Did you mean 'CartPole-v1'"),
        ("gym:no_such_module:Thing-v0", {}, "Cannot import no_such_module"),
        ("gym:CartPole-v1", {"suton_barto_reward": True}, "'env.sutton_barto_reward'"),
        ("gym:CartPole-v1", {"workers": -1}, "auto or a whole number"),
        ("gym:CartPole-v1", {"opponents": "idle"}, "every agent learns"),
        ("gym:CartPole-v1", {"image_size": 32}, "no agent observes just an image"),
        ("gym:CartPole-v1", {"ends_on_success": False}, "achieved_goal and desired_goal"),
        (WAREHOUSE, {"max_steps": None}, "no time limit.*env.time_limit"),
        (WAREHOUSE, {"reward_type": "globl"}, "Did you mean 'global'"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(name, options, message):
    with pytest.raises(UserError, match=message):
        make_env(name, options)


def test_a_single_agent_is_a_team_of_one_whose_fall_is_no_time_out():
    env, raw = make_env("gym:CartPole-v1"), gymnasium.make("CartPole-v1")
    steps = play(env, [5], action=1)
    np.testing.assert_array_equal(steps[0].obs[0, 0], raw.reset(seed=5)[0])
    for step in steps[1:]:
        obs, reward, terminated, *_ = raw.step(1)
        assert (step.obs[0, 0] == obs).all() and step.reward[0] == reward
    assert terminated and step.terminated[0] and not step.truncated[0]
    assert (env.spec.n_agents, env.spec.horizon, env.spec.has_wins) == (1, 500, False)

    just_in_time = make_env("gym:CartPole-v1", {"max_episode_steps": len(steps) - 1})
    assert_same(play(just_in_time, [5], action=1), steps)
    last = play(make_env("gym:CartPole-v1", {"time_limit": 3}), [5], action=1)[3]
    assert last.truncated[0] and not last.terminated[0]


def test_a_mask_in_the_info_is_used():
    name = next(name for name in gymnasium.registry if name.startswith("Taxi"))
    step = make_env(f"gym:{name}", {"time_limit": 5}).reset(np.array([3]))
    cell, info = gymnasium.make(name).reset(seed=3)
    assert step.avail[0, 0].tolist() == info["action_mask"].tolist() and not step.avail.all()
    assert np.flatnonzero(step.obs).tolist() == [cell]


@pytest.mark.parametrize(
    ("name", "options", "limit"),
    [
        (FORAGING, {}, 50),
        (FORAGING, {"max_episode_steps": 60}, 60),
        (WAREHOUSE, {"max_steps": 7}, 7),
        (WAREHOUSE, {"max_steps": None, "time_limit": 9}, 9),
    ],
)
def test_a_limit_reported_as_a_termination_is_a_time_out(name, options, limit):
    env = make_env(name, options)
    steps = play(env, [np.int64(0)], action=0)
    assert env.spec.horizon == limit == len(steps) - 1
    assert steps[-1].truncated[0] and not steps[-1].terminated[0]
    assert env.spec.state_is_obs and any("no state()" in note for note in env.notes)


@pytest.mark.parametrize("passed", [50, 100])
def test_foraging_inside_a_users_time_limit_wrapper_still_times_out_at_50(passed):
    name = "lbforaging:Foraging-8x8-2p-2f-coop-v3"
    env = make_env(lambda: gymnasium.make(name, max_episode_steps=passed, disable_env_checker=True))
    last = play(env, [0], action=0)[-1]
    assert env.spec.horizon == 50 and last.truncated[0] and not last.terminated[0]


def test_eating_the_last_food_terminates_even_at_the_limit_and_pays_the_mean():
    name, options = "gym:Foraging-5x5-2p-1f-v3", {"max_food_level": 1, "max_episode_steps": 1}
    last = play(make_env(name, options), list(range(30)), action=[0, 5])[1]
    fed = last.agent_rewards[:, 1] == 1
    assert fed.any() and not fed.all() and not last.agent_rewards[:, 0].any()
    assert (last.reward == 0.5 * fed).all()
    assert (last.terminated == fed).all() and (last.truncated == ~fed).all()


def test_a_reused_foraging_copy_equals_a_fresh_one():
    env = make_env(FORAGING)
    first = env.reset(np.arange(8)).obs.copy()
    np.testing.assert_array_equal(env.reset(np.arange(8)).obs, first)
    fresh = gymnasium.make(FORAGING.removeprefix("gym:"), disable_env_checker=True)
    np.testing.assert_array_equal(first[5], fresh.reset(seed=5)[0])


def test_warehouse_messages_are_further_choices():
    env = make_env(WAREHOUSE, {"msg_bits": 2, "max_steps": 4, "reward_type": "global"})
    assert env.spec.actions == ActionSpec(choices=(5, 2, 2))
    assert_same(play(env, [1, 2]), play(env, [1, 2]))


def test_a_stalled_warehouse_really_ends():
    steps = play(make_env(WAREHOUSE, {"max_inactivity_steps": 3}), [0], action=0)
    assert len(steps) == 4 and steps[-1].terminated[0]
