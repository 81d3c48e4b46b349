"""A paper's table and report: what is bold, what is said, and that names stay text."""

import base64
import html
import re
import shlex
import shutil
import subprocess
import unicodedata

import numpy as np
import pytest
from scipy import stats

import marl
from marl.analysis import statistics
from marl.analysis.latex import escaped
from tests.analysis.files import own_run, sacred
from tests.analysis.results import texts

SCORES = {
    "3m": {"qmix": (0.9, 0.95, 1), "vdn": (0.8, 0.9, 1), "iql": (0.1, 0.2, 0.3)},
    "8m": {"qmix": (0.7, 0.75, 0.8), "vdn": (0.9, 0.91, 0.92), "iql": (0.2, 0.3, 0.4)},
    "corridor": {"qmix": (0.3, 0.4, 0.5), "vdn": (0, 0, 0)},
}


def study(folder, scores=SCORES):
    for task, methods in scores.items():
        for index, (alg, finals) in enumerate(methods.items()):
            for seed, final in enumerate(finals):
                run = folder / f"{task}/{index}/{seed}"
                own_run(run, f"battle:{task}", alg, seed, wins=(0, 0, final))
    return folder


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return study(tmp_path_factory.mktemp("study"))


def markdown(runs, folder, **options):
    marl.compare(runs, out=folder / "table.md", **options)
    text = (folder / "table.md").read_text()
    rows = [line.strip("|").split(" | ") for line in text.splitlines() if line.startswith("| ")]
    return text, [[cell.strip() for cell in row] for row in rows]


def test_tasks_by_methods_with_the_best_and_their_equals_in_bold(runs, tmp_path):
    text, (header, *rows) = markdown(runs, tmp_path, highlight="QMIX", baseline="rule=0.99")
    assert header == ["Task", "Budget", "rule", "iql", "vdn", "***qmix***"]
    assert [[cell.split(" [")[0] for cell in row] for row in rows] == [
        ["battle:3m", "2k", "0.99", "0.20", "**0.90**", "**0.95**"],
        ["battle:8m", "2k", "0.99", "0.30", "**0.91**", "0.75"],
        ["battle:corridor", "2k", "0.99", "-", "0.00", "**0.40**"],
        ["IQM of 2 tasks", "", "-", "0.25", "**0.91**", "**0.85**"],
    ]
    assert rows[1][3] == "0.30 [0.25, 0.35]"
    assert "built-in simulator" in text and "left out of the aggregate: battle:corridor" in text


def test_scores_that_read_the_same_as_the_best_are_bold(tmp_path):
    study(tmp_path / "runs", {"3m": {"qmix": (1, 1, 1), "vdn": (0.998, 0.998, 0.998)}})
    _, (_, row) = markdown(tmp_path / "runs", tmp_path)
    assert [cell.split(" [")[0] for cell in row[2:]] == ["**1.00**", "**1.00**"]


def test_nothing_is_bold_where_more_is_not_known_to_be_better(runs, tmp_path):
    assert "**" not in markdown(runs, tmp_path, metric="loss")[0]


def test_a_single_seed_is_never_called_an_equal(tmp_path):
    runs = study(tmp_path / "runs", {"3m": {"a": (0.8, 0.9, 1), "b": (0.89,), "c": (0, 0.5, 1)}})
    text, (_, row) = markdown(runs, tmp_path)
    assert row[2:] == ["**0.90** [0.85, 0.95]", "0.89 n=1", "**0.50** [0.25, 0.75]"]
    assert "single seed allows no test" in text


def test_the_test_is_welchs():
    rng = np.random.default_rng(0)
    pairs = [(rng.normal(0, 0.3, 3), rng.normal(1, 1, 5)) for _ in range(60)]
    results = [stats.ttest_ind(*pair, equal_var=False) for pair in pairs]
    expected = [result.pvalue < 0.05 and result.statistic < 0 for result in results]
    assert [statistics.significantly_below(*pair) for pair in pairs] == expected
    assert 10 < sum(expected) < 50
    assert not statistics.significantly_below(np.ones(3), np.ones(2))


def test_the_gap_between_like_methods_has_both_their_noise():
    tasks = [np.linspace(0, 1, 20)] * 2
    one, gap = statistics.interquartile_mean(tasks), statistics.iqm_gap(tasks, tasks)
    assert gap.high - gap.low == pytest.approx(2**0.5 * (one.high - one.low), rel=0.1)


