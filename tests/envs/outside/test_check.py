"""`marl check`."""

import json

import numpy as np
import pytest
from gymnasium.spaces import Box
from typer.testing import CliRunner

from marl import UserError
from marl.cli.main import app
from marl.envs import make_env
from marl.tools import check as checking
from marl.tools.check import check
from tests.envs.outside.toys import Shows, Walk


def test_the_report_holds_what_was_played():
    report = check(Walk, {"win_key": "scored"}, episodes=20)
    assert (report.rewards.min, report.rewards.max, report.lengths.mean) == (0, 3, 6)
    assert report.returns.mean == pytest.approx(6 * report.rewards.mean)
    assert (report.terminated, report.timed_out) == (0, 20) and 0 < report.won < 20
    assert report.deterministic and not report.warnings and "qmix" in report.algorithms
    assert report.replay_bytes > 6000 * report.replay_bytes_per_step > 6000 * 2 * 3 * 4


class RandomMap(Shows):
    def __init__(self):
        super().__init__(Box(0, 1), np.random.default_rng().random(1))


@pytest.mark.parametrize(
    ("factory", "options"),
    [
        (Walk, {"noise": "unseeded"}),
        (Walk, {"noise": "remembered", "rebuild": False}),
        (RandomMap, {}),
    ],
)
def test_a_seed_that_does_not_determine_the_episode_is_a_warning(factory, options):
    report = check(factory, options)
    assert not report.deterministic and "observations differed at step 0" in report.warnings[0]


def test_a_built_in_environment_is_held_to_the_same_rules(monkeypatch):
    env = make_env("game:two_step")
    real_step = env.step

    def broken_step(actions, active):
        step = real_step(actions, active)
        step.obs[2, 1, 0] = np.nan
        return step

    env.step = broken_step
    monkeypatch.setattr(checking, "make_env", lambda *_: env)
    with pytest.raises(UserError, match="Episode 2, step 1, agent 1: the observation"):
        check("game:two_step")


@pytest.mark.parametrize(
    "name", ["battle:3m", "game:rendezvous", "sport:tennis", "gym:Pendulum-v1"]
)
def test_the_command_prints_text_or_one_json_object(name):
    arguments = ["check", name, "--episodes", "2"]
    text = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
    assert all(word in text for word in ("observation", "reward", "length", "steps/s", "replay"))
    report = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert report["env"] == name and report["deterministic"] and report["episodes"] == 2
