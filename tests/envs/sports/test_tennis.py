import itertools

import numpy as np
import pytest

from marl.envs import make_env
from marl.envs.sports import tennis
from tests.envs.sports.play import play

STILL, ACTIVE = np.zeros((1, 2, 2)), np.ones(1, bool)


def court(ball, velocity, hitter=tennis.NOBODY):
    env = make_env("sport:tennis")
    env.reset(np.arange(1))
    env.games["ball"], env.games["ball_velocity"], env.games["hitter"] = ball, velocity, hitter
    env.games["racket"] = tennis.RACKET_HOME
    return env


def finish(env):
    total = np.zeros(2)
    while not env.now.terminated[0]:
        total += env.step(STILL, ACTIVE).agent_rewards[0]
    return total


def test_a_free_ball_follows_the_parabola():
    env = court(-1 + 3j, 2 + 4j, hitter=0)
    for _ in range(7):
        env.step(STILL, ACTIVE)
    assert env.games["ball"][0] == pytest.approx(complex(-1 + 1.4, 3 + 2.8 - 9.81 * 0.49 / 2))


@pytest.mark.parametrize(
    ("ball", "velocity", "hitter", "rewards"),
    [
        (-1 + 3j, 3 + 0j, 0, (0.1, -0.01)),  # over, and dropped by the other
        (1 + 3j, -3 + 0j, 1, (-0.01, 0.1)),
        (-1 + 3j, 12 + 2j, 0, (0.09, 0)),  # over, but out
        (-1 + 1j, 5 + 0j, 0, (-0.01, 0)),  # into the net
        (-3.5 + 3j, 0j, 0, (-0.01, 0)),  # no second touch
        (0.1 + 3j, 1 + 0j, tennis.NOBODY, (0, -0.01)),  # a dropped serve
    ],
)
def test_rewards_go_to_the_right_agent(ball, velocity, hitter, rewards):
    assert finish(court(ball, velocity, hitter)) == pytest.approx(rewards)


def test_a_rebound_keeps_the_stated_shares_of_relative_speed():
    face = tennis.FACE
    assert tennis.rebound(-5 * face, 0j) == pytest.approx(4 * face)
    assert tennis.rebound(-5 * face, 2 * face) == pytest.approx((2 + 0.8 * 7) * face)
    assert tennis.rebound(5j * face, 0j) == pytest.approx(1.5j * face)


@pytest.mark.parametrize(("along", "hit"), [(0.0, True), (0.5, True), (0.6, False)])
def test_even_a_very_fast_ball_is_hit_only_on_the_strings(along, hit):
    env = court(tennis.RACKET_HOME + (2 + along * 1j) * tennis.FACE, -60 * tennis.FACE)
    env.step(STILL, ACTIVE)
    assert (env.games["hitter"][0] == 0) == hit


def test_both_agents_see_a_mirrored_rally_alike():
    left, right = court(-1 + 2j, -4 + 1j), court(1 + 2j, 4 + 1j)
    actions = np.array([[[0.1, 0.5], [-0.3, 0.2]]])
    for _ in range(8):
        first, second = left.step(actions, ACTIVE), right.step(actions[:, ::-1], ACTIVE)
    assert left.games["hitter"][0] == 0
    np.testing.assert_allclose(first.obs, second.obs[:, ::-1], atol=1e-6)


def test_an_observation_is_the_last_three_frames():
    obs = play("tennis", "random", 3).obs
    assert obs.shape[2:] == (2, 24)
    np.testing.assert_array_equal(obs[1:5, ..., :16], obs[:4, ..., 8:])


def test_still_constant_and_random_play_score_under_a_tenth():
    grid = itertools.product((-1, -0.2, 0, 0.1, 0.15, 0.2, 0.5, 1), (-1, 0, 0.4, 0.6, 1))
    for policy in ("random", *map(np.array, grid)):
        assert play("tennis", policy, 400).best_agent < 0.1, policy


def test_the_script_keeps_the_ball_up():
    assert play("tennis", "heuristic", 50).best_agent > 1.5
