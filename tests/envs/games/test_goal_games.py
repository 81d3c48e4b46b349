import numpy as np
import pytest

from marl.envs import make_env
from tests.envs.games.play import play


def play_best(env, seeds, choose):
    """Return each episode's length and return under `choose(achieved, goal)`, which must win."""
    step, active = env.reset(np.arange(seeds)), np.ones(seeds, bool)
    lengths, returns = np.zeros(seeds), np.zeros(seeds)
    while active.any():
        step = env.step(choose(step.achieved, step.goal), active)
        lengths += active
        returns += step.reward * active
        active &= ~(step.terminated | step.truncated)
    assert step.won.all() and step.terminated.all() and not step.truncated.any()
    return lengths, returns


def walk_home(achieved, goal):
    down, right = np.moveaxis((goal - achieved).reshape(len(goal), -1, 2), -1, 0)
    return np.select([down < 0, down > 0, right < 0, right > 0], [1, 2, 3, 4], 0)


def test_the_shortest_rendezvous_takes_3_75_steps_on_average():
    lengths, returns = play_best(make_env("game:rendezvous", {"sparse": True}), 20_000, walk_home)
    assert lengths.mean() == pytest.approx(3.75, abs=0.03)
    assert np.array_equal(returns, 1 - lengths)


def test_starts_and_goals_are_distinct_cells_spread_evenly():
    step = make_env("game:rendezvous").reset(np.arange(8000))
    cells = np.hstack([step.achieved, step.goal]).reshape(-1, 6, 2) @ [4, 1]
    assert (np.diff(np.sort(cells, axis=1)) > 0).all()
    for slot in cells.T:
        assert np.bincount(slot.astype(int)) == pytest.approx(np.full(16, 500), rel=0.2)


@pytest.mark.parametrize(
    ("sparse", "rewards"), [(False, [-1, -1, -0.5, 0]), (True, [-1, -1, -1, 0])]
)
def test_rendezvous_pays_by_the_number_of_agents_home(sparse, rewards):
    goal = np.array([0, 1, 1, 2, 2, 3])
    achieved = np.array([[3, 1, 1, 3, 3, 2], [0, 1, 3, 2, 2, 0], [0, 1, 3, 3, 2, 3], goal])
    goals = make_env("game:rendezvous", {"sparse": sparse}).goals
    assert goals.reward(achieved, goal).tolist() == rewards


def test_only_moves_that_stay_on_the_floor_are_available():
    episodes = play(make_env("game:rendezvous", {"size": 3, "agents": 2}), range(4))
    rows, columns = episodes.achieved[..., 0::2], episodes.achieved[..., 1::2]
    expected = np.stack([rows >= 0, rows > 0, rows < 2, columns > 0, columns < 2], axis=-1)
    assert np.array_equal(episodes.avail, expected)


@pytest.mark.parametrize("bits", [1, 4, 15, 60])
def test_flipping_the_wrong_bits_wins_even_at_the_step_limit(bits):
    env = make_env("game:bit_flip", {"bits": bits})
    first = env.reset(np.arange(500))
    distance = (first.achieved != first.goal).sum(axis=1)

    lengths, returns = play_best(env, 500, lambda now, goal: (now != goal).argmax(axis=1)[:, None])

    assert np.array_equal(lengths, distance) and np.array_equal(returns, 1 - distance)
    assert distance.mean() == pytest.approx(bits / 2 / (1 - 2.0**-bits), rel=0.06)


def test_random_flips_of_eight_bits_succeed_2_7_percent_of_the_time():
    episodes = play(make_env("game:bit_flip", {"bits": 8}), range(8000))
    assert episodes.won.mean() == pytest.approx(0.027, abs=0.005)
    assert episodes.truncated[~episodes.won, 7].all()
