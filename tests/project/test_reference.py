"""The kept reference runs are those that their sweep names, whole and up to date."""

from pathlib import Path

import pytest

import marl
from marl.runs.planning import plan_run
from marl.store.folder import RunFolder
from marl.sweeps.grid import read_sweep
from tests.project.manual import ROOT

REFERENCE = ROOT / "marl" / "reference"


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    """What the sweep would train today, by the folder in which each run is kept."""
    root = tmp_path_factory.mktemp("again")
    runs, _ = read_sweep(ROOT / "configs" / "reference.yaml", {})
    plans = [plan_run(settings, root=root) for settings in runs]
    return {REFERENCE / plan.out.relative_to(root): plan for plan in plans}


def test_every_run_is_kept_and_compared(planned):
    comparison = marl.compare(REFERENCE)
    assert comparison.skipped == [] and comparison.warnings == []
    assert set(map(Path, comparison.frame.path)) == set(planned)


def test_each_used_its_whole_budget_with_todays_settings(planned):
    for path, plan in planned.items():
        folder, today = RunFolder(path), plan.settings()
        record, stored = folder.stored_record(), folder.stored_settings()
        assert record["status"] == "finished" and record["steps"] >= plan.run.steps
        assert stored == {key: today[key] for key in stored}, f"{path} is out of date"


def test_they_are_under_ten_megabytes():
    assert sum(path.stat().st_size for path in REFERENCE.rglob("*.*")) < 10**7
