"""Runs that stop at a target, and ranges that end between evaluations."""

import pytest

import marl
from tests.analysis.files import own_run
from tests.analysis.results import texts, warned

TARGET = {"stop_at_win_rate": 0.9, "confirm_episodes": 200}


def stopped(folder, confirmed=0.95, **rest):
    recorded = {"confirmation": {"episodes": 200, "win_rate": confirmed}}
    return own_run(folder, implied=TARGET, recorded=recorded, **rest)


@pytest.mark.parametrize("final", ["last:1", "last:3"])
def test_a_stopped_run_is_not_scored_by_its_climb_and_is_marked(tmp_path, final):
    (row,) = marl.compare(stopped(tmp_path), final=final).table.itertuples()
    assert row.final == 0.95 and "stopped at a target" in row.note


def test_a_run_that_missed_its_target_or_is_cut_before_it_is_averaged(tmp_path):
    missed = marl.compare(stopped(tmp_path / "a", 0.7), final="last:2").table
    cut = marl.compare(stopped(tmp_path / "b"), final="last:2", until=1000).table
    assert [missed.final[0], cut.final[0]] == pytest.approx([0.6, 0.25])
    assert (missed.note[0], cut.note[0]) == (None, None)


def test_a_line_does_not_fall_when_its_best_seed_stops(tmp_path):
    stopped(tmp_path / "a", steps=(0, 1000), wins=(0, 1))
    stopped(tmp_path / "b", wins=(0, 0.15, 1), seed=1, confirmed=0.91)
    figure = marl.compare(tmp_path).figure()
    both, rest = (line.get_ydata()[-1] for line in figure.axes[0].lines)
    assert [both, rest] == pytest.approx([0.55, 0.93])
    assert "n=1" in texts(figure)


def test_until_takes_an_evaluation_that_is_a_little_late_and_marks_one_far_before(tmp_path):
    own_run(tmp_path / "a", steps=(0, 1010, 2030))
    own_run(tmp_path / "b", alg="vdn", steps=(0, 2500, 5000))
    result = marl.compare(tmp_path, until=2000)
    late, sparse = result.table.itertuples()
    assert (late.final, late.longest, sparse.final) == (1, 2030, 0)
    assert result.table.note.isna().tolist() == [True, False]
    assert "not evaluated near 2k" in sparse.note
    assert warned(result, "different budgets") and not warned(result, "--until")
