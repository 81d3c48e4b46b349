import numpy as np
import pytest

from marl.envs import make_env
from marl.envs.sports import soccer
from tests.envs.sports.play import play

ACTIVE = np.ones(1, bool)


def pitch(ball, velocity=0j, striker=-5 - 5j, **options):
    """A game with everyone but our striker out of the way."""
    env = make_env("sport:soccer", {"opponent": "random", **options})
    env.reset(np.arange(1))
    env.games["ball"], env.games["ball_velocity"] = ball, velocity
    env.games["position"] = [-9 - 3.5j, striker, 9 - 3.5j, 5 - 5j]
    env.games["heading"] = [1, 1, -1, -1]
    return env


def act(env, striker=soccer.TURN_LEFT, goalie=soccer.BACK):
    return env.step(np.array([[goalie, striker]]), ACTIVE)


def test_a_rolling_ball_slows_exponentially():
    env = pitch(0j, 4 + 3j)
    for _ in range(5):
        act(env)
    assert env.games["ball"][0] == pytest.approx((4 + 3j) * (1 - np.exp(-0.9)) / 0.9)


@pytest.mark.parametrize(
    ("ball", "velocity", "after"), [(5.5j, 2 + 5j, 2 - 3.5j), (9.5 + 4j, 5 + 1j, -3.5 + 1j)]
)
def test_walls_reflect_the_ball(ball, velocity, after):
    env = pitch(ball, velocity)
    assert not act(env).terminated[0]
    assert env.games["ball_velocity"][0] == pytest.approx(after * np.exp(-0.18))


@pytest.mark.parametrize(
    ("sign", "rewards", "stats"),
    [(1, (0.101, 0.999), (0, 0, 1, 0)), (-1, (-0.999, -0.101), (0, 1, 0, 1))],
)
def test_a_goal_ends_the_game_and_pays_by_role(sign, rewards, stats):
    step = act(pitch(sign * 9.5 + 2j, sign * 5))
    assert step.terminated[0]
    assert step.won[0] == (sign > 0)
    assert step.agent_rewards[0] == pytest.approx(rewards)
    assert step.reward[0] == pytest.approx(sum(rewards))
    names = ("draws", "losses", "goals_for", "goals_against")
    assert tuple(step.stats[name][0] for name in names) == stats


@pytest.mark.parametrize(
    ("ball", "action", "kicked"),
    [(1.2, soccer.FORWARD, True), (1, soccer.LEFT, False), (1j, soccer.FORWARD, False)],
)
def test_a_kick_needs_a_forward_move_and_a_ball_ahead(ball, action, kicked):
    env = pitch(ball, striker=0j)
    act(env, action)
    assert (env.games["ball_velocity"][0].real > 9) == kicked


def test_a_body_blocks_a_shot():
    env = pitch(2.0, -11.0, striker=0j)
    act(env)
    assert env.games["ball_velocity"][0] == pytest.approx(0.7 * 11 * np.exp(-0.18))


def test_three_turns_make_a_right_angle_and_moves_follow_the_heading():
    env = pitch(5j, striker=0j)
    for action in [soccer.TURN_LEFT] * 3 + [soccer.FORWARD, soccer.RIGHT]:
        act(env, action)
    assert env.games["position"][0, 1] == pytest.approx(0.6 + 0.9j)


def test_a_goalie_stays_in_its_box():
    env = pitch(5j)
    for _ in range(10):
        act(env, goalie=soccer.FORWARD)
    assert env.games["position"][0, 0].real == pytest.approx(-7)


def test_shaping_pays_the_striker_for_distance_gained():
    step = act(pitch(0j, striker=-5.0, shaping=2.0), soccer.FORWARD)
    assert step.agent_rewards[0] == pytest.approx((0.001, -0.001 + 2 * 0.9 / 20))


def test_every_game_is_won_drawn_or_lost():
    now = play("soccer", "heuristic").env.now
    assert (now.won + now.stats["draws"] + now.stats["losses"] == 1).all()
    assert now.stats["draws"].any()


def test_the_scripted_pair_beats_random_play_from_either_end():
    assert play("soccer", "random").env.now.stats["losses"].mean() >= 0.8
    assert play("soccer", "heuristic", opponent="random").win_rate >= 0.8


def test_neither_end_has_an_advantage():
    now = play("soccer", "heuristic", 2000).env.now
    assert now.won.mean() == pytest.approx(now.stats["losses"].mean(), abs=0.06)
