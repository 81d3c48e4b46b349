"""marl-eval's JSON. Its own loader is used too where it is installed."""

import json

import numpy as np
import pytest

import marl
from tests.analysis.files import own_run
from tests.analysis.results import warned


@pytest.fixture
def exported(tmp_path):
    """Seeds that differ in their numbers, counts and steps, on lines whose height is x / 2,000."""
    for env in "battle:3m", "battle:8m":
        for alg, seeds, changed in ("qmix", (0, 1, 2), {"lr": 1, "her": 4}), ("vdn", (7, 8), {}):
            for seed in seeds:
                steps = np.append(np.arange(0, 1900, 480 - 40 * seed), 1950 + seed)
                folder = tmp_path / "runs" / env[7:] / f"{alg}{seed}"
                own_run(
                    folder, env, alg, seed, changed, steps=steps.tolist(), wins=list(steps / 2000)
                )
    own_run(tmp_path / "runs/alone", "battle:MMM", "iql")
    result = marl.compare(tmp_path / "runs", out=tmp_path / "out.json")
    return result, json.loads((tmp_path / "out.json").read_text())


def test_every_run_of_an_environment_has_the_same_keys_and_steps(exported):
    result, content = exported
    assert {env: list(tasks) for env, tasks in content.items()} == {
        "battle": ["3m", "8m"],
        "battle (part 2)": ["MMM"],
    }
    grids = set()
    for methods in content["battle"].values():
        assert list(methods) == ["qmix (her=4; lr=1) [first 2 of 3 seeds]", "vdn"]
        for runs in methods.values():
            assert list(runs) == ["run_0", "run_1"]
            for steps in runs.values():
                assert list(steps.pop("absolute_metrics")) == ["return", "win_rate"]
                grids.add(tuple((key, point["step_count"]) for key, point in steps.items()))
                for point in steps.values():
                    assert point["win_rate"] == pytest.approx([point["step_count"] / 2000])
    (grid,) = grids
    assert [x for _, x in grid] == [0, 488, 975, 1462, 1950]
    assert warned(result, "each has its first 2") and warned(result, "2 parts")


def test_marl_evals_loader_reads_it(exported):
    loader = pytest.importorskip("marl_eval.utils.data_processing_utils")
    checks = pytest.importorskip("marl_eval.utils.diagnose_data_errors")
    _, content = exported
    assert all(all(some.values()) for some in checks.DiagnoseData(content).check_data().values())
    processed = loader.data_process_pipeline(content, ["return"])
    finals, curves = loader.create_matrices_for_rliable(processed, "battle", ["return"])
    np.testing.assert_allclose(finals["mean_win_rate"]["vdn"], [[0.9785] * 2, [0.979] * 2])
    assert curves["mean_win_rate"]["vdn"].shape == (2, 2, 5)


def test_it_reads_back(tmp_path):
    for seed in 0, 1:
        own_run(tmp_path / f"runs/{seed}", seed=seed, wins=(0, 0.25, seed))
    ours = marl.compare(tmp_path / "runs", out=tmp_path / "out.json")
    entry = json.loads((tmp_path / "out.json").read_text())["battle"]["3m"]["qmix"]["seed_1"]
    assert entry["step_2"] == {"step_count": 1000, "return": [5], "win_rate": [0.25]}
    assert entry["absolute_metrics"] == {"return": [20], "win_rate": [1]}
    again = marl.compare(tmp_path / "out.json")
    assert again.frame.drop(columns="path").equals(ours.frame.drop(columns="path"))
    with pytest.raises(marl.UserError, match="being compared"):
        again.save(tmp_path / "out.json")
