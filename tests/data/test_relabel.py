from copy import deepcopy
from dataclasses import fields, replace

import numpy as np
import pytest

from marl.common.errors import UserError
from marl.common.spec import Goals
from marl.data.episodes import FRAME_FIELDS
from marl.data.hindsight import STRATEGIES, relabel
from marl.envs import make_env
from tests.envs.games.play import play

TASKS = [
    ("game:rendezvous", {"size": 3, "agents": 2, "horizon": 30}),
    ("game:bit_flip", {"bits": 4}),
]
HINDSIGHT = ("final", "future", "episode")


def copies_of(episodes, env, strategy, copies=1):
    return relabel(episodes, env.task, copies, strategy, np.random.default_rng(0))


def assert_same(first, second, names):
    """Compare the first episode of each, without padding."""
    steps = first.lengths[0]
    assert second.lengths[0] == steps
    for name in names:
        end = steps + (name in FRAME_FIELDS)
        assert np.array_equal(getattr(first, name)[0, :end], getattr(second, name)[0, :end]), name


def line(achieved, goal, terminated=False, ends_on_success=True):
    """One episode of an agent that visits the given columns, and its environment."""
    env = make_env("game:rendezvous", {"size": 64, "agents": 1, "horizon": len(achieved) - 1})
    env.goals.ends_on_success = ends_on_success
    episode = play(env, [0])
    assert episode.lengths[0] == len(achieved) - 1
    episode.achieved[0] = [[0, column] for column in achieved]
    episode.goal[0] = [0, goal]
    episode.terminated[0, -1], episode.truncated[0, -1] = terminated, not terminated
    return episode, env


def aim_at(env, goal):
    env.goals.sample = lambda rng: np.array(goal)


@pytest.mark.parametrize(("name", "options"), TASKS)
def test_relabelling_with_the_real_goal_reproduces_the_episode(name, options):
    env = make_env(name, options)
    episodes = play(env, range(30))
    assert episodes.won.any() and not episodes.won.all()
    for row in range(30):
        real = episodes.select(slice(row, row + 1))
        aim_at(env, real.goal[0])
        copy = copies_of(real, env, "resample")
        assert_same(copy, real, ["obs", "state", "avail", "alive", "achieved", "actions"])
        assert_same(copy, real, ["reward", "terminated", "truncated"])
        assert copy.won == real.won


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(("name", "options"), TASKS)
def test_a_copy_is_what_the_game_gives_for_the_same_actions_under_the_new_goal(
    name, options, strategy
):
    env, compared = make_env(name, options), 0
    for seed in range(12):
        copy = copies_of(play(env, [seed]), env, strategy)
        if copy is None:
            continue
        other = make_env(name, options)
        other._deal = lambda _, copy=copy: (copy.achieved[:, 0].astype(int), copy.goal.astype(int))
        real, steps = play(other, [seed]), copy.lengths[0]
        assert np.array_equal(copy.obs[0], real.obs[0, : steps + 1])
        assert np.array_equal(copy.state[0], real.state[0, : steps + 1])
        assert np.array_equal(copy.reward[0], real.reward[0, :steps])
        assert np.array_equal(copy.terminated[0], real.terminated[0, :steps])
        compared += 1
    assert compared >= 6


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_original_and_the_environment_are_untouched(strategy):
    env = make_env(*TASKS[0])
    episodes = play(env, range(5))
    before, picture = deepcopy(episodes), env.render(2)

    copies = copies_of(episodes, env, strategy, copies=3)

    assert np.array_equal(env.render(2), picture)
    for name in (entry.name for entry in fields(episodes)):
        if isinstance(array := getattr(episodes, name), np.ndarray):
            assert np.array_equal(array, getattr(before, name))
            assert not np.shares_memory(array, getattr(copies, name))


