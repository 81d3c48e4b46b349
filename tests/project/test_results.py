"""The manual's figures are those in benchmarks/results."""

import runpy

import pytest

from benchmarks import study, tables
from tests.project.manual import PAGES, ROOT

with_results = runpy.run_path(str(ROOT / "docs" / "generate.py"))["with_results"]
STUDY = """
settings: {preset: fast}
target: {win_rate: 0.9}
columns: [final, steps_to_target]
cases: [{env: "battle:3m", alg: [qmix, vdn], notes: {Published: 99%}}]
"""


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_has_the_recorded_results(page):
    text = page.read_text(encoding="utf-8")
    assert with_results(text) == text, "run python docs/generate.py"


def test_a_page_takes_columns_from_a_benchmarks_output(tmp_path, monkeypatch):
    monkeypatch.setattr(study, "RESULTS", tmp_path)
    output = "2 cores\n| Map |\n|---|\n\n| Map | A | B |\n|---|---|---|\n| 3m |  | 7 |\n"
    (tmp_path / "demo.md").write_text(output)
    marker = "<!-- printed: demo | Map | B -->\n\n"
    assert with_results(f"{marker}| 9 |\n") == f"{marker}| Map | B |\n| --- | --- |\n| 3m | 7 |\n"
    with pytest.raises(LookupError, match=r"demo\.md"):
        with_results("<!-- printed: demo | C -->\n")


def test_a_table_shows_every_seed_and_what_has_not_been_run(tmp_path, monkeypatch):
    monkeypatch.setattr(study, "STUDIES", tmp_path)
    monkeypatch.setattr(study, "RESULTS", tmp_path)
    (tmp_path / "demo.yaml").write_text(STUDY)
    demo = study.Study("demo")
    for seed, wins, steps in [(3, 0.2, None), (1, 0.1, 5), (2, 0.5, 2_400_000), (1, 0.9, 45_000)]:
        result = {"final": {"win_rate": wins, "return": 1.0}, "steps_to_target": steps}
        demo.record(demo.cases[0].key | {"seed": seed} | result)

    assert tables.table("demo").splitlines()[2:] == [
        "| `battle:3m` | `qmix`, `fast` | 50% (90%, 50%, 20%) | 2.4M (45k, 2.4M, never) | 99% |",
        "| Not run | `vdn`, `fast` on `battle:3m` |  |  |  |",
    ]
    assert tables.table("demo across methods").splitlines()[::2] == [
        "| Task | `qmix`, `fast` |",
        "| `battle:3m` | 50% (90%, 50%, 20%); 2.4M |",
    ]
    for seed, steps in [(1, 100_000), (2, 101_000)]:
        result = {"final": {"win_rate": 1.0, "return": 1.0}, "steps_to_target": steps}
        demo.record(demo.cases[1].key | {"seed": seed} | result)
    assert tables.table("demo").splitlines()[3] == (
        "| `vdn`, `fast` | 100% (all 2) | 100k (100k, 101k) | 99% |"
    )
    stale = "<!-- results: demo -->\n\n| 99% |\n\nText.\n"
    assert with_results(stale) == f"<!-- results: demo -->\n\n{tables.table('demo')}\nText.\n"
