"""Run folders written by each released format keep opening. Never regenerate one.

`expected.npz` holds what the release that wrote them made of them: two steps of each final policy
on seeded observations, and the frames of the last episode in each battle's replay.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import marl
from marl.common.formats import FORMAT

RUNS = sorted(file.parent for file in Path(__file__).parent.glob("v*/*/run.json"))


@pytest.fixture(params=RUNS, ids=lambda run: f"{run.parent.name}-{run.name}")
def stored(request):
    return request.param


@pytest.fixture
def run(stored, tmp_path, monkeypatch):
    for plugin in stored.parent.glob("*.py"):
        shutil.copy(plugin, tmp_path)
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(stored, tmp_path / "run")


def test_its_policy_acts_as_it_did(stored):
    policy = marl.load_policy(stored / "final.safetensors")
    shape = (2, policy.spec.n_agents, policy.spec.obs_dim)
    obs = np.random.default_rng(0).random(shape, np.float32)

    actions, memory = policy.act(obs, memory=policy.act(obs)[1])

    with np.load(stored.parent / "expected.npz") as expected:
        np.testing.assert_allclose(actions, expected[f"{stored.name}/actions"], atol=1e-5)
        np.testing.assert_allclose(memory, expected[f"{stored.name}/memory"], atol=1e-5)


def test_it_is_compared(run):
    frame = marl.compare(run).frame
    assert sorted(set(frame.x)) == np.load(run / "evaluate_itr.npy").tolist()


def test_it_is_extended_from_its_checkpoint(run):
    before = np.load(run / "evaluate_itr.npy").tolist()

    result = marl.train(config=run / "config.yaml", out=run, steps=before[-1] + 1, quiet=True)

    assert result.evaluate_itr.tolist()[:-1] == before
    assert json.loads((run / "run.json").read_text())["format"] == FORMAT
    assert np.isfinite(marl.evaluate(run, episodes=2).returns).all()


def test_a_team_that_had_learned_the_best_return_goes_on_earning_it(tmp_path):
    run = shutil.copytree(Path(__file__).parent / "v1" / "qmix_two_step", tmp_path / "run")
    assert marl.evaluate(run, episodes=3).returns == [8, 8, 8]
    result = marl.train(config=run / "config.yaml", out=run, steps=6100, quiet=True)
    assert result.mean_return == 8


@pytest.mark.parametrize("stored", [run for run in RUNS if run.name == "vdn_table"])
def test_a_table_that_was_trained_as_a_picture_stays_one_when_its_command_is_repeated(run):
    chosen = json.loads((run / "run.json").read_text())["changed"]
    result = marl.train("py:cases.py:Table", "vdn", steps=41, out=run, settings=chosen, quiet=True)
    assert result.steps > 40 and marl.load_policy(run).spec.image == (50, 50, 1)


@pytest.mark.parametrize("stored", [run for run in RUNS if run.name == "vdn_table"])
def test_an_edit_is_noticed_though_the_run_holds_no_hash_of_its_environment(run):
    code = Path("cases.py")
    code.write_text(code.read_text() + "\nUNUSED = 1\n")
    assert marl.train(config=run / "config.yaml", out=run, quiet=True).steps == 40
    code.write_text(code.read_text().replace("float(won)", "3.0 * won"))
    with pytest.raises(marl.UserError, match=r"was edited.*returned 0.5.*now return 1.5"):
        marl.train(config=run / "config.yaml", out=run, quiet=True)
