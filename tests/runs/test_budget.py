"""Schedules follow `steps`, unless the user or a paper's authors chose them."""

import shutil

import pytest

import marl
from marl.common.files import read_yaml
from marl.runs.planning import plan_run
from marl.store.folder import RunFolder
from tests.runs.helpers import outcome

QMIX = {"env": "battle:3m", "alg": "qmix"}
GAME = {"env": "game:two_step", "alg": "vdn", "n_envs": 10, "eval_every": 100}


@pytest.fixture(autouse=True)
def in_an_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def train(steps, out=None, **settings):
    return marl.train(settings=GAME | settings, steps=steps, out=out, quiet=True).path


def test_a_short_trial_that_is_extended_learns_what_a_fresh_run_does():
    for steps in 100, 10_000:
        result = marl.train("game:qtran", "qtran", steps=steps, quiet=True)
    assert result.mean_return == 8 and len(list(result.path.parents[1].iterdir())) == 1


def test_default_exploration_and_warm_ups_fit_the_steps_and_add_no_tag():
    plan = plan_run(QMIX | {"steps": 1200})
    assert (plan.config.epsilon_anneal, plan.config.warmup_episodes, plan.changed) == (600, 5, {})
    config = plan_run({"env": "sport:tennis", "alg": "maddpg", "steps": 800}).config
    assert (config.warmup_steps, config.noise_anneal) == (200, 400)
    assert plan_run(QMIX).config.epsilon_anneal == 30_000
    assert plan_run(QMIX | {"steps": 10, "schedule_steps": 9000}).config.epsilon_anneal == 4500


def test_given_values_and_the_authors_presets_stay():
    plan = plan_run(QMIX | {"steps": 1200, "epsilon_anneal": 30_000})
    assert plan.changed == {"epsilon_anneal": 30_000}
    config = plan_run(QMIX | {"steps": 1200, "preset": "pymarl"}).config
    assert (config.epsilon_anneal, config.warmup_episodes) == (50_000, 32)


@pytest.mark.parametrize("by", ["command", "config", "copied config"])
@pytest.mark.parametrize("given", [{}, {"warmup_episodes": 7}])
def test_an_extended_run_has_the_settings_of_a_fresh_one(by, given):
    given = given | {"epsilon_end": 0.1}
    folder = train(40, **given)
    if by == "command":
        longer = train(200, **given)
    else:
        file = (
            folder / "config.yaml" if by == "config" else shutil.copy(folder / "config.yaml", ".")
        )
        longer = marl.train(config=file, steps=200, quiet=True).path
    settings = read_yaml(longer / "config.yaml")
    assert longer == folder and (settings["schedule_steps"], settings["epsilon_anneal"]) == (
        200,
        100,
    )
    assert settings == plan_run(GAME | given | {"steps": 200}, out="fresh").settings()


def test_a_runs_config_with_more_steps_starts_a_new_run_with_longer_schedules():
    plan = plan_run({"steps": 200}, train(40) / "config.yaml", "new")
    assert plan.settings() == plan_run(GAME | {"steps": 200}, out="new").settings()


def test_with_schedule_steps_an_extended_run_equals_an_unbroken_one():
    train(100, "parts", schedule_steps=150)
    assert outcome(train(200, "parts")) == outcome(train(200, "whole", schedule_steps=150))


def test_a_kill_between_the_new_config_and_its_checkpoint_loses_nothing():
    folder = train(40, "killed")
    RunFolder(folder).write_settings(plan_run(GAME | {"steps": 200}, out=folder).settings())
    train(40, "other")
    assert outcome(train(200, "killed")) == outcome(train(200, "other"))
