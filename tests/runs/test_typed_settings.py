"""Settings as people type them."""

from pathlib import Path

import pytest

import marl
from marl.algorithms import find_recipe
from marl.common.files import dump_yaml, parse_yaml, read_yaml
from marl.runs.planning import plan_run
from marl.runs.pymarl_settings import COUNTERPARTS
from marl.sweeps.grid import read_sweep
from marl.training.run_config import RunConfig
from tests.runs.helpers import command

INPUTS = Path(__file__).parents[1] / "inputs"
GAME = "env: game:two_step\nalg: qmix\n"


@pytest.fixture(autouse=True)
def in_an_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def plan_of(text):
    Path("run.yaml").write_text(GAME + text)
    return plan_run({}, "run.yaml")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("dot", "50.000 may mean 50 or 50,000"),
        ("twice", "mixer.embed is given twice"),
        ("pymarl_alg", "t_max is steps; batch_size_run is n_envs; .*docs/from-pymarl.md"),
        ("pymarl_env", "test_nepisode is eval_episodes; .*smac:MAP.*docs/from-pymarl.md"),
    ],
)
def test_an_unclear_file_is_refused_with_its_cause(name, message):
    with pytest.raises(marl.UserError, match=message):
        plan_run({}, INPUTS / f"{name}.yaml")


def test_a_key_is_given_only_once_in_any_form():
    with pytest.raises(marl.UserError, match="env is given twice"):
        plan_of("env.name: game:qtran")
    with pytest.raises(marl.UserError, match=r"mixer\.embed is given twice"):
        read_sweep(INPUTS / "twice.yaml", {})


def test_none_is_no_value_where_it_is_not_a_choice():
    assert plan_run({}, INPUTS / "none2.yaml").run.wandb_project is None
    plan = plan_of("wandb_project: none\ngrad_clip: NONE\nsharing: none\n")
    assert (plan.run.wandb_project, plan.config.grad_clip, plan.config.sharing) == (
        None,
        None,
        "none",
    )
    values = parse_yaml("{a: None, b: 'None', c: 1.000}", "")
    assert parse_yaml(dump_yaml(values), "") == values == {"a": None, "b": "None", "c": 1}


def test_out_in_a_file_works_as_the_flag_does_and_yields_to_it():
    assert plan_run({}, INPUTS / "out.yaml").out == Path("results/x")
    assert plan_run({}, INPUTS / "out.yaml", "mine").out == Path("mine")


@pytest.mark.parametrize("text", ["2e6", "2M", "2m", "2000k", "2.0M", "0.2e7", "2_000_000"])
def test_a_count_may_be_written_short(text):
    plan = plan_of(f"steps: {text}\nbuffer_steps: {text}")
    assert plan.run.steps == plan.config.buffer_steps == RunConfig(steps=text).steps == 2_000_000


@pytest.mark.parametrize("text", ["1.2345k", "2G", "1.000.000", "50,000", "50.000", "1e99M"])
def test_any_other_count_is_refused(text, capsys):
    for form in f"--steps {text}", f"--set steps={text}":
        code, _, error = command(f"train --env game:two_step --alg vdn {form}", capsys)
        assert code == 2 and "steps" in error


def test_the_command_takes_short_counts(capsys):
    ask = "--env game:two_step --alg vdn --steps 0.1k --set eval_every=1e2"
    assert command(f"train {ask}", capsys)[0] == 0
    assert read_yaml(next(Path().rglob("config.yaml")))["steps"] == 100


def test_a_pymarl_key_names_its_true_counterpart():
    with pytest.raises(marl.UserError, match=r"buffer_size is buffer_episodes\."):
        plan_of("buffer_size: 10")
    configs = [find_recipe(alg).config for alg in ("qmix", "qtran_base", "mappo")]
    names = {"alg", "env.KEY", *RunConfig.model_fields}
    for config in configs:
        names |= set(config.model_fields)
        if mixer := config.model_fields.get("mixer"):
            names |= {f"mixer.{key}" for key in mixer.annotation.model_fields}
    named = {text.split()[1].rstrip(",") for text in COUNTERPARTS.values()}
    assert named - names == {"no", "nearest", "--out", "--init-from", "`marl"}
    assert not names & COUNTERPARTS.keys()


def test_a_result_prints_on_one_line():
    text = repr(marl.train("game:two_step", "vdn", steps=1, out="run", quiet=True))
    assert text.startswith("TrainResult(path='run', steps=100, mean_return=") and len(text) < 100