def test_a_profile_weighs_tasks_alike():
    tasks = [np.array([0.2, 0.6]), np.array([0.0, 0.5, 0.9, 0.9])]
    share, low, high = statistics.performance_profile(tasks, np.array([-1, 0, 0.5, 0.9]))
    assert share == pytest.approx([1, 0.875, 0.5, 0])
    assert low[2] < 0.5 < high[2]


@pytest.mark.parametrize(
    ("aggregate", "methods", "dropped", "said"),
    [
        ("all-methods", 3, ["battle:corridor"], "battle:corridor (--aggregate all-tasks"),
        ("all-tasks", 2, [], "and so left out: iql"),
    ],
)
def test_the_figure_says_what_the_aggregate_drops(runs, aggregate, methods, dropped, said):
    result = marl.compare(runs, aggregate=aggregate, plot=["aggregate", "profile"])
    (summary,) = result.to_dict()["across_tasks"]
    assert (len(summary["iqm"]), summary["tasks_left_out"]) == (methods, dropped)
    figure = result.figure()
    points = [line.get_xdata()[0] for line in figure.axes[0].lines]
    assert points == [entry["value"] for entry in summary["iqm"]]
    assert len(figure.axes[1].lines) == methods
    assert said in " ".join(figure.get_supxlabel().split())
    assert ("Performance profile · 2 of 3 battle tasks" in texts(figure)) == bool(dropped)


def test_latex_spells_symbols_and_accents():
    assert escaped("TD(λ) ≥ é--中²") == (
        r"TD($\lambda$) $\geq$ \'{e}-{}-{[}U+4E2D{]}\textsuperscript{2}"
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdfLaTeX")
def test_tables_compile_with_booktabs_alone_and_fit_the_page(tmp_path):
    names = [
        "TD(λ) ≥ 1",
        r"\input{x} 5% #1 & $_^~",
        "[a]*",
        "中文 😀",
        *(f"m{n}" for n in range(6)),
    ]
    runs = study(tmp_path / "runs", {task: dict.fromkeys(names, (0, 1)) for task in ("a_b", "[c]")})
    marl.compare(runs, out=tmp_path / "paper.tex", highlight=names[0])
    marl.compare(runs, out=tmp_path / "details.tex", table="details")
    characters = (chr(code) for code in range(32, 0x2300))
    known = [c for c in characters if c.isprintable() and unicodedata.category(c)[0] != "M"]
    symbols = "\n".join(rf"\setbox0\hbox{{{escaped(c)}}}" for c in known)
    (tmp_path / "main.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}"
        rf"\input{{paper}}\input{{details}}{symbols}\end{{document}}"
    )
    command = ["pdflatex", "-interaction=batchmode", "-halt-on-error", "-no-shell-escape", "main"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    log = (tmp_path / "main.log").read_text(errors="replace")
    assert done.returncode == 0, log[-1500:]
    assert not re.findall("Overfull.*|Float too large.*|Missing character.*", log)


def test_the_report_stands_alone_and_its_commands_name_each_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = '<script>alert("&")</script>'
    odd = own_run(tmp_path / "-it's $(a) <b>;/0", alg=name, changed={"lr": 0.5, "note": name})
    secret = own_run(tmp_path / "old", seed=1, implied={"env.obs_password": "hunter2-hunter2"})
    sacred(tmp_path / "sacred/1")
    marl.compare(".", out="report.html")
    page = (tmp_path / "report.html").read_text()

    assert "<script" not in page and html.escape(name) in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert [source.partition(";")[0] for source in sources] == [
        "data:image/svg+xml",
        "data:application/yaml",
    ]
    picture, config = (base64.b64decode(source.partition(",")[2]) for source in sources)
    assert config == (odd / "config.yaml").read_bytes() and b"<svg" in picture
    assert "hunter2" not in page
    assert re.search(r">lr</td><td[^>]*>0.5</td><td[^>]*>0.003</td>", page)
    assert ">her</td>" not in page
    commands = [shlex.split(html.unescape(line)) for line in re.findall("<pre>(.*)</pre>", page)]
    assert [tmp_path / words[3] for words in commands] == [r / "config.yaml" for r in (odd, secret)]
    assert len({words[5] for words in commands}) == 2