@pytest.mark.parametrize("strategy", HINDSIGHT)
def test_hindsight_copies_end_at_their_first_success(strategy):
    env = make_env("game:bit_flip")  # an odd number of flips never returns to the start
    copies = copies_of(play(env, range(10)), env, strategy, copies=4)

    assert len(copies) == 40 and copies.won.all() and not copies.truncated.any()
    met = (copies.achieved == copies.goal[:, None]).all(axis=-1)
    assert np.array_equal(met.argmax(axis=1), copies.lengths)
    assert np.array_equal(copies.terminated, copies.valid & (copies.reward == 0))
    assert (copies.terminated.sum(axis=1) == 1).all()


@pytest.mark.parametrize("strategy", ["future", "episode"])
def test_goals_are_drawn_evenly_from_the_frames_that_differ_from_the_first(strategy):
    copies = copies_of(*line([5, 6, 5, 4, 3], goal=9), strategy, copies=900)
    assert np.bincount(copies.lengths) == pytest.approx([0, 300, 0, 300, 300], rel=0.15)


def test_there_is_no_copy_when_every_goal_holds_from_the_start():
    assert copies_of(*line([5, 6, 5], goal=9), "final") is None
    episode, env = line([5, 5, 5], goal=9)
    aim_at(env, [0, 5])
    assert all(copies_of(episode, env, strategy, 4) is None for strategy in STRATEGIES)


def test_a_long_episode_survives_whole():
    env = make_env("game:rendezvous", {"size": 30, "horizon": 600})
    episode = play(env, [1])
    assert_same(copies_of(episode, env, "final"), episode, ["actions", "achieved", "avail"])
    assert episode.lengths[0] == 600


@pytest.mark.parametrize(("goal", "terminated"), [(7, False), (9, True)])
def test_only_a_termination_unrelated_to_the_goal_is_kept(goal, terminated):
    episode, env = line([5, 6, 7], goal, terminated=True)
    aim_at(env, [0, 20])
    copy = copies_of(episode, env, "resample")
    assert copy.terminated[0].tolist() == [False, terminated]
    assert copy.truncated[0].tolist() == [False, not terminated]
    assert not copy.won[0]


def test_no_copy_bootstraps_from_a_frame_that_the_agents_have_left():
    episode, env = line([5, 6, 7], goal=7, terminated=True)
    episode.alive[0, -1] = False
    aim_at(env, [0, 20])
    assert copies_of(episode, env, "resample").truncated[0].tolist() == [True]


def test_where_play_goes_on_after_success_future_cuts_and_episode_keeps_all():
    episode, env = line([5, 6, 7, 5], goal=5, terminated=True, ends_on_success=False)
    future, whole = (copies_of(episode, env, name, 30) for name in ("future", "episode"))

    assert set(future.lengths) == {1, 2, 3} and future.won.all()
    assert np.array_equal(future.terminated.any(axis=1), future.lengths == 3)
    assert np.array_equal(future.truncated.any(axis=1), future.lengths < 3)
    assert (whole.lengths == 3).all() and whole.terminated[:, -1].all()
    assert np.array_equal(whole.reward == 0, whole.goal[:, 1:] == [6, 7, 5])


def test_every_agent_gets_the_new_team_reward_and_snapshots_are_dropped():
    env = make_env(*TASKS[0])
    episodes = play(env, range(3))
    own = np.full(episodes.actions.shape, 5, np.float32)
    copies = copies_of(replace(episodes, agent_rewards=own, snapshot=episodes.state), env, "future")
    assert (copies.agent_rewards == copies.reward[..., None]).all()
    assert copies.snapshot is None


@pytest.mark.parametrize(
    ("method", "replacement", "message"),
    [
        ("reward", lambda achieved, goal: -1.0, r"Goals.reward returned shape \(\)"),
        ("success", lambda achieved, goal: achieved == goal, "Goals.success returned shape"),
        ("rewrite", lambda obs, state, goal: (obs[0], state), "Goals.rewrite returned shape"),
        ("sample", lambda rng: Goals.sample(None, rng), "needs a `sample` method"),
    ],
)
def test_faulty_goal_methods_are_named(method, replacement, message):
    env = make_env(*TASKS[0])
    episodes = play(env, range(3))
    setattr(env.goals, method, replacement)
    with pytest.raises(UserError, match=message):
        copies_of(episodes, env, "resample")
