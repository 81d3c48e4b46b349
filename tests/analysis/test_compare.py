"""Grouping, figures and tables, and the ways in which they could mislead."""

import csv
import json
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.collections import LineCollection
from PIL import Image

import marl
from marl.analysis.styles import USUAL, method_styles
from tests.analysis.files import own_run, sacred, three_arrays
from tests.analysis.results import groups, texts, warned


def test_other_environment_options_make_another_task(tmp_path):
    own_run(tmp_path / "a", env="game:g")
    own_run(tmp_path / "b", env="game:g", changed={"env.size": 6})
    assert list(groups(tmp_path)) == [("game:g", "qmix"), ("game:g (size=6)", "qmix")]


def test_simulator_and_game_are_never_pooled(tmp_path):
    for env in "battle:3m", "battle:8m", "smac:3m", "smac:8m":
        own_run(tmp_path / env.replace(":", "-"), env=env)
    sacred(tmp_path / "old")
    result = marl.compare(tmp_path)
    assert groups(tmp_path)["smac:3m", "qmix (Sacred)"] == 1
    assert [summary["tasks"] for summary in result.to_dict()["across_tasks"]] == [
        ["battle:3m", "battle:8m"],
        ["smac:3m", "smac:8m"],
    ]
    assert "battle:3m · built-in simulator" in texts(result.figure())
    for rename in {"battle:3m": "smac:3m"}, {"battle:3m": "3m", "smac:3m": "3m"}:
        with pytest.raises(marl.UserError, match="pool the simulator"):
            marl.compare(tmp_path, rename=rename)


def test_game_versions_are_kept_apart_with_a_warning(tmp_path):
    own_run(tmp_path / "a", env="smac:3m", versions={"starcraft2": "4.6.2"})
    own_run(tmp_path / "b", env="smac:3m", versions={"starcraft2": "4.10"})
    assert len(groups(tmp_path)) == 2
    assert warned(marl.compare(tmp_path), "StarCraft II differ (4.10, 4.6.2)")


def test_seeds_are_aligned_by_step_not_by_index(tmp_path):
    own_run(tmp_path / "a", steps=(0, 100, 1000), wins=(0, 0.1, 1))
    own_run(tmp_path / "b", steps=(0, 900, 1000), wins=(0, 0.9, 1), seed=1)
    (line,) = marl.compare(tmp_path).figure().axes[0].lines
    np.testing.assert_allclose(line.get_xydata(), [[0, 0], [100, 0.1], [900, 0.9], [1000, 1]])


def test_a_seed_that_stops_early_gets_no_invented_tail(tmp_path):
    own_run(tmp_path / "a", wins=(0, 0.4, 0.8))
    own_run(tmp_path / "b", steps=(0, 1000), wins=(0, 0.2), seed=1)
    result = marl.compare(tmp_path)
    figure = result.figure()
    both, one = figure.axes[0].lines
    assert both.get_xydata()[-1] == pytest.approx([1000, 0.3])
    assert (one.get_xydata()[-1].tolist(), one.get_linestyle()) == ([2000, 0.8], "--")
    assert {"qmix, n=2", "n=1"} <= set(texts(figure))
    assert warned(result, "its seeds end between 1k and 2k")
    equal = marl.compare(tmp_path, until=1000)
    assert (equal.table.final[0], equal.warnings) == (pytest.approx(0.3), [])


def test_counts_of_seeds_do_not_cover_each_other(tmp_path):
    for alg in "qmix", "vdn":
        own_run(tmp_path / alg / "a", alg=alg, wins=(0, 0.4, 0.8))
        own_run(tmp_path / alg / "b", alg=alg, steps=(0, 1000), wins=(0, 0.2), seed=1)
    figure = marl.compare(tmp_path).figure()
    figure.draw_without_rendering()
    first, second = (text.get_window_extent() for text in figure.axes[0].texts)
    assert not first.overlaps(second)


