"""The StarCraft II adapters, against the stand-in."""

import json
import shutil

import numpy as np
import pytest

import marl
from marl import RunError, UserError
from marl.envs import make_env
from marl.envs.starcraft import installation
from tests.envs.outside.playing import descendants, is_running, play, wait_until
from tests.envs.starcraft.stand_in import LOSE, WIN

V2 = "smacv2:terran_5_vs_5"
BINARY = "Versions/Base75689/SC2_x64"
ONE = {"workers": 1}


def write_package(folder, name, source):
    (folder / name).mkdir(exist_ok=True)
    (folder / name / "__init__.py").touch()
    (folder / name / "env.py").write_text(source)


def launched(folder):
    log = folder / "launches"
    return [int(pid) for pid in log.read_text().split()] if log.exists() else []


@pytest.fixture
def game(tmp_path, monkeypatch):
    """A folder that holds the packages, the game and the maps. No process may outlive a test."""
    for name in ("smac", "smacv2"):
        write_package(tmp_path, name, "from tests.envs.starcraft.stand_in import *")
    maps = [f"Maps/SMAC_Maps/{name}.SC2Map" for name in ("3m", "MMM2", "32x32_flat")]
    for file in (tmp_path / name for name in [BINARY, *maps]):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(0o755)
    (tmp_path / BINARY).write_text("#!/bin/sh\nexec sleep 600\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("SC2PATH", str(tmp_path))
    before = descendants()
    yield tmp_path
    assert descendants() <= before
    wait_until(lambda: not any(map(is_running, launched(tmp_path))))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("smac:3n", {}, "Did you mean '3m'"),
        ("smac:protoss_5_vs_5", {}, "Say smacv2:protoss_5_vs_5"),
        ("smacv2:3m", {}, "Say smac:3m"),
        ("smac:3m", {"seed": 1}, "use --seed"),
        ("smac:3m", {"continuing_episode": True}, "set bootstrap_timeouts"),
        ("smac:3m", {"workers": 0}, "at least one"),
        ("smac:3m", {"game_version": 4.1}, "4.10.0"),
        ("smac:3m", {"dificulty": 3}, "Did you mean 'env.difficulty'"),
        (V2, {"sight_range": -1}, "env.sight_range"),
    ],
)
def test_a_mistaken_request_is_named(game, name, options, message):
    with pytest.raises(UserError, match=message):
        make_env(name, options)


def test_everything_that_is_missing_is_listed_with_its_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr(installation, "find_spec", lambda name: None)
    monkeypatch.setenv("SC2PATH", str(tmp_path))
    remedies = r'(?s)pip install "\.\[smac\]".*PyPI.*SC2PATH.*3m.SC2Map.*battle:3m'
    with pytest.raises(UserError, match=remedies):
        make_env("smac:3m")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda game: (game / "smac/env.py").unlink(), "SMAC3.*pip uninstall smac"),
        (lambda game: write_package(game, "smac", "raise TypeError('Descriptors')"), "protobuf<3"),
        (lambda game: shutil.rmtree(game / "Versions"), "StarCraft II is not in.*SC2PATH"),
        (lambda game: shutil.rmtree(game / "Maps"), "3m.SC2Map is missing"),
        (lambda game: (game / BINARY).chmod(0o644), r"cannot be executed.*chmod \+x"),
        (lambda game: (game / BINARY).write_text("ELF"), "cannot be executed.*Exec format"),
    ],
)
def test_a_broken_set_up_is_diagnosed(game, damage, message):
    damage(game)
    with pytest.raises(UserError, match=message) as caught:
        make_env("smac:3m")
    assert str(caught.value).count("\n  - ") == 1


def test_on_macos_the_game_is_where_it_last_ran(tmp_path, monkeypatch):
    monkeypatch.setattr(installation.sys, "platform", "darwin")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("SC2PATH", raising=False)
    assert str(installation.game_folder()) == "/Applications/StarCraft II"
    note = tmp_path / "Library/Application Support/Blizzard/StarCraft II/ExecuteInfo.txt"
    note.parent.mkdir(parents=True)
    note.write_text("executable = /Volumes/My SC2/Versions/Base1/SC2.app/Contents/MacOS/SC2\r\n\0")
    assert str(installation.game_folder()) == "/Volumes/My SC2"


@pytest.mark.parametrize("name", ["smac:MMM2", "smacv2:protoss_10_vs_11"])
def test_the_spec_is_the_simulators(game, name):
    env = make_env(name)
    assert env.spec == make_env("battle:" + name.partition(":")[2]).spec
    assert env.versions["starcraft2"] == "4.10.0.75689" and env.default_preset == "sample_efficient"
    make_env(name)
    assert len(launched(game)) == 1


