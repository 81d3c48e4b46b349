"""Final policies on new episodes, and the file that keeps their scores."""

import json
import re
import shutil
from pathlib import Path

import pytest

import marl
from marl.analysis.fresh import kept_scores
from marl.tools.fresh import fresh_score
from tests.runs.helpers import command, outcome, small_run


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


def test_compare_plays_each_policy_once_and_its_report_repeats_the_runs(runs, monkeypatch, capsys):
    monkeypatch.chdir(runs.parent)
    result = marl.compare("runs", metric="return", final="fresh:20", out="report.html")
    scores = [kept_scores(run)[20].figures["return"] for run in sorted(runs.iterdir())]
    assert result.table.final[0] == pytest.approx(sum(scores) / 2) and not result.warnings
    monkeypatch.delattr("marl.tools.fresh.play_fresh")
    assert marl.compare("runs", metric="return", final="fresh:20").table.equals(result.table)

    line = re.findall(r"<pre>marl (.*)", Path("report.html").read_text())[0]
    assert command(line, capsys)[0] == 0
    assert outcome(Path(line.split()[-1])) == outcome(runs / "seed-3")


def test_evaluate_takes_a_folder_of_runs(runs, capsys):
    shutil.copytree(runs / "seed-3", runs / "cut", ignore=shutil.ignore_patterns("*.safetensors"))
    content = json.loads(command(f"evaluate {runs} --episodes 9 --json", capsys)[1])
    alone = [marl.evaluate(runs / f"seed-{seed}", episodes=9) for seed in (3, 4)]
    assert [(run["policy"], run["returns"]) for run in content["runs"]] == [
        (result.policy, result.returns) for result in alone
    ]
    assert [entry["path"] for entry in content["skipped"]] == [str(runs / "cut")]
    _, out, errors = command(f"evaluate {runs} random --episodes 9", capsys)
    assert "seed-4" in out and "A - B" in out and "no policy" in errors
