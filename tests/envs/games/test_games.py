"""What every game promises, and the games that can be written down as tables."""

import numpy as np
import pytest

from marl.common.errors import UserError
from marl.envs import make_env, task_names
from tests.envs.games.play import play

GAMES = [f"game:{name}" for name in task_names("game")]


def start(name, seeds=1, **options):
    env = make_env(f"game:{name}", options)
    env.reset(np.arange(seeds))
    return env


def act(env, *actions):
    return env.step(np.array([actions]), np.ones(1, bool))


@pytest.mark.parametrize("name", GAMES)
def test_an_episode_depends_only_on_its_seed_and_actions(name):
    env = make_env(name)
    together = play(env, [5, 2**31 - 1, 0, 9])
    alone = play(make_env(name, env.options), [2**31 - 1])

    steps = alone.lengths[0]
    assert together.lengths[1] == steps <= env.spec.horizon
    for field in ("obs", "state", "avail", "alive"):
        assert np.array_equal(getattr(together, field)[1, : steps + 1], getattr(alone, field)[0])
    assert np.array_equal(together.reward[1, :steps], alone.reward[0])


@pytest.mark.parametrize("name", GAMES)
def test_frames_match_the_spec_and_episodes_end_in_one_way(name):
    env = make_env(name)
    spec, episodes = env.spec, play(env, range(6))

    assert episodes.obs.shape[2:] == (spec.n_agents, spec.obs_dim)
    assert episodes.state.shape[2:] == (spec.state_dim,)
    assert episodes.avail.shape[2:] == (spec.n_agents, spec.n_actions)
    assert episodes.obs.dtype == episodes.state.dtype == episodes.reward.dtype == np.float32
    assert episodes.avail.any(axis=-1).all()
    assert (episodes.terminated.sum(axis=1) + episodes.truncated.sum(axis=1) == 1).all()
    assert (episodes.won is not None) == spec.has_wins
    if spec.state_is_obs:
        assert np.array_equal(episodes.state, episodes.obs.reshape(episodes.state.shape))


@pytest.mark.parametrize("name", GAMES)
def test_inactive_copies_stand_still_and_drawing_follows_the_game(name):
    env = make_env(name)
    first = env.reset(np.array([3, 3]))
    state, picture = first.state.copy(), env.render(0)

    last_legal = (first.avail * np.arange(env.spec.n_actions)).argmax(axis=-1)
    step = env.step(last_legal, np.array([False, True]))

    assert np.array_equal(step.state[0], state[0])
    assert np.array_equal(env.render(0), picture)
    assert picture.dtype == np.uint8 and picture.shape[2] == 3
    assert env.render(1).shape == picture.shape
    assert not np.array_equal(env.render(1), picture)


@pytest.mark.parametrize(("first", "payoff"), [(0, [[7, 7], [7, 7]]), (1, [[0, 1], [1, 8]])])
def test_two_step_pays_as_published(first, payoff):
    for ignored, row, column in np.ndindex(2, 2, 2):
        env = start("two_step")
        middle = act(env, first, ignored)
        assert middle.reward == 0 and not middle.terminated
        assert (middle.obs[0] == np.eye(3)[1 + first]).all()
        last = act(env, row, column)
        assert last.reward == payoff[row][column] and last.terminated


def test_two_step_knows_its_optimal_values_and_how_to_reach_each_state():
    env = make_env("game:two_step")
    assert np.allclose(env.optimal_values(0.99)[0], [[6.93, 6.93], [7.92, 7.92]])
    assert [path.tolist() for path in env.paths()] == [[], [[0, 0]], [[1, 0]]]


@pytest.mark.parametrize(
    ("name", "payoff"),
    [
        ("qtran", [[8, -12, -12], [-12, 0, 0], [-12, 0, 0]]),
        ("qplex", [[8, -12, -12], [-12, 6, 0], [-12, 0, 6]]),
    ],
)
def test_the_published_matrices(name, payoff):
    step = start(name, seeds=9).step(np.array(list(np.ndindex(3, 3))), np.ones(9, bool))
    assert step.reward.reshape(3, 3).tolist() == payoff
    assert step.terminated.all()


def test_a_payoff_has_one_level_per_agent_and_masks_what_an_agent_lacks():
    payoff = np.arange(24).reshape(2, 4, 3)
    env = make_env("game:matrix", {"payoff": payoff.tolist()})
    assert env.reset(np.arange(1)).avail[0].sum(axis=-1).tolist() == [2, 4, 3]
    assert act(env, 1, 3, 0).reward == payoff[1, 3, 0]


def test_the_chain_pays_nothing_for_its_whole_length():
    episodes = play(make_env("game:chain", {"length": 4, "actions": 3}), range(5))
    assert (episodes.lengths == 4).all() and episodes.terminated[:, -1].all()
    assert not episodes.reward.any()
    assert np.array_equal(episodes.state[0, :4], np.eye(4))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("two_steps", {}, "Did you mean 'game:two_step'"),
        ("qtran", {"payoff": [[1]]}, "game:matrix"),
        ("matrix", {"payoff": [[1, 2], [3]]}, "equally long"),
        ("matrix", {"payoff": [[1, 2], 3]}, "equally long"),
        ("matrix", {"payoff": []}, "not empty"),
        ("matrix", {"payoff": 3}, "env.payoff"),
        ("matrix", {"payoff": [[1, "a"]]}, "'a' is not a number"),
        ("matrix", {"payoff": [[1, True]]}, "True is not a number"),
        ("matrix", {"payoff": [[float("nan")]]}, "nan is not a number"),
        ("matrix", {"payoff": [[10**400]]}, "not a number within"),
        ("matrix", {"payoff": np.zeros((1,) * 9).tolist()}, "limits are 8 agents"),
        ("matrix", {"payoff": [[[0] * 64] * 64] * 64}, "4,096 payoffs"),
        ("rendezvous", {"size": 2}, "Raise env.size"),
        ("rendezvous", {"agent": 2}, "Did you mean 'env.agents'"),
        ("predator_prey", {"size": 3}, "do not fit"),
        ("predator_prey", {"penalty": -2}, "env.penalty"),
        ("bit_flip", {"bits": 0}, "env.bits"),
    ],
)
def test_bad_requests_are_explained(name, options, message):
    with pytest.raises(UserError, match=message):
        make_env(f"game:{name}", options)
