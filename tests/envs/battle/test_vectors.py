from pathlib import Path

import numpy as np
import pytest

from benchmarks.peers.battle_vectors import mismatches
from marl.envs import make_env, task_names
from marl.envs.battle.maps import map_data

VECTORS = Path(__file__).with_name("vectors")


@pytest.mark.parametrize("name", task_names("battle"))
def test_every_row_equals_smac(name):
    count, problems = mismatches(VECTORS / f"{name}.npz")
    assert count > 0
    assert problems == []


@pytest.mark.parametrize("field", ["obs", "state", "reward", "dead_enemies"])
def test_the_comparison_notices_one_wrong_entry(field, tmp_path):
    rows = dict(np.load(VECTORS / "3m.npz"))
    rows[field].reshape(-1)[-1] += 1 if field == "dead_enemies" else 1e-4
    np.savez(tmp_path / "3m.npz", **rows)
    (problem,) = mismatches(tmp_path / "3m.npz")[1]
    assert field in problem


@pytest.mark.parametrize("name", task_names("battle"))
def test_sizes_equal_smac(name):
    entry = (map_data()["smac"] | map_data()["smacv2"])[name]
    spec = make_env(f"battle:{name}").spec
    assert (spec.n_agents, spec.targets.count) == (entry["n_agents"], entry["n_enemies"])
    assert (spec.obs_dim, spec.state_dim) == (entry["obs_size"], entry["state_size"])
    assert (spec.n_actions, spec.horizon) == (entry["n_actions"], entry["episode_limit"])