def test_an_option_that_changes_the_layout_is_measured_rather_than_believed(game):
    spec = make_env("smac:3m", {"obs_timestep_number": True, "difficulty": 3}).spec
    assert spec.obs_dim == 31 and spec.targets is None


def test_wins_defeats_and_time_outs_are_told_apart_and_replays_are_saved(game):
    with make_env("smac:3m", {"workers": 3, "save_replays": True}) as env:
        env.keep_files_in(game / "run")
        steps = play(env, [0, 1, 2], action=[[WIN, 1, 1], [LOSE, 1, 1], [1, 1, 1]])
    last = steps[-1]
    assert len(steps) == 61 and last.truncated.tolist() == [0, 0, 1]
    assert last.terminated.tolist() == [1, 1, 0] and last.won.tolist() == [1, 0, 0]
    assert last.alive[2].tolist() == [1, 1, 0] and last.stats["dead_enemies"].tolist() == [3, 0, 0]
    assert len(list(game.glob("run/replays/3m-*.SC2Replay"))) == 3


def test_resetting_twice_leaves_one_game_and_the_right_reward(game):
    with make_env("smac:3m", ONE) as env:
        env.use_heuristic()
        env.reset(np.array([0]))
        assert play(env, [0], action=1)[1].reward[0] == 20
        launches = len(launched(game))
        play(env, [1], action=1)
        assert len(launched(game)) == launches and sum(map(is_running, launched(game))) == 1


@pytest.mark.parametrize("mishap", ["crash", "hang", "die"])
def test_a_lost_game_fails_its_episode_and_is_replaced(game, mishap):
    with make_env("smac:3m", ONE | {"worker_timeout": 2 if mishap == "hang" else 60}) as env:
        (game / "script").write_text(mishap)
        last = play(env, [0], action=1)[-1]
        assert last.failed[0] and not (last.terminated[0] or last.truncated[0] or last.won[0])
        last = play(env, [0], action=[WIN, 1, 1])[-1]
        assert last.won[0] and last.reward[0] == 20 and not last.failed[0]
        wait_until(lambda: sum(map(is_running, launched(game))) == 1)


def test_only_failures_in_a_row_end_the_run(game):
    with make_env("smac:3m", ONE | {"max_failures": 2}) as env:
        (game / "script").write_text("crash_in_reset")
        assert play(env, [0], action=[WIN, 1, 1])[-1].won[0]
        (game / "script").write_text("crash crash_in_reset")
        assert play(env, [0], action=1)[-1].failed[0]
        with pytest.raises(RunError, match="failed 2 times in a row"):
            env.reset(np.array([0]))


def test_an_error_in_python_is_no_crash(game):
    with pytest.raises(RunError, match="cannot perform action 8"):
        play(make_env("smac:3m", ONE), [0], action=8)


def test_a_seed_fixes_v2_teams_and_every_win_pays_20(game):
    with make_env(V2, {"workers": 2}) as env:
        first = play(env, [1, 2], action=WIN)
        second = play(env, [2, 1], action=WIN)
    np.testing.assert_array_equal(first[0].obs, second[0].obs[::-1])
    assert (first[0].obs[0, 0, :3] != first[0].obs[1, 0, :3]).all()
    assert first[1].reward.tolist() == second[1].reward.tolist() == [20, 20]
    assert first[1].obs[..., 4].all() and env.options["row_wipe"] is False


def test_sight_and_spotting_are_set_as_in_the_simulator(game):
    with make_env(V2, ONE | {"sight_range": 4, "prob_obs_enemy": 0.0}) as env:
        for step in play(env, [1], action=WIN):
            rows = step.obs[0, :, 4:44].reshape(5, 5, 8)
            assert (rows.any(axis=-1) == np.eye(5)).all() and rows[0, 0, 1] == 4


def test_the_row_wipe_can_be_kept_and_a_bad_spawn_leaks_no_game(game):
    with make_env(V2, ONE | {"row_wipe": True}) as env:
        (game / "script").write_text("bad_spawn")
        assert not play(env, [1], action=WIN)[1].obs[..., 4].any() and env.options["row_wipe"]
        wait_until(lambda: sum(map(is_running, launched(game))) == 1)


def test_training_counts_a_crash_and_records_the_version(game):
    make_env("smac:3m")
    (game / "script").write_text("crash")
    settings = {"env.workers": 1, "n_envs": 2, "eval_episodes": 2, "warmup_episodes": 2}
    run = marl.train("smac:3m", "qmix", steps=40, out=game / "run", settings=settings, quiet=True)
    record = json.loads((run.path / "run.json").read_text())
    assert record["discarded_episodes"] == 1 and record["versions"]["starcraft2"] == "4.10.0.75689"
    assert marl.load_policy(run).spec == make_env("battle:3m").spec
