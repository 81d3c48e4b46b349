"""The kept reference runs are those that the studies have recorded, whole and up to date."""

from contextlib import ExitStack, nullcontext
from pathlib import Path

import pytest

import marl
from benchmarks.reference import kept_cases, planned
from marl.analysis.reference import FOLDER
from marl.envs import make_env
from marl.store.folder import RunFolder


@pytest.fixture(scope="module")
def runs():
    """What each would be trained with today, by its folder."""
    made = {}

    def made_once(*task):  # probing an outside task takes seconds
        if repr(task) not in made:
            made[repr(task)] = stack.enter_context(make_env(*task))
        return nullcontext(made[repr(task)])

    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        patch.setattr("marl.runs.planning.make_env", made_once)
        plans = [(*planned(case), seeds) for case, seeds in kept_cases()]
    return {home / f"seed-{seed}": plan for plan, home, seeds in plans for seed in seeds}


def test_every_run_is_kept_and_compared(runs):
    comparison = marl.compare(FOLDER)
    assert comparison.skipped == []
    assert set(map(Path, comparison.frame.path)) == set(runs)


def test_each_finished_with_todays_settings(runs):
    for path, plan in runs.items():
        folder = RunFolder(path)
        record, stored = folder.stored_record(), folder.stored_settings()
        today = plan.settings() | {"seed": record["seed"]}
        assert record["status"] == "finished"
        assert stored == {key: today[key] for key in stored}, f"{path} is out of date"


def test_they_are_under_fifteen_megabytes():
    assert sum(path.stat().st_size for path in FOLDER.rglob("*.*")) < 15 * 10**6
