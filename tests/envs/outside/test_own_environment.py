"""Users' own objects: their kinds, spaces, limits, goals and mistakes."""

import random

import numpy as np
import pytest
from gymnasium import spaces

from marl import RunError, UserError
from marl.common.spec import ActionSpec
from marl.envs import make_env
from tests.envs.outside.playing import assert_same, play
from tests.envs.outside.toys import Corridor, Shows, Skirmish, Visitors, Walk, WalkWithGoals


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("nan", "observation holds NaN at index 2"),
        ("infinite_reward", "reward holds infinity"),
        ("text_reward", "reward is '1'"),
        ("misnamed_reward", "no reward among .*'right'"),
        ("shape", r"shape \(4,\), where \(3,\)"),
        ("broadcastable", r"shape \(1,\), where \(3,\)"),
        ("missing", "no observation"),
        ("empty_mask", "mask is empty"),
        ("short_mask", r"mask has shape \(2,\)"),
    ],
)
def test_a_fault_is_named_with_its_agent_step_and_seed_before_or_during_training(fault, message):
    with pytest.raises(UserError, match=f"'right_1', step 3 .*{message}"):
        make_env(Walk, {"fault": fault, "from_seed": 0})
    env = make_env(Walk, {"fault": fault})
    with pytest.raises(UserError, match=f"'right_1', step 3 .* seed 100: .*{message}"):
        play(env, [1, 100, 2])


def test_an_exception_comes_with_the_users_traceback_alone():
    with pytest.raises(RunError, match=r"(?s)step 3.*toys.py.*go_wrong.*lost my keys") as caught:
        play(make_env(Walk, {"fault": "raise"}), [100])
    assert "copies.py" not in str(caught.value)


def test_an_empty_mask_is_harmless_once_the_episode_is_over():
    last = play(make_env(Walk, {"fault": "empty_mask", "at": 6}), [100])[-1]
    assert last.avail.all()


class NoInfo(Shows):
    def step(self, action):
        return 0, 0.0, False


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        (lambda: None, "returned None, which is not an environment"),
        (lambda: Walk, "not an environment"),
        (lambda size: Walk(), "'size'.*--set env.NAME=VALUE"),
        (lambda: 1 / 0, r"ZeroDivisionError.*test_own_environment.py, line \d+"),
        (NoInfo, "must return .*terminated, truncated.*returned 3 values"),
        (lambda: Shows(spaces.Text(5)), "no fixed size"),
        (lambda: Shows(value=2), "outside its discrete space"),
        (lambda: Shows(actions=spaces.Box(-np.inf, np.inf)), "finite bounds"),
        (lambda: Shows(actions=spaces.Dict(a=spaces.Text(2))), "not supported"),
        (lambda: Walk(length=10**9), "no time limit.*env.time_limit"),
    ],
)
def test_an_unusable_environment_is_refused_at_once(factory, message):
    with pytest.raises(UserError, match=message):
        make_env(factory)


def test_a_factory_may_not_hand_out_one_object_twice():
    only = Walk()
    with pytest.raises(UserError, match="new environment on every call"):
        make_env(lambda: only).reset(np.arange(2))


def test_an_undeclared_limit_is_observed_and_never_cuts_an_episode_silently():
    class Longer(Walk):
        def reset(self, seed=None, options=None):
            self.length = 6 if seed < 100 else 9
            return super().reset(seed)

    env = make_env(Longer)
    assert env.spec.horizon == 6
    with pytest.raises(UserError, match=r"step 6.*env.time_limit"):
        play(env, [100])
    assert len(play(make_env(Longer, {"time_limit": 20}), [100])) == 10


@pytest.mark.parametrize(("length", "horizon"), [(5, 5), (6, 6), (100, 5)])
def test_a_declared_limit_is_kept_unless_the_environment_ends_one_step_later(length, horizon):
    class Declares(Walk):
        max_steps = 5

    assert make_env(Declares, {"length": length}).spec.horizon == horizon


def test_an_ending_at_the_limit_counts_as_reported_unless_the_user_says_otherwise():
    class Ends(Shows):
        def step(self, action):
            return 0, 0.0, True, False, {}

    assert play(make_env(Ends, {"time_limit": 1}), [0])[1].terminated[0]
    env = make_env(Ends, {"time_limit": 1, "limit_is_timeout": True})
    last = play(env, [0])[1]
    assert last.truncated[0] and not last.terminated[0]


