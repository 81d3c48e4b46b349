"""Final policies on new episodes, and the file that keeps their scores."""

import json
import shutil
from pathlib import Path

import pytest

import marl
from marl.analysis.fresh import kept_scores
from marl.tools.fresh import fresh_score
from tests.runs.helpers import small_run


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("runs")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("marl.analysis.run_plot.draw_run", lambda *arguments: b"")
        for seed in 3, 4:
            small_run(out / f"seed-{seed}", "vdn", "game:rendezvous", 40, {"seed": seed})
    return out


@pytest.fixture
def runs(trained, tmp_path):
    return Path(shutil.copytree(trained, tmp_path / "runs"))


def edit_record(run, **changes):
    record = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(record | changes))


def test_a_fresh_score_is_the_final_policys_and_outlasts_it(runs):
    run = runs / "seed-3"
    score, played = (
        fresh_score(run, 50),
        marl.evaluate(run / "final.safetensors", episodes=50, seed=3),
    )
    assert (score.figures["return"], score.figures["length"]) == (
        played.mean_return,
        played.mean_length,
    )
    fresh_score(run, 7)
    (run / "final.safetensors").unlink()
    assert fresh_score(run, 50) == score and list(kept_scores(run)) == [7, 50]


def test_the_score_of_another_policy_does_not_count(runs):
    first, second = runs / "seed-3", runs / "seed-4"
    fresh_score(first, 5), fresh_score(second, 5)
    shutil.copy(second / "final.safetensors", first)
    edit_record(second, steps=10**6)
    assert kept_scores(first) == kept_scores(second) == {}


def test_a_policy_is_not_scored_under_other_rules(tmp_path):
    stored = Path(__file__).parents[1] / "formats/v1"
    record = next(p for p in sorted(stored.rglob("run.json")) if '"battle:' in p.read_text())
    run = Path(shutil.copytree(record.parent, tmp_path / "old"))
    edit_record(run, status="finished")
    with pytest.raises(marl.UserError, match="the battle revision was 3"):
        fresh_score(run, 5)
    assert not (run / "fresh.json").exists()