def test_seeds_that_end_a_few_steps_apart_count_as_ending_together(tmp_path):
    for seed, end in enumerate((1500, 2000, 2007, 2013)):
        own_run(tmp_path / str(seed), seed=seed, steps=(0, 1000, end))
    assert "n=3" in texts(marl.compare(tmp_path).figure())
    assert len(marl.compare(tmp_path / "1", tmp_path / "3").figure().axes[0].lines) == 1


@pytest.mark.parametrize(
    ("statistic", "name"),
    [("median", "25th to 75th percentile"), ("mean", "95% bootstrap"), ("iqm", "95% bootstrap")],
)
def test_far_apart_seeds_both_show_within_a_named_band(tmp_path, statistic, name):
    own_run(tmp_path / "a", wins=(0, 0.9, 0.94))
    own_run(tmp_path / "b", wins=(0, 0, 0), seed=1)
    figure = marl.compare(tmp_path, statistic=statistic).figure()
    seeds, band = figure.axes[0].collections
    assert isinstance(seeds, LineCollection)
    assert [path[-1, 1] for path in seeds.get_segments()] == [0.94, 0]
    heights = band.get_paths()[0].vertices[:, 1]
    assert heights.min() >= 0
    assert 0.7 < heights.max() <= 0.94
    assert name in figure.get_supxlabel()


def test_iterations_are_not_drawn_against_steps(tmp_path):
    three_arrays(tmp_path / "3m/qmix_5w_200/0")
    three_arrays(tmp_path / "vdn/3m/0")
    result = marl.compare(tmp_path, x_unit="iterations")
    assert [axes.get_xlabel() for axes in result.figure().axes] == [
        "Environment steps",
        "Training iterations",
    ]
    assert warned(result, "different x units")
    assert warned(marl.compare(tmp_path), "--x-unit")


def test_training_wins_never_stand_in_for_test_wins(tmp_path):
    info = {"battle_won_mean": [0.9], "battle_won_mean_T": [9]}
    sacred(tmp_path / "1", info | {"test_return_mean": [1], "test_return_mean_T": [9]})
    own_run(tmp_path / "2", env="smac:3m")
    assert [path for path, _ in marl.compare(tmp_path, metric="win_rate").skipped] == [
        str(tmp_path / "1")
    ]
    assert marl.compare(tmp_path, metric="train_win_rate").table.final.tolist() == [0.25, 0.9]


def test_without_a_win_signal_the_win_rate_is_absent(tmp_path):
    result = marl.compare(own_run(tmp_path, wins=None))
    assert result.to_dict()["runs"][0]["final_win_rate"] is None
    assert result.figure().axes[0].get_ylabel() == "Test return"
    with pytest.raises(marl.UserError, match="--metric return"):
        marl.compare(tmp_path, metric="win_rate")


def test_a_method_keeps_its_colour_and_smoothing_is_stated(tmp_path):
    own_run(tmp_path / "a", alg="iql")
    own_run(tmp_path / "b", alg="vdn")
    own_run(tmp_path / "c", alg="vdn", env="battle:8m")
    result = marl.compare(tmp_path, smooth=2)
    figure = result.figure()
    (iql, vdn), (alone,) = (axes.lines for axes in figure.axes)
    assert iql.get_color() != vdn.get_color() == alone.get_color()
    assert "last 2 evaluations" in figure.get_supxlabel()
    assert (vdn.get_ydata()[-1], result.table.final[0]) == (0.75, 1)


def test_a_method_has_its_colour_whatever_is_drawn_beside_it(tmp_path, monkeypatch):
    def styles_as_json(comparison, kind, options):
        return json.dumps(method_styles(comparison._panels, options))

    def colours(*names, **options):
        marl.compare([tmp_path / name for name in names], out=tmp_path / "out/a.png", **options)
        styles = json.loads((tmp_path / "out/a.png").read_text())
        return {label: style["color"] for label, style in styles.items()}

    monkeypatch.setattr("marl.analysis.comparison.Comparison._drawn", styles_as_json)
    names = [*"abcdefgh", "vdn", "qmix"]  # some of them hash to one colour
    for name in names:
        own_run(tmp_path / name, alg=name)
    alone = {name: colours(name)[name] for name in names[::-1]}
    assert colours(*names) == alone and len(set(alone.values())) == len(names)
    assert colours("a", "qmix", rename={"a": "Ours"})["Ours"] == alone["a"]
    assert colours("vdn", "qmix", colour={"vdn": "red"}) == {"vdn": "#FF0000", "qmix": "#0072B2"}


