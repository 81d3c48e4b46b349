"""Multi-agent MuJoCo through the real Gymnasium-Robotics."""

import sys

import gymnasium
import numpy as np
import pytest

import marl
from marl.envs import make_env
from marl.runs.planning import plan_run
from tests.envs.outside.playing import assert_same, play

pytest.importorskip("gymnasium_robotics")


def test_two_agents_move_gymnasiums_own_reacher_and_earn_its_reward_once():
    env, raw = make_env("mamujoco:Reacher-2x1"), gymnasium.make("Reacher-v5")
    steps = play(env, [5], action=[[0.25], [-0.5]])
    np.testing.assert_allclose(steps[0].state[0], raw.reset(seed=5)[0], atol=1e-6)
    for step in steps[1:]:
        state, reward, *_ = raw.step(np.array([0.25, -0.5]))
        np.testing.assert_allclose([*step.state[0], step.reward[0]], [*state, reward], atol=1e-5)
    assert len(steps) == 51 and step.truncated[0] and not step.terminated[0]
    assert env.options["agent_obsk"] == 1 and "mujoco" in env.versions
    assert_same(play(env, [5], action=[[0.25], [-0.5]]), steps)


def test_a_robot_that_falls_early_keeps_its_limit_and_leaves_no_log(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    hopper = make_env("mamujoco:Hopper-3x1")
    assert hopper.spec.horizon == 1000 and play(hopper, [0])[-1].terminated[0]
    cheetah = make_env("mamujoco:HalfCheetah-2x3", {"max_episode_steps": 20, "agent_obsk": 0})
    assert (cheetah.spec.horizon, cheetah.spec.n_actions, cheetah.spec.state_dim) == (20, 3, 17)
    assert not list(tmp_path.iterdir()) and not capfd.readouterr().err


def test_the_default_preset_suits_a_robot_and_the_authors_stays_theirs(tmp_path):
    asked = {"env": "mamujoco:Reacher-2x1", "alg": "happo"}
    usual, paper = (plan_run(asked | {"preset": name}, root=tmp_path) for name in (None, "paper"))
    assert (usual.run.eval_every, usual.config.entropy_weight, usual.changed) == (20_000, 0, {})
    assert paper.run.eval_every != 20_000 and paper.config.entropy_weight == 0.01


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("HalfCheetah-v5-2x3", {}, "Did you mean 'HalfCheetah-2x3'"),
        ("Reacher", {}, "Did you mean 'Reacher-2x1'"),
        ("Reacher-2x1", {"agent_obsk": -1}, "how many joints away"),
        ("Reacher-2x1", {"team_reward": "sum"}, "count it several times"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(name, options, message):
    with pytest.raises(marl.UserError, match=message):
        make_env(f"mamujoco:{name}", options)


def test_a_missing_package_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium_robotics", None)
    with pytest.raises(marl.UserError, match=r"\[mamujoco\]"):
        make_env("mamujoco:Reacher-2x1")
