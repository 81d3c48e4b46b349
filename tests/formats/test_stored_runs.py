"""Run folders written by each format version keep opening. Never regenerate a released one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import marl
from marl.training.storage import FORMAT


@pytest.fixture(params=range(1, FORMAT + 1))
def run(request, tmp_path):
    return shutil.copytree(Path(__file__).parent / f"v{request.param}", tmp_path / "run")


def test_its_policy_still_earns_the_recorded_return(run):
    # The two-step game is deterministic, and this team learned its best return.
    assert np.load(run / "episodes_rewards.npy")[-1].tolist() == [8, 8]
    for policy in (run, run / "final.safetensors"):
        assert marl.evaluate(policy, episodes=3).returns == [8, 8, 8]


def test_it_is_compared(run):
    frame = marl.compare(run).frame
    assert set(frame.alg) == {"qmix"}
    assert sorted(set(frame.x)) == np.load(run / "evaluate_itr.npy").tolist()


def test_it_is_extended_from_its_checkpoint(run):
    before = np.load(run / "evaluate_itr.npy").tolist()

    result = marl.train(config=run / "config.yaml", out=run, steps=before[-1] + 100, quiet=True)

    assert result.evaluate_itr.tolist() == [*before, before[-1] + 100]
    assert result.mean_return == 8
    assert json.loads((run / "run.json").read_text())["format"] == FORMAT