@pytest.mark.parametrize("preset", ["strong", "pymarl", "pymarl2", "paper"])
def test_another_preset_takes_no_colour_that_a_usual_baseline_could_claim(tmp_path, preset):
    for alg in "qmix", "mappo", "vdn":
        own_run(tmp_path / alg, alg=alg, changed={"preset": preset})
    colours = {line.get_color() for line in marl.compare(tmp_path).figure().axes[0].lines}
    assert len(colours - set(USUAL.values())) == 3


@pytest.mark.parametrize("options", [{"smooth": 3}, {"smooth_span": "2.5k"}])
def test_smoothing_spans_the_same_steps_at_any_rate_of_evaluation(tmp_path, options):
    for alg, every in ("often", 100), ("seldom", 1000):
        steps = range(0, 10_001, every)
        own_run(tmp_path / alg, alg=alg, steps=steps, wins=[step / 10_000 for step in steps])
    often, seldom = marl.compare(tmp_path, **options).figure().axes[0].lines
    assert [often.get_ydata()[-1], seldom.get_ydata()[-1]] == pytest.approx([0.88, 0.9])


@pytest.mark.parametrize("until", [None, 2200])
def test_seeds_that_overshoot_their_budget_unequally_end_together(tmp_path, until):
    for seed, end in enumerate((2000, 2100, 2600)):
        own_run(tmp_path / str(seed), seed=seed, steps=(0, 1000 + 200 * seed, end))
    result = marl.compare(tmp_path, until=until)
    assert len(result.figure().axes[0].lines) == 1 and not result.warnings


def test_across_tasks_uses_shared_tasks_and_scales_returns(tmp_path):
    finals = {"a": {"x": (10, 30), "y": (0, 20)}, "b": {"x": (3, 2), "y": (1, 0)}, "c": {"x": (9,)}}
    for env, methods in finals.items():
        for alg, scores in methods.items():
            for seed, score in enumerate(scores):
                folder = tmp_path / f"{env}{alg}{seed}"
                own_run(folder, f"game:{env}", alg, seed, wins=None, returns=(0, 0, score))
    (summary,) = marl.compare(tmp_path).to_dict()["across_tasks"]
    assert summary["tasks"] == ["game:a", "game:b"]
    assert [entry["value"] for entry in summary["iqm"]] == pytest.approx([5 / 6, 1 / 6])
    (pair,) = summary["improvement"]
    assert (pair["label"], pair["over"], pair["value"]) == ("x", "y", 0.875)


def test_names_stay_text_in_every_output(tmp_path):
    names = ["=SUM(A1)", r"_a$\b{$ 5%|[red]"]
    for index, name in enumerate(names):
        own_run(tmp_path / f"runs/{index}", env="game:$x_$", alg=name)
    out = {kind: tmp_path / f"new/out.{kind}" for kind in ("png", "pdf", "svg", "csv", "md", "tex")}
    result = marl.compare(tmp_path / "runs", out=out.values())

    assert Image.open(out["png"]).width > 1000
    assert out["pdf"].read_bytes().startswith(b"%PDF")
    drawn = set(ElementTree.parse(out["svg"]).getroot().itertext())
    assert {"game:$x_$", *(f"{name}, n=1" for name in names)} <= drawn
    rows = list(csv.DictReader(out["csv"].read_text().splitlines()))
    assert [row["label"] for row in rows] == ["'=SUM(A1)", names[1]]
    assert r"\_a\$\textbackslash{}b\{\$ 5\%\textbar{}{[}red{]}" in out["tex"].read_text()
    assert r" \_a\$\\b{\$ 5%\|[red] |" in out["md"].read_text()
    assert names[1] in repr(result)


