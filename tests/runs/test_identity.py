"""A command must find its own run, and no other."""

import json
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from gymnasium import Env, spaces

import marl
from marl.runs.factories import name_of
from marl.runs.planning import plan_run
from tests.runs.helpers import contents, small_run

SHORT = {"env.time_limit": 3, "env.workers": 0}


class Wage(Env):
    """Pays the same at every step, so that a return tells which one was built."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, pay=1.0):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.pay, False, False, {}


@dataclass
class Employer:
    pay: float

    def __call__(self):
        return Wage(self.pay)


FACTORIES = {
    "keyword": lambda pay: partial(Wage, pay=pay),
    "positional": lambda pay: partial(Wage, pay),
    "closure": lambda pay: lambda: Wage(pay),
    "default": lambda pay: lambda amount=pay: Wage(amount),
    "constant": lambda pay: (lambda: Wage(1)) if pay == 1 else (lambda: Wage(2)),
    "array": lambda pay: partial(Wage, np.full(2, pay)),
    "object": Employer,
    "method": lambda pay: Employer(pay).__call__,
    "nested": lambda pay: partial(Wage, {"boss": Employer(pay), "lock": object()}),
}


@pytest.mark.parametrize("make", FACTORIES.values(), ids=FACTORIES)
def test_a_factorys_name_follows_the_values_that_it_carries(make):
    one, same, other = make(1), make(1), make(2)
    assert name_of(one) == name_of(same) != name_of(other)


def test_a_loop_over_factories_trains_each_and_evaluates_in_the_right_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runs = [small_run(None, "iql", partial(Wage, pay=pay), 1, SHORT) for pay in (2.0, 5.0)]

    assert [run.mean_return for run in runs] == [6, 15]
    assert marl.evaluate(runs[1], partial(Wage, pay=5.0), episodes=1).mean_return == 15
    with pytest.raises(marl.UserError, match="cannot be built from its name"):
        marl.evaluate(runs[1])


def test_options_survive_a_nested_section_and_naming_the_factory_again(tmp_path):
    options = {"env": {"pay": 4.0, "time_limit": 3, "workers": 0}}
    run = small_run(tmp_path, "iql", Wage, 1, options)
    assert run.mean_return == marl.evaluate(run, Wage, episodes=1).mean_return == 12


def test_an_option_called_name_is_not_dropped(tmp_path):
    with pytest.raises(marl.UserError, match=r"env\.kwargs\.name"):
        small_run(tmp_path, "iql", Wage, 1, {"env.name": "mine"})


def test_a_runs_own_config_with_more_steps_extends_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    usual = {"env": "game:two_step", "alg": "vdn", "steps": 10}
    first = marl.train(settings=usual, quiet=True)
    longer = marl.train(config=first.path / "config.yaml", steps=200, quiet=True)

    assert longer.path == first.path and longer.steps > first.steps
    assert json.loads((first.path / "run.json").read_text())["changed"] == {}
    assert plan_run(usual | {"schedule_steps": None}).out == first.path
    assert plan_run(usual | {"schedule_steps": 7}).changed == {"schedule_steps": 7}


def test_a_finished_run_says_that_its_task_has_changed_since(tmp_path, capsys):
    train = partial(marl.train, "game:two_step", "vdn", steps=10, out=tmp_path)
    train()
    record = json.loads((tmp_path / "run.json").read_text())
    record["versions"]["marl"] = "0.0.1"
    (tmp_path / "run.json").write_text(json.dumps(record))
    train()
    assert "Since it ran, marl was 0.0.1" in capsys.readouterr().err


def test_a_users_own_config_in_the_folder_is_named_and_kept(tmp_path):
    (tmp_path / "config.yaml").write_text("env: game:two_step\nalg: qmix\nmixer:\n  # embed: 8\n")
    before = contents(tmp_path)
    with pytest.raises(marl.UserError, match=r"would replace your own .*config\.yaml"):
        marl.train(config=tmp_path / "config.yaml", out=tmp_path)
    assert contents(tmp_path) == before
    assert plan_run({}, tmp_path / "config.yaml").changed == {}


@pytest.mark.parametrize("given", [{}, {"schedule_steps": 10}])
def test_extending_a_run_says_what_becomes_of_its_decay(tmp_path, capsys, given):
    for steps in 10, 200:
        marl.train("game:two_step", "vdn", steps=steps, out=tmp_path, settings=given)
    said = " ".join(capsys.readouterr().err.split())
    assert ("decays over schedule_steps=10, not" in said) == bool(given)
    assert ("schedules now span 200 steps" in said) != bool(given)
