"""Snapshots in stored replay keep their meaning."""

from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from marl.envs import make_env
from marl.envs.battle.units import KINDS, templates

RELEASED = Path(__file__).parents[2] / "formats" / "v1"


@pytest.mark.parametrize(("run", "task"), [("qmix_zerg", "zerg_5_vs_5"), ("vdn_2s3z", "2s3z")])
def test_replay_of_revision_3_decodes_to_the_frames_that_it_meant(run, task):
    parts = (RELEASED / run / "checkpoint").glob("replay-*")
    stored = load_file(max(parts, key=lambda part: int(part.stem.split("-")[1])))
    with np.load(RELEASED / "expected.npz") as expected:
        obs, state = expected[f"{run}/last_obs"], expected[f"{run}/last_state"]
    frames = make_env(f"battle:{task}").codec.decode(stored["columns/snapshot"][-len(obs) :])
    np.testing.assert_array_equal(frames[0], obs)
    np.testing.assert_array_equal(frames[1], state)


def test_a_kinds_number_always_means_the_same_body():
    """Add a kind for a changed body. Editing a row would silently rescale stored replay."""
    assert list(zip(KINDS, templates()["max_health"], templates()["max_shield"], strict=True)) == [
        ("baneling", 30, 0),
        ("colossus", 200, 150),
        ("hydralisk", 80, 0),
        ("marauder", 125, 0),
        ("marine", 45, 0),
        ("medivac", 150, 0),
        ("spine_crawler", 300, 0),
        ("stalker", 80, 80),
        ("zealot", 100, 50),
        ("zergling", 35, 0),
        ("hydralisk", 90, 0),
        ("medivac", 150, 0),
    ]