def test_an_agent_joins_and_leaves_and_its_last_reward_counts():
    steps = play(make_env(Visitors), [0], action=[1, 2])
    assert [step.alive[0, 1] for step in steps] == [0, 0, 1, 1, 0, 0, 0]
    assert [step.reward[0] for step in steps] == [0, 5.5, 5.5, 11.5, 11.5, 5.5, 5.5]
    assert steps[2].obs[0].tolist() == [[0, 1, 0, 0, 1]] * 2  # the mask is no part of it
    assert steps[4].avail[0].tolist() == [[0, 1, 1], [1, 0, 0]] and not steps[4].obs[0, 1].any()
    assert steps[6].truncated[0] and steps[6].alive[0, 0]


def test_the_win_key_is_a_recorded_choice_and_a_misspelt_one_is_refused():
    assert make_env(Walk).options["win_key"] is None and not make_env(Walk).spec.has_wins
    env = make_env(Walk, {"win_key": "scored"})
    assert play(env, [0], action=2)[-1].won[0] and not play(env, [0], action=1)[-1].won[0]
    with pytest.raises(UserError, match="Did you mean 'scored'"):
        make_env(Walk, {"win_key": "score"})
    assert any("Warning" in note for note in make_env(Walk, {"win_key": "victory"}).notes)


def test_a_keyword_that_shares_an_options_name_goes_through_kwargs():
    env = make_env(lambda team: Walk(length=team), {"kwargs": {"team": 2}})
    assert env.spec.horizon == 2 and env.options["kwargs"] == {"team": 2}


def test_a_smac_style_object_is_detected_and_its_time_out_told_from_its_win():
    env = make_env("py:tests.envs.outside.toys:Skirmish")
    steps = play(env, [0], action=[1, 1])
    assert [step.alive[0, 1] for step in steps] == [1, 1, 0, 0, 0]
    assert steps[4].truncated[0] and not steps[4].won[0] and steps[4].state.tolist() == [[4, 5, 6]]
    win = play(make_env(Skirmish, {"team_reward": "sum"}), [0], action=[2, 1])[1]
    assert win.terminated[0] and win.won[0] and win.reward[0] == 3  # already the team's


@pytest.mark.parametrize(
    ("space", "spec", "action", "received"),
    [
        (spaces.MultiDiscrete([2, 3], start=[5, 0]), ActionSpec((2, 3)), [1, 2], [6, 2]),
        (spaces.MultiDiscrete([4]), ActionSpec((4,)), 3, [3]),
        (spaces.MultiBinary(2), ActionSpec((2, 2)), [0, 1], [0, 1]),
        (spaces.Tuple([spaces.Discrete(2)] * 2), ActionSpec((2, 2)), [1, 0], [1, 0]),
        (spaces.Box(2, 6, (2, 1)), ActionSpec(n_continuous=2), [-1, 0.5], [[2], [5]]),
    ],
)
def test_actions_arrive_as_members_of_the_declared_space(space, spec, action, received):
    env = make_env(lambda: Shows(actions=space))
    play(env, [0], action)
    assert env.spec.actions == spec and np.array_equal(Shows.last_action, received)


def test_an_image_with_channels_first_is_rearranged_and_shrunk():
    picture = np.zeros((3, 16, 32), np.uint8)
    picture[1, :2, 2:4] = [[100, 100], [200, 200]]
    space = spaces.Box(0, 255, picture.shape, np.uint8)
    env = make_env(lambda: Shows(space, picture), {"image_size": 16})
    step = env.reset(np.array([0]))
    image = step.obs[0, 0].reshape(env.spec.image)
    assert image.shape == (8, 16, 3) and image[0, 1, 1] == image.sum() == 150
    assert step.state.shape == (1, 4 * 8 * 3) and step.state.sum() == pytest.approx(150 / 4 / 255)


@pytest.mark.parametrize("noise", ["global", "torch"])
def test_global_generators_follow_the_episode_alone_and_are_given_back(noise):
    import torch

    env = make_env(Walk, {"noise": noise})
    states = random.getstate(), np.random.get_state()[1].copy(), torch.get_rng_state()
    alone, in_company = play(env, [5]), play(env, [4, 5])
    draws = [step.obs[0, 0, 2] for step in alone]
    assert draws == [step.obs[1, 0, 2] for step in in_company] and len(set(draws)) == 7
    assert random.getstate() == states[0] and (np.random.get_state()[1] == states[1]).all()
    assert torch.equal(torch.get_rng_state(), states[2])
    assert any("global random" in note for note in env.notes)
    assert not any("global random" in note for note in make_env(Walk).notes)