@pytest.mark.parametrize(
    "options",
    [
        *({"out": "a.jpg"}, {"smooth": 0}, {"statistic": "max"}, {"threshold": 90}),
        *({"ignore": "nil"}, {"highlight": "nil"}, {"colour": {"qmix": "nil"}}, {"columns": 3}),
        *({"final": "fresh"}, {"final": "last:0"}, {"final": "fresh:9", "until": 5}),
        *({"smooth": 2, "smooth_span": 5}, {"plot": "profile"}, {"plot": []}),
        *({"smooth": "50k"}, {"aggregate": "all-tasks"}),
    ],
)
def test_bad_options_are_refused(tmp_path, options):
    with pytest.raises(marl.UserError):
        marl.compare(own_run(tmp_path), **options)


def test_command_prints_only_json_and_never_imports_torch(tmp_path):
    own_run(tmp_path / "runs/seed-0")
    (tmp_path / "runs/seed-1").mkdir()
    script = (
        "import atexit, os, sys; atexit.register(lambda: 'torch' in sys.modules and os._exit(9));"
        "from marl.cli.main import main; main()"
    )
    arguments = ["compare", "runs", "--json", "--out", "a.svg", "--rename", "qmix=QMIX"]
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], cwd=tmp_path, capture_output=True, check=True
    )
    content = json.loads(done.stdout)
    assert (content["runs"][0]["final_win_rate"], content["groups"][0]["label"]) == (1, "QMIX")
    assert content["skipped"] == [{"path": "runs/seed-1", "reason": "The folder is empty."}]
    assert (tmp_path / "a.svg").exists()


def test_our_own_tables_are_not_mistaken_for_damaged_runs(tmp_path):
    own_run(tmp_path / "runs/a")
    own_run(tmp_path / "runs/b", alg="vdn")
    first = marl.compare(tmp_path / "runs", out=tmp_path / "runs/comparison.csv")
    again = marl.compare(tmp_path / "runs")
    assert not again.skipped and again.table.equals(first.table)
    first.frame.to_csv(tmp_path / "frame.csv")
    read = marl.compare(tmp_path / "frame.csv", x_unit="steps")
    assert read.table.loc[:, :"seeds_reaching"].equals(first.table.loc[:, :"seeds_reaching"])


@pytest.mark.parametrize(("columns", "inches"), [(1, 3.25), (2, 6.75)])
def test_one_legend_and_all_text_fit_a_papers_columns(tmp_path, columns, inches):
    algs = ["iql", "vdn", "qmix", "qatten", "dmaq", "qtran_base", "owqmix", "mappo", "long " * 20]
    for task, number in enumerate((9, 8, 4, 2)):
        for index, alg in enumerate(algs[:number]):
            own_run(tmp_path / f"{task}-{index}", f"game:{task}", alg)
    figure = marl.compare(tmp_path, columns=columns).figure()
    figure.draw_without_rendering()
    (legend,) = figure.legends
    assert figure.get_figwidth() == inches and not any(axes.get_legend() for axes in figure.axes)
    assert not legend.get_window_extent().count_overlaps([axes.bbox for axes in figure.axes])
    whole = figure.get_tightbbox()
    assert all(figure.bbox_inches.contains(*corner) for corner in whole.corners())


def test_a_dense_curve_is_drawn_with_few_points_and_all_its_spikes(tmp_path):
    wins = np.full(50_001, 0.5)
    wins[[7, 31_234]] = 0.1, 0.9
    three_arrays(tmp_path, range(len(wins)), list(wins))
    points = marl.compare(tmp_path).figure().axes[0].lines[0].get_xydata().tolist()
    assert len(points) < 2000
    assert all(point in points for point in ([0, 0.5], [7, 0.1], [31_234, 0.9], [50_000, 0.5]))
