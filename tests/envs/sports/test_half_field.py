import numpy as np
import pytest

from marl.envs import make_env
from marl.envs.sports import half_field as hf
from tests.envs.sports.play import play


def trial(ball, attacker, velocity=0j, **options):
    env = make_env("sport:half_field", options)
    env.reset(np.arange(1))
    env.games["ball"], env.games["ball_velocity"] = ball, velocity
    env.games["position"], env.games["heading"], env.games["keeper"] = attacker, 1, -3
    return env


def act(env, choice, power=1.0, degrees=0.0):
    action = np.zeros((1, env.spec.n_agents, 8))
    action[..., choice] = 1
    action[..., [hf.DASH_POWER, hf.KICK_POWER]] = power
    action[..., [hf.DASH_ANGLE, hf.TURN_ANGLE, hf.KICK_ANGLE]] = degrees / 180
    return env.step(action, np.ones(1, bool))


@pytest.mark.parametrize(
    ("power", "degrees", "speed"), [(1, 0, 1), (9, 0, 1), (0, 0, 0.5), (1, 90, 0.65j), (-1, 0, 0)]
)
def test_dashing_settles_at_the_stated_speed(power, degrees, speed):
    env = trial(-5 - 15j, -25)
    for _ in range(15):
        before = env.games["position"][0, 0]
        act(env, hf.DASH, power, degrees)
    assert env.games["position"][0, 0] - before == pytest.approx(speed, abs=1e-4)


def test_only_the_best_scored_action_is_executed():
    env = trial(-19, -20)
    act(env, hf.TURN, degrees=90)
    game = env.games[0]
    assert (game["ball"], game["position"][0], game["heading"][0]) == pytest.approx((-19, -20, 1j))


@pytest.mark.parametrize(("gap", "rolled"), [(1.4, 12.5j), (1.6, 0)])
def test_a_kick_within_reach_rolls_a_known_distance(gap, rolled):
    env = trial(-20, -20 - gap)
    act(env, hf.KICK, power=0, degrees=90)
    for _ in range(90):
        act(env, hf.TURN)
    assert env.games["ball"][0] + 20 == pytest.approx(rolled, abs=0.01)


@pytest.mark.parametrize(
    ("ball", "velocity", "keeper", "ending"),
    [
        (-1 + 4.5j, 2 + 0.8j, False, "goal"),  # between the posts on the line, wide beyond it
        (-1 + 5.5j, 2 - 0.8j, False, "out_of_bounds"),
        (-10 + 19j, 2j, False, "out_of_bounds"),
        (-4.2, 2.5, True, "caught"),  # out of reach before the step and after it
    ],
)
def test_trials_end_as_the_balls_path_says(ball, velocity, keeper, ending):
    step = act(trial(ball, -25, velocity, keeper=keeper), hf.TURN)
    assert step.terminated[0]
    endings = {"goal": step.won, **step.stats}
    assert [name for name, happened in endings.items() if happened[0]] == [ending]


def test_rewards_add_up_to_their_four_parts():
    env = trial(-10, -13)
    total = sum(act(env, hf.DASH).reward[0] for _ in range(3))
    total += act(env, hf.KICK).reward[0]
    while not env.now.terminated[0]:
        total += act(env, hf.TURN).reward[0]
    nearness = (3 - abs(env.games["position"][0, 0])) / 30
    assert total == pytest.approx(nearness + 1 + 3 * 10 / 30 + 5, abs=1e-5)


def test_attackers_share_a_goal_but_not_a_first_touch():
    step = act(trial(-2, [-3, -12], attackers=2), hf.KICK)
    assert step.agent_rewards[0] == pytest.approx(np.array([1, 0]) + 5 + (6 - 2) / 30)
    assert step.reward[0] == pytest.approx(step.agent_rewards[0].mean())


def test_the_script_scores_and_random_play_does_not():
    assert play("half_field", "heuristic").win_rate > 0.95
    assert 0.8 < play("half_field", "heuristic", keeper=True, attackers=2).win_rate < 1
    assert play("half_field", "random").win_rate < 0.02
