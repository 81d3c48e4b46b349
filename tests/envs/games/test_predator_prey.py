import numpy as np
import pytest

from marl.envs import make_env
from marl.envs.games.predator_prey import CATCH, GONE, LEFT, RIGHT, STAY
from tests.envs.games.play import play


def scene(predators, prey, actions, copies=1, **options):
    """Play one step on a 5 x 5 grid, with the animals on the given cells."""
    options |= {"size": 5, "predators": len(predators), "prey": len(prey)}
    env = make_env("game:predator_prey", options)
    env.reset(np.arange(copies)).snapshot[:] = predators + prey
    return env.step(np.tile(actions, (copies, 1)), np.ones(copies, bool))


def test_the_default_task_has_the_published_sizes():
    spec = make_env("game:predator_prey").spec
    assert (spec.n_agents, spec.obs_dim, spec.state_dim, spec.horizon) == (8, 75, 300, 200)


def test_a_catch_pays_ten_and_removes_the_prey_with_all_its_catchers():
    step = scene([11, 13, 7, 17], [12, 0], [CATCH, CATCH, CATCH, STAY])
    assert step.reward == 10 and step.stats["catches"] == 1 and not step.terminated
    assert step.alive[0].tolist() == [False, False, False, True]
    assert step.snapshot[0, 4] == GONE
    assert not step.obs[0, :3].any()
    assert (step.avail[0, :3] == (np.arange(6) == STAY)).all()


@pytest.mark.parametrize("penalty", [0, 2, 3.5])
def test_a_lone_attempt_costs_the_penalty(penalty):
    step = scene([11, 13], [12], [CATCH, STAY], penalty=penalty)
    assert step.reward == -penalty and step.alive.all() and step.stats["lone_attempts"] == 1


def test_neighbours_do_not_wrap_round_the_edge():
    assert scene([9, 11], [10], [CATCH, CATCH]).reward == -2


@pytest.mark.parametrize(("predators", "prey"), [([11, 13], [12, 0]), ([11, 13, 0], [12])])
def test_running_out_of_either_side_terminates_even_at_the_limit(predators, prey):
    step = scene(predators, prey, [CATCH, CATCH, STAY][: len(predators)], horizon=1)
    assert step.terminated and not step.truncated


def test_either_of_two_predators_may_win_a_contested_cell():
    cells = scene([11, 13], [0], [RIGHT, LEFT], copies=1000).snapshot[:, :2]
    assert {tuple(row) for row in cells.tolist()} == {(12, 13), (11, 12)}
    assert (cells[:, 0] == 12).mean() == pytest.approx(0.5, abs=0.05)


def test_prey_step_to_a_free_neighbour_at_random_or_stay_when_trapped():
    cells = scene([1, 5, 11], [0, 12], [STAY] * 3, copies=1500).snapshot[:, 3:]
    assert (cells[:, 0] == 0).all()
    assert np.bincount(cells[:, 1])[[7, 13, 17]] == pytest.approx([500] * 3, rel=0.12)


def test_observations_and_masks_follow_from_the_state():
    env = make_env("game:predator_prey")
    episodes = play(env, [0, 1])
    for index in zip(*np.nonzero(episodes.valid_frames[:, ::9]), strict=True):
        frame = index[0], 9 * index[1]
        grid, cells = episodes.state[frame].reshape(10, 10, 3), episodes.snapshot[frame]
        assert grid.sum() == grid.any(axis=-1).sum() == (cells != GONE).sum()
        padded = np.pad(grid, ((2, 2), (2, 2), (0, 0)))
        for agent in np.flatnonzero(episodes.alive[frame]):
            row, column = divmod(cells[agent], 10)
            window = padded[row : row + 5, column : column + 5]
            assert np.array_equal(episodes.obs[frame][agent], window.ravel())
            adjacent = window[[1, 3, 2, 2], [2, 2, 1, 3], 1].any()
            legal = [row > 0, row < 9, column > 0, column < 9, True, adjacent]
            assert episodes.avail[frame][agent].tolist() == legal
    assert env.codec.snapshot_bytes == episodes.snapshot[0, 0].nbytes
    assert np.array_equal(env.codec.decode(episodes.snapshot[1])[0], episodes.obs[1])
    catches, lone = episodes.stats["catches"], episodes.stats["lone_attempts"]
    assert np.array_equal(episodes.reward.sum(axis=1), 10 * catches - 2 * lone)
