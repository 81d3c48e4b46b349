"""A paper's table: tasks by methods, the best in bold, and a row across tasks."""

from collections import Counter
from collections.abc import Iterator
from string import ascii_lowercase

from marl.analysis.caption import made_by
from marl.analysis.grouping import Panel, natural
from marl.analysis.options import Options
from marl.analysis.scores import BASELINE, AcrossTasks, by_suite, finals, score_rows
from marl.analysis.statistics import STATISTICS, Estimate, iqm_gap, significantly_below
from marl.analysis.tables import Row, Table, budget_of, decimals_for, with_interval
from marl.analysis.text import SUITES, X_TITLES, described

LEADING = 2  # the task and its budget


def paper_tables(
    panels: list[Panel], summaries: list[AcrossTasks], options: Options
) -> list[Table]:
    """One for each kind of environment."""
    return [
        _table(some, next((s for s in summaries if s.panels[0] is some[0]), None), options)
        for some in by_suite(panels)
    ]


def _table(panels: list[Panel], summary: AcrossTasks | None, options: Options) -> Table:
    tasks = [{row["label"]: row for row in score_rows(panel, options)} for panel in panels]
    scores = [row for task in tasks for row in task.values()]
    methods = {group.label for panel in panels for group in panel.groups}
    labels = sorted(
        {row["label"] for row in scores},
        key=lambda label: (label in options.highlight, label in methods, natural(label), label),
    )
    seeds = Counter(row["seeds"] for row in scores if row["statistic"] != BASELINE)
    usual = seeds.most_common(1)[0][0]
    remarks = dict.fromkeys(row["note"] for row in scores if row["note"])
    marks = {
        note: f"({ascii_lowercase[index % 26] * (1 + index // 26)})"
        for index, note in enumerate(remarks)
    }

    rows, best = [], [_best_on_task(panel, task) for panel, task in zip(panels, tasks, strict=True)]
    for panel, task in zip(panels, tasks, strict=True):
        found = list(task.values())
        cells = {row["label"]: _cell(row, decimals_for(found), usual, marks) for row in found}
        rows.append([panel.task, budget_of(found), *(cells.get(label, "-") for label in labels)])
    notes = [f"{mark} {note[0].upper()}{note[1:]}." for note, mark in marks.items()]
    if summary:
        cells = {label: with_interval(value) for label, value in summary.iqm.items()}
        title = f"IQM of {len(summary.tasks)} tasks"
        rows.append([title, "", *(cells.get(label, "-") for label in labels)])
        best.append(_best_overall(summary))
        notes += summary.omissions()
    if not panels[0].metric.endswith(("win_rate", "return")):
        best = []  # of a loss or a length, it is not known which end is the better
    return Table(
        " ".join(_caption(panels[0], summary, options, seeds, any(best))),
        ["Task", "Budget", *labels],
        rows,
        LEADING,
        [*notes, *made_by(panels)],
        bold={(row, LEADING + labels.index(one)) for row, some in enumerate(best) for one in some},
        highlighted=[LEADING + labels.index(one) for one in options.highlight if one in labels],
        has_total=summary is not None,
    )


def _cell(row: Row, decimals: int, usual_seeds: int, marks: dict[str, str]) -> str:
    estimate = Estimate(row["final"], row["low"], row["high"])
    parts = ["-" if row["final"] is None else with_interval(estimate, decimals)]
    if row["statistic"] != BASELINE and row["seeds"] != usual_seeds:
        parts.append(f"n={row['seeds']}")
    return " ".join(parts + ([marks[row["note"]]] if row["note"] else []))


def _best_on_task(panel: Panel, rows: dict[str, Row]) -> list[str]:
    """The highest as printed, and those that a test does not put below. One method beats none."""
    scores = {group.label: finals(group, panel.metric) for group in panel.groups if group.runs}
    if len(scores) < 2:
        return []
    decimals = decimals_for(list(rows.values()))
    shown = {label: round(rows[label]["final"], decimals) for label in scores}
    tied = [label for label in scores if shown[label] == max(shown.values())]
    best = max((scores[label] for label in tied), key=lambda some: (some.mean(), len(some)))
    return [
        label
        for label, ours in scores.items()
        if label in tied or (min(len(ours), len(best)) > 1 and not significantly_below(ours, best))
    ]


def _best_overall(summary: AcrossTasks) -> list[str]:
    first, *others = summary.iqm
    gaps = {label: iqm_gap(summary.samples[first], summary.samples[label]) for label in others}
    close = [
        label for label, gap in gaps.items() if (gap.value if gap.low is None else gap.low) <= 1e-12
    ]
    return [first, *close] if others else []


def _caption(
    panel: Panel, summary: AcrossTasks | None, options: Options, seeds: Counter[int], ranked: bool
) -> Iterator[str]:
    centre, interval = STATISTICS[options.statistic]
    usual = seeds.most_common(1)[0][0]
    over = f"{usual} seed{'s' * (usual != 1)}{' unless n is given' * (len(seeds) > 1)}"
    spread = f"{centre} [{interval}] of " * (max(seeds) > 1)
    measure = described(panel.measure, [SUITES[panel.suite]] if panel.suite in SUITES else [])
    yield f"{measure} {options.final.title}: {spread}{over}."
    yield f"Budgets are in {X_TITLES[panel.unit].lower()}."
    if ranked:
        yield (
            "Bold: the highest, and those not significantly worse (Welch's t-test of the means, "
            "two-sided, p \u2265 0.05, uncorrected)."
        )
        if 1 in seeds:
            yield "A single seed allows no test, so beside one only the highest is bold."
    if summary:
        scale = ", each scaled from its worst run (0) to its best (1)" * summary.normalised
        yield f"IQM: interquartile mean across tasks{scale} [95% stratified bootstrap interval]."
        if ranked:
            yield "It is bold unless that interval of its gap to the highest lies above 0."
