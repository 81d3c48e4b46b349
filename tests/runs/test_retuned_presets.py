"""A repeated command finds and continues its run after a preset has been retuned."""

import json
import shutil
from contextlib import contextmanager
from dataclasses import replace

import pytest

import marl
from marl.algorithms import ALGORITHMS, find_recipe
from marl.algorithms.q_learning import recipes
from marl.common.files import read_yaml
from marl.common.settings import merged
from marl.envs import make_env
from marl.envs.games import tabular
from marl.runs.continuing import BUDGETS
from marl.runs.planning import plan_run
from marl.sweeps import child
from marl.training.run_config import ADJUSTABLE
from tests.runs.helpers import contents, outcome

GAME = {"env": "game:two_step", "alg": "qmix"}


class EarlierChain(tabular.ChainOptions):
    length: int = 3


@pytest.fixture(autouse=True)
def in_an_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@contextmanager
def presets_with(**values):
    def retuned(preset):
        return lambda spec: merged(preset(spec), values)

    presets = {name: retuned(preset) for name, preset in recipes.qmix.presets.items()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recipes, "qmix", replace(recipes.qmix, presets=presets))
        yield


EARLIER = {"lr": 0.01, "steps": 100, "n_envs": 10, "eval_every": 100, "mixer": {"embed": 4}}
EARLIER |= {"lr_final_share": 1.0, "warmup_episodes": 5}  # no schedule, so extending is exact


def train(out=None, **settings):
    return marl.train(settings=GAME | settings, out=out, quiet=True).path


@pytest.mark.parametrize("out", [None, "named"])
@pytest.mark.parametrize("given", [{}, {"lr": 0.01}, {"lr": 0.003}, {"preset": "pymarl2"}])
def test_the_same_command_continues_with_the_stored_values(tmp_path, out, given):
    """The rates are the earlier default, which had no tag, and today's, which had one."""
    with presets_with(**EARLIER):
        unbroken = train(tmp_path / "unbroken", steps=200, **given)
        folder = train(out, **given)
    before, changed = contents(folder), json.loads((folder / "run.json").read_text())["changed"]

    assert train(out, **given) == folder and contents(folder) == before
    assert train(out, steps=200, **given) == folder
    assert marl.train(config=folder / "config.yaml", out=out, quiet=True).path == folder
    assert outcome(folder) == outcome(unbroken)
    assert json.loads((folder / "run.json").read_text())["changed"] == changed


def test_a_command_that_todays_preset_would_refuse_continues():
    with presets_with(**EARLIER):
        folder = train(window=1)
    with presets_with(recurrent=True):
        assert train(window=1) == folder


def test_a_setting_that_is_given_differently_or_left_out_is_refused():
    with presets_with(**EARLIER):
        folder = train("named", gamma=0.5)
    with pytest.raises(marl.UserError, match=r"lr is 0\.01 there and 0\.003 here\."):
        train(folder, gamma=0.5, lr=0.003)
    with pytest.raises(marl.UserError, match=r"gamma is 0\.5 there and 0\.99 here\."):
        train(folder)


def test_todays_default_gets_its_own_folder_beside_a_run_with_the_earlier_one():
    with presets_with(**EARLIER):
        first = train()
    second = train(lr=0.003, steps=1)
    assert (first.parent.name, second.parent.name) == ("qmix", "qmix-lr=0.003")
    assert (train(), train(lr=0.003)) == (first, second)


def test_a_renamed_folder_is_not_taken_for_the_commands_run():
    folder = train(steps=1)
    folder.parent.rename(folder.parent.with_name("qmix-first-try"))
    assert plan_run(GAME).out == folder


@pytest.mark.usefixtures("workers_in_process")
def test_the_same_sweep_finds_its_runs_finished_and_extends_them(tmp_path):
    runs = [GAME | {"lr": lr, "seed": seed} for seed in (0, 1) for lr in (0.01, 0.003)]
    with presets_with(**EARLIER):
        folders = [train(child.check(run, tmp_path).out, **run) for run in runs]
    before = contents(tmp_path / "game-two_step")

    sweep = {"settings": {"lr": [0.01, 0.003]}, "seeds": 2, "out": tmp_path, "workers": 1}
    marl.sweep(**GAME, **sweep, quiet=True)
    assert contents(tmp_path / "game-two_step") == before

    marl.sweep(**GAME, **sweep, steps=200, quiet=True)
    assert sorted(tmp_path.glob("*/*/seed-*")) == sorted(folders)
    for folder in folders:
        settings = read_yaml(folder / "config.yaml")
        assert (settings["steps"], settings["n_envs"], settings["mixer"]["embed"]) == (200, 10, 4)


@pytest.mark.parametrize("left", ["everything but run.json", "only config.yaml"])
def test_a_folder_without_its_record_hands_down_no_setting(left):
    """A kill during the first save leaves such a folder, and so does copying a config."""
    given = {"gamma": 0.5, "init_from": str(train("source", steps=1))}
    folder = train("named", steps=1, **given)
    changed = json.loads((folder / "run.json").read_text())["changed"]
    (folder / "run.json").unlink()
    if left == "only config.yaml":
        shutil.rmtree(folder / "checkpoint")
        for file in set(folder.iterdir()) - {folder / "config.yaml"}:
            file.unlink()

    with pytest.raises(marl.UserError, match=r"gamma is 0\.5 there and 0\.99 here\."):
        train(folder, init_from=given["init_from"])
    plan = plan_run(GAME | given | {"steps": 500}, out=folder)
    assert (plan.changed, plan.run.schedule_steps) == (changed, 500)


def test_every_value_that_a_preset_chooses_is_one_that_a_run_keeps():
    specs = [make_env(name).spec for name in ("battle:3m", "game:two_step", "sport:tennis")]
    presets = [preset for alg in ALGORITHMS for preset in find_recipe(alg).presets.values()]
    chosen = {key for preset in presets for spec in specs for key in preset(spec)}
    assert chosen & ADJUSTABLE == BUDGETS


@pytest.mark.parametrize("out", [None, "named"])
def test_a_run_keeps_an_options_earlier_default(monkeypatch, out):
    with monkeypatch.context() as patch:
        patch.setattr(tabular, "ChainOptions", EarlierChain)
        folder = train(out, env="game:chain", steps=1)
    assert train(out, env="game:chain", steps=200) == folder
    assert marl.load_policy(folder).spec.horizon == 3
