"""What every sport promises as an environment."""

import numpy as np
import pytest

from marl.common.errors import UserError
from marl.envs import make_env, task_names
from tests.envs.sports.play import play, random_actions

CASES = [
    ("tennis", {}),
    ("soccer", {}),
    ("soccer", {"opponent": "random", "shaping": 1.0}),
    ("half_field", {}),
    ("half_field", {"attackers": 2, "keeper": True}),
]
every_case = pytest.mark.parametrize(("task", "options"), CASES)


def test_the_cases_cover_every_sport():
    assert {task for task, _ in CASES} == set(task_names("sport"))


@every_case
def test_an_episode_depends_only_on_its_seed_and_actions(task, options):
    batch, alone = make_env(f"sport:{task}", options), make_env(f"sport:{task}", options)
    batch.reset(np.arange(2))
    many, one = batch.reset(np.array([5, 9, 2**31 - 1])), alone.reset(np.array([9]))
    assert not np.array_equal(many.state[0], many.state[1])
    rng = np.random.default_rng(1)
    while not (one.terminated[0] or one.truncated[0]):
        actions = random_actions(batch, 3, rng)
        many = batch.step(actions, np.array([rng.random() < 0.5, True, True]))
        one = alone.step(actions[1:2], np.array([True]))
        for name in ("obs", "state", "reward", "agent_rewards", "terminated", "truncated"):
            np.testing.assert_array_equal(getattr(many, name)[1], getattr(one, name)[0])


@every_case
def test_inactive_games_stand_still(task, options):
    env = make_env(f"sport:{task}", options)
    first = env.reset(np.arange(2)).obs.copy()
    step = env.step(random_actions(env, 2, np.random.default_rng(0)), np.array([False, True]))
    np.testing.assert_array_equal(step.obs[0], first[0])
    assert list(env.games["steps"]) == [0, 1]


@every_case
def test_the_time_limit_truncates(task, options):
    played = play(task, "random", 20, **options, horizon=2)
    assert (played.lengths == 2).all()
    assert played.env.now.truncated.all()
    assert not played.env.now.terminated.any()


@every_case
def test_observations_are_of_unit_scale_and_every_slot_is_used(task, options):
    played = play(task, "heuristic", 30, **options)
    assert np.abs(played.obs).max() < 4
    assert played.obs.std(axis=(0, 1)).max(axis=0).min() > 0.01
    assert np.abs(played.env.now.state).max(axis=0).min() > 0


@every_case
def test_pictures_follow_the_chosen_game(task, options):
    env = make_env(f"sport:{task}", options)
    env.reset(np.array([3, 4, 3]))
    pictures = [env.render(index) for index in range(3)]
    assert pictures[0].dtype == np.uint8
    assert pictures[0].shape[2] == 3
    assert np.array_equal(pictures[0], pictures[2])
    assert not np.array_equal(pictures[0], pictures[1])


@pytest.mark.parametrize(
    ("task", "actions", "message"),
    [
        ("tennis", np.zeros((1, 2)), "shape"),
        ("tennis", np.full((1, 2, 2), np.nan), "NaN"),
        ("soccer", np.array([[4, 0]]), "mask"),
        ("soccer", np.array([[0, 6]]), "mask"),
        ("soccer", np.array([[0, -1]]), "mask"),
    ],
)
def test_bad_actions_are_refused_before_anything_moves(task, actions, message):
    env = make_env(f"sport:{task}")
    env.reset(np.arange(1))
    with pytest.raises(UserError, match=message):
        env.step(actions, np.ones(1, bool))
    assert env.games["steps"][0] == 0


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("sport:tenis", {}, "tennis"),
        ("sport:soccer", {"oponent": "random"}, "env.opponent"),
        ("sport:half_field", {"attackers": 3}, "env.attackers"),
    ],
)
def test_bad_requests_name_the_remedy(name, options, message):
    with pytest.raises(UserError, match=message):
        make_env(name, options)
