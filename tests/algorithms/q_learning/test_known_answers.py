"""Whole runs on games with known answers, read back through `marl inspect`."""

import csv
import json

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import marl
from marl.algorithms import find_recipe
from marl.cli.main import app
from marl.common.settings import validate
from marl.envs import make_env
from marl.tools.inspect import inspect_run
from marl.training.run_config import RunConfig
from tests.runs.helpers import contents

MIXERS = ["qatten", "dmaq", "dmaq_qatten", "qtran_base", "qtran_alt", "cwqmix", "owqmix"]


def train(out, env, alg, steps, **settings):
    settings = {"eval_every": steps} | settings
    return marl.train(f"game:{env}", alg, steps=steps, out=out, settings=settings, quiet=True)


def inspect(*arguments):
    result = CliRunner().invoke(app, ["inspect", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def weighted_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a run")
    return train(folder, "qtran", "owqmix", 2500, reward_scale=0.5)


def test_optimistic_weighting_finds_the_optimum_and_its_known_fit(weighted_run):
    (state,) = inspect_run(weighted_run).states
    assert weighted_run.mean_return == 8 and state.greedy == (0, 0)
    assert state.learned == pytest.approx(state.true, abs=0.2)
    assert state.factored.ravel() == pytest.approx([8] + [-12 * 0.1 / 1.1] * 8, abs=0.4)


def test_qtran_finds_the_optimum_and_logs_it_as_the_estimate(tmp_path):
    assert train(tmp_path, "qtran", "qtran_alt", 4000).mean_return == 8
    with open(tmp_path / "metrics.csv") as table:
        last = list(csv.DictReader(table))[-1]
    assert float(last["value_earned"]) == 8
    assert float(last["value_estimate"]) == pytest.approx(8, abs=0.2)


def test_qmix_learns_the_two_step_games_true_values(tmp_path):
    assert train(tmp_path, "two_step", "qmix", 10_000).mean_return == 8
    learned = np.array([state.learned for state in inspect_run(tmp_path).states])
    true = [[[6.93, 6.93], [7.92, 7.92]], [[7, 7], [7, 7]], [[0, 1], [1, 8]]]
    assert learned == pytest.approx(np.array(true), abs=0.2)


@pytest.mark.parametrize("alg", ["vdn", "qatten"])
def test_weighted_sums_are_additive_within_a_state(tmp_path, alg):
    assert train(tmp_path, "two_step", alg, 5000).mean_return == 7
    learned = np.array([state.learned for state in inspect_run(tmp_path).states])
    additive = [[[6.93, 6.93], [6.435, 6.435]], [[7, 7], [7, 7]], [[-1.5, 2.5], [2.5, 6.5]]]
    assert learned == pytest.approx(np.array(additive), abs=0.5)


def test_inspect_prints_and_draws_without_touching_the_run(weighted_run, tmp_path):
    before, figure = contents(weighted_run.path), tmp_path / "new folder" / "values.PNG"
    text = inspect(weighted_run.path, "--out", figure)
    (state,) = json.loads(inspect(weighted_run.path, "--json"))["states"]

    assert state["true"] == [[8, -12, -12], [-12, 0, 0], [-12, 0, 0]]
    first_row = next(line for line in text.splitlines() if "8.00*" in line).split()
    assert first_row[:4] == ["0", "8.00*", "-12.00", "-12.00"]
    assert first_row[5:8] == [
        f"{v:.2f}{m}" for v, m in zip(state["learned"][0], ["*", "", ""], strict=True)
    ]
    assert Image.open(figure).format == "PNG"
    assert contents(weighted_run.path) == before


@pytest.mark.parametrize("shape", [(3,), (2, 4, 3)])
def test_inspect_keeps_each_agents_axis_apart(tmp_path, shape):
    payoff = sum(axis * (agent + 1) for agent, axis in enumerate(np.indices(shape))) / 4
    train(tmp_path, "matrix", "vdn", 1500, recurrent=True, **{"env.payoff": payoff.tolist()})
    (state,) = json.loads(inspect(tmp_path, "--json"))["states"]
    assert np.array(state["learned"]) == pytest.approx(payoff, abs=0.1)
    assert [len(own) for own in state["utilities"]] == list(shape)
    assert f"{payoff.max():.2f}*" in inspect(tmp_path, "--out", tmp_path / "values.svg")


def test_inspect_says_what_it_cannot_read(tmp_path, weighted_run):
    train(tmp_path / "goals", "bit_flip", "vdn", 10)
    train(tmp_path / "ppo", "qtran", "mappo", 10)
    for arguments, message in [
        ([tmp_path], "not a run folder"),
        ([weighted_run.path / "best.safetensors"], "policy files hold no mixer"),
        ([tmp_path / "goals"], "game:bit_flip has no table"),
        ([tmp_path / "ppo"], "mappo learns no joint values"),
        ([weighted_run.path, "--out", weighted_run.path / "config.yaml"], "ends in .png"),
    ]:
        with pytest.raises(marl.UserError, match=message):
            inspect(*arguments)


def preset(alg, name, env):
    recipe = find_recipe(alg)
    values = recipe.presets[name](make_env(env).spec)
    own = {key: value for key, value in values.items() if key not in RunConfig.model_fields}
    return validate(recipe.config, own)


@pytest.mark.parametrize("alg", MIXERS)
def test_paper_presets_are_pymarls_loop(alg):
    paper = preset(alg, "paper", "game:predator_prey")
    assert (paper.optimiser, paper.lr, paper.batch_size) == ("rmsprop", 5e-4, 32)
    assert (paper.td_lambda, paper.target_period, paper.skip_dead) == (0, 200, False)


def test_paper_presets_hold_the_authors_mixers():
    base, alt = (preset(alg, "paper", "battle:3m").mixer for alg in ("qtran", "qtran_alt"))
    assert (base.opt_weight, base.nopt_weight, alt.nopt_weight) == (1, 0.1, 1)
    hunt, battle = (preset("owqmix", "paper", env) for env in ("game:predator_prey", "battle:3m"))
    assert (hunt.alpha, battle.alpha, battle.central_hidden) == (0.1, 0.5, 256)
