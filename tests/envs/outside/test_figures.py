"""Numbers and flags in infos, from the environment to the curve."""

import csv

import numpy as np
import pytest

import marl
from marl import UserError
from marl.envs import make_env
from tests.envs.outside.inputs import named
from tests.envs.outside.playing import play
from tests.envs.outside.toys import Walk


class Reports(Walk):
    def step(self, actions):
        *result, _ = super().step(actions)
        own = {agent: {"effort": action} for agent, action in actions.items()}
        team = {
            "so far": self.t,
            "depot": {"load": np.float32([2])},
            "text": "a",
            "grid": np.eye(3),
        }
        if self.t == self.length:
            team |= {"return": 9} | ({"arrival": 4} if self.episode_seed % 2 else {})
        return *result, own | team


def stats_of(env, action=None, seed=0):
    return {name: values[0] for name, values in play(env, [seed], action)[-1].stats.items()}


def test_each_name_says_how_its_figure_was_formed():
    assert stats_of(make_env(Reports), [2, 1], seed=1) == {
        **{"effort_last": 1.5, "effort_sum": 9, "effort_mean": 1.5},
        **{"so_far_last": 6, "so_far_sum": 21, "so_far_mean": 3.5},
        **{"depot_load_last": 2, "depot_load_sum": 12, "depot_load_mean": 2},
        **{"info_return": 9, "arrival": 4},
    }


def test_the_user_may_choose_one_summary_or_none():
    env = make_env(Reports, {"figures": {"so far": "min", "effort": None, "depot_load": "sum"}})
    assert stats_of(env, seed=1) == {"so_far": 1, "depot_load": 12, "info_return": 9, "arrival": 4}
    with pytest.raises(UserError, match=r"Did you mean 'env.figures.effort'"):
        make_env(Reports, {"figures": {"efort": "sum"}})


def test_a_figure_that_no_trial_showed_is_named_and_can_be_asked_for(caplog):
    class Rare(Walk):
        def go_wrong(self, obs, rewards, infos):
            infos["left_0"]["crash"] = True

    play(make_env(Rare), [100, 101])
    assert caplog.text.count("env.figures.crash") == 1
    env = make_env(Rare, {"figures": {"crash": "sum"}})
    assert play(env, [1, 100])[-1].stats["crash"].tolist() == [0, 1]


def test_the_microgrids_running_cost_is_what_its_rewards_add_up_to():
    played = marl.evaluate("random", named("microgrid.py:Microgrid"), episodes=3)
    assert played.stats["cost_eur_last"] == pytest.approx(-played.mean_return)
    assert played.stats["overload_sum"] == pytest.approx(24 * played.stats["overload_mean"])


def test_a_figure_is_averaged_over_the_episodes_that_have_it(tmp_path):
    settings = {"n_envs": 8, "eval_episodes": 8}
    marl.train(Reports, "vdn", steps=1, out=tmp_path, settings=settings, quiet=True)
    with (tmp_path / "metrics.csv").open() as file:
        row = list(csv.DictReader(file))[-1]
    assert [float(row[f"{part}_arrival"]) for part in ("eval", "train")] == [4, 4]
    assert float(row["eval_return"]) != float(row["eval_info_return"]) == 9
    assert marl.evaluate("random", Reports, episodes=8).stats["arrival"] == 4


def test_a_win_flag_that_no_trial_showed_is_named_with_the_option_that_counts_it(caplog):
    class Rare(Walk):
        def go_wrong(self, obs, rewards, infos):
            infos["left_0"] |= {"crash": True, "won": True}

    play(make_env(Rare), [100])
    assert "env.win_key=won" in caplog.text