@pytest.mark.parametrize("ends", [True, False])
def test_goal_style_observations_give_goals_that_agree_with_the_environment(ends):
    env = make_env(Corridor, {"ends": ends})
    steps = play(env, [3], action=1)
    achieved, goal = np.array([step.achieved[0] for step in steps]), steps[0].goal[0]
    assert achieved[:, 0].tolist()[:2] == [0, 1] and env.goals.ends_on_success == ends
    assert env.goals.reward(achieved[1:], goal).tolist() == [step.reward[0] for step in steps[1:]]
    assert (env.goals.success(achieved, goal) == (achieved[:, 0] == goal)).all()

    obs, state = env.goals.rewrite(steps[1].obs, steps[1].state, np.float32([9]))
    assert obs.tolist() == [[[3, 1, 9]]] and state.tolist() == [[3, 1, 9]]
    assert steps[1].obs[0, 0, 2] == goal and env.options["win_key"] == "is_success"


def test_goals_are_withheld_if_compute_reward_is_not_the_reward():
    env = make_env(Corridor, {"bonus": 0.5})
    assert env.goals is None and any("No hindsight" in note for note in env.notes)


def test_an_object_may_bring_its_own_goals():
    env = make_env(WalkWithGoals)
    steps = play(env, [0])
    assert env.goals is WalkWithGoals.goals and env.spec.goal_dim == 1
    assert [(step.achieved.item(), step.goal.item()) for step in steps] == [
        (t, 4) for t in range(7)
    ]


def test_rendering_changes_no_episode():
    env = make_env(Walk)
    plain = play(env, [1])
    with pytest.raises(UserError, match="rgb_array"):
        env.render(0)
    env.prepare_rendering()
    assert_same(play(env, [1]), plain)
    assert (env.render(0) == 6).all()


class Game(Skirmish):
    """With the counters of SMAC itself. Action 2 of agent 1 crashes it."""

    timeouts = force_restarts = episodes = launches = 0

    def reset(self):
        super().reset()
        self.launches += not self.episodes

    def step(self, actions):
        if actions[1] == 2 and self.episodes > 20:
            self.force_restarts += 1
            return 0, True, {}
        _, ended, info = super().step(actions)
        self.episodes += ended
        self.timeouts += ended and not info["battle_won"]
        return 3.0 / self.launches, ended, info


class FiveValues:
    """As EPyMARL wraps SMAC: it never truncates."""

    def __init__(self):
        self.env = Game()

    def __getattr__(self, name):
        return getattr(self.env, name)

    def step(self, actions):
        reward, ended, info = self.env.step(actions)
        return self.get_obs(), reward, ended, False, info


@pytest.mark.parametrize("factory", [Game, FiveValues])
def test_smac_behind_a_factory_keeps_its_rewards_and_no_time_out_or_crash_is_a_defeat(factory):
    env = make_env(factory)
    for seed in range(21):
        last = play(env, [seed], action=[1, 1])[-1]
        assert last.reward[0] == 3 and last.truncated[0] and not last.terminated[0]
    with pytest.raises(UserError, match=r"step 1 .*crashed"):
        play(env, [0], action=[1, 2])


def test_goals_are_withheld_if_any_trial_step_pays_something_else():
    class FirstStepCosts(Corridor):
        def step(self, action):
            obs, reward, *rest = super().step(action)
            self.steps = getattr(self, "steps", 0) + 1
            return obs, reward - (self.steps == 1), *rest

    assert make_env(FirstStepCosts).goals is None


def test_a_teams_goals_are_summed_as_its_rewards_are():
    class Pair:
        max_steps, compute_reward = 8, Corridor().compute_reward

        def __init__(self):
            self.walkers = [Corridor(ends=False), Corridor(ends=False)]
            self.observation_space = [walker.observation_space for walker in self.walkers]
            self.action_space = [walker.action_space for walker in self.walkers]

        def reset(self, seed=None):
            return [walker.reset(seed)[0] for walker in self.walkers], {}

        def step(self, actions):
            obs, rewards, *_ = zip(*map(Corridor.step, self.walkers, actions), strict=True)
            return obs, rewards, False, False, {}

    env = make_env(Pair, {"team_reward": "sum"})
    step = play(env, [0], action=0)[1]
    assert env.goals.reward(step.achieved, step.goal[0]).tolist() == step.reward.tolist() == [-2]
