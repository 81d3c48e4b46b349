"""Final scores on each task, and across the tasks of a suite."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from marl.analysis import statistics
from marl.analysis.grouping import Group, Panel, natural
from marl.analysis.options import Options
from marl.analysis.runs import Curve, Run, split
from marl.analysis.statistics import Estimate
from marl.analysis.text import with_origin

DEFAULT_WIN_THRESHOLD = 0.9
MAX_PAIRED_METHODS = 12
BASELINE = "baseline"
COLUMNS = (
    *("env", "alg", "label", "seeds", "metric", "statistic", "final", "low", "high", "interval"),
    *("x_unit", "shortest", "longest", "threshold", "to_threshold", "seeds_reaching"),
    *(
        "preset",
        "agent",
        "centralised_execution",
        "returns",
        "seeds_left_out",
        "note",
        "final_from",
    ),
)


@dataclass
class AcrossTasks:
    """Methods compared on the same tasks, all of one suite."""

    suite: str
    metric: str
    tasks: list[str]
    normalised: bool
    """Whether each task's final scores were scaled from its worst run (0) to its best (1)."""
    iqm: dict[str, Estimate]
    improvement: dict[tuple[str, str], Estimate]
    left_out: list[str]
    """The suite's other methods, each of which lacks one of the tasks."""

    tasks_left_out: list[str]
    """The suite's other tasks, each of which one of the methods lacks."""
    samples: dict[str, list[np.ndarray]]
    """Each method's scores [seeds] on each task."""
    panels: list[Panel]
    """All of the suite's."""

    @property
    def scope(self) -> str:
        """The tasks that it covers, and on what scale."""
        scale = ", scaled from each task's worst run (0) to its best (1)" * self.normalised
        return with_origin(", ".join(self.tasks), self.suite) + scale

    def omissions(self, aggregate: str | None = None) -> list[str]:
        """What it leaves out. Given the `aggregate` that was chosen, it offers the other."""
        notes = []
        if self.tasks_left_out:
            offer = " (--aggregate all-tasks drops methods instead)" * (aggregate == "all-methods")
            notes.append(
                "Tasks that some method lacks are left out of the aggregate: "
                f"{', '.join(self.tasks_left_out)}{offer}."
            )
        if self.left_out:
            notes.append(
                f"Not run on all aggregated tasks, and so left out: {', '.join(self.left_out)}."
            )
        return notes

    def to_dict(self) -> dict[str, Any]:
        shown = {
            key: value for key, value in vars(self).items() if key not in ("samples", "panels")
        }
        return shown | {
            "iqm": [{"label": label, **value._asdict()} for label, value in self.iqm.items()],
            "improvement": [
                {"label": label, "over": other, **value._asdict()}
                for (label, other), value in self.improvement.items()
            ],
        }


def finals(group: Group, metric: str) -> np.ndarray:
    """Sorted, so that no bootstrap interval depends on the order in which files were read."""
    return np.sort([run.final(metric) or 0.0 for run in group.runs])


def score_rows(panel: Panel, options: Options) -> list[dict[str, Any]]:
    """The table's rows for one task: its methods, then its baselines. Nothing is smoothed."""
    threshold = options.threshold
    if threshold is None and panel.metric.endswith("win_rate"):
        threshold = DEFAULT_WIN_THRESHOLD
    blank = dict.fromkeys(COLUMNS) | {
        "env": panel.task,
        "metric": panel.metric,
        "x_unit": panel.unit,
        "threshold": threshold,
        "seeds": 0,
        "seeds_left_out": 0,
        "centralised_execution": False,
        "returns": panel.returns,
    }
    return [
        blank | _group_row(group, panel.metric, options, threshold) for group in panel.groups
    ] + [
        blank | {"alg": label, "label": label, "statistic": BASELINE, "final": value}
        for label, value in panel.baselines.items()
    ]


def _group_row(
    group: Group, metric: str, options: Options, threshold: float | None
) -> dict[str, Any]:
    first, statistic = group.members[0], options.statistic
    row = {
        "alg": first.alg,
        "label": group.label,
        "seeds": len(group.runs),
        "statistic": statistic,
        "interval": statistics.STATISTICS[statistic][1],
        "preset": first.preset,
        "agent": first.agent,
        "centralised_execution": first.centralised,
        "seeds_left_out": len(group.left_out),
        "note": "; ".join(filter(None, [group.note, group.scoring])) or None,
        "final_from": f"{options.final.kind}:{options.final.size}",
    }
    if group.runs:
        ends = [float(curve.x[-1]) for curve in group.curves]
        row |= zip(
            ("final", "low", "high"),
            statistics.estimate(finals(group, metric), statistic),
            strict=True,
        )
        row |= {"shortest": min(ends), "longest": max(ends)}
    if group.runs and threshold is not None:
        curves = [
            _unrefuted(run, curve) if threshold >= run.targets.get(metric, np.inf) else curve
            for run, curve in zip(group.runs, group.curves, strict=True)
        ]
        row["to_threshold"], row["seeds_reaching"] = statistics.time_to_reach(curves, threshold)
    return row


def _unrefuted(run: Run, curve: Curve) -> Curve:
    """A run that went on after meeting its stopping target had failed to confirm it."""
    return curve.select((curve.x == curve.x[-1]) & (not run.cut_short))


def by_suite(panels: list[Panel]) -> list[list[Panel]]:
    """The panels whose scores can be pooled. Those of the simulator and the game never are."""
    return list(split(panels, lambda p: (p.suite, p.metric, p.unit, p.returns)).values())


def across_tasks(panels: list[Panel], aggregate: str) -> list[AcrossTasks]:
    """One summary per suite in which some method has two tasks or more."""
    summaries = []
    for members in by_suite(panels):
        suite, metric = members[0].suite, members[0].metric
        scores = {p.task: {g.label: finals(g, metric) for g in p.groups if g.runs} for p in members}
        added = {g.label for p in members for g in p.groups if g.members[0].reference}
        labels, tasks = _common_ground(scores, added, aggregate)
        if len(tasks) < 2:
            continue
        normalised = not metric.endswith("win_rate")
        samples: dict[str, list[np.ndarray]] = {label: [] for label in labels}
        for task in tasks:
            pooled = np.concatenate([scores[task][label] for label in labels])
            low, span = (pooled.min(), np.ptp(pooled) or 1) if normalised else (0, 1)
            for label in labels:
                samples[label].append((scores[task][label] - low) / span)
        iqm = {label: statistics.interquartile_mean(samples[label]) for label in labels}
        ranked = sorted(labels, key=lambda label: -iqm[label].value)
        improvement = {
            (a, b): statistics.probability_of_improvement(samples[a], samples[b])
            for a, b in combinations(ranked[:MAX_PAIRED_METHODS], 2)
        }
        if len(labels) > 1 or not normalised:
            ordered = {label: iqm[label] for label in ranked}
            others = {group.label for panel in members for group in panel.groups} - set(labels)
            left_out = sorted(others, key=natural)
            dropped = [task for task in scores if task not in tasks]
            found = (ordered, improvement, left_out, dropped, samples, members)
            summaries.append(AcrossTasks(suite, metric, tasks, normalised, *found))
    return summaries


def _common_ground(
    scores: dict[str, dict[str, np.ndarray]], added: set[str], aggregate: str
) -> tuple[list[str], list[str]]:
    """The methods and tasks to aggregate. The reference runs, `added`, never cost a user a task."""
    choose = _most_tasks if aggregate == "all-tasks" else _most_methods
    ours = {task: {k: some[k] for k in some.keys() - added} for task, some in scores.items()}
    _, tasks = choose(ours)
    if len(tasks) < 2:
        return choose(scores)
    return sorted(set.intersection(*(set(scores[task]) for task in tasks)), key=natural), tasks


def _most_tasks(scores: dict[str, dict[str, np.ndarray]]) -> tuple[list[str], list[str]]:
    """The most tasks that any method ran on, and the methods that ran on them all."""
    labels = sorted({label for some in scores.values() for label in some}, key=natural)
    covered = split(labels, lambda label: tuple(task for task in scores if label in scores[task]))
    tasks = max(covered, key=lambda tasks: (len(tasks), len(covered[tasks])), default=())
    return covered.get(tasks, []), list(tasks)


def _most_methods(scores: dict[str, dict[str, np.ndarray]]) -> tuple[list[str], list[str]]:
    """The most methods that all ran on two tasks or more, and the tasks that they share."""
    shared = (frozenset(a.keys() & b.keys()) for a, b in combinations(scores.values(), 2))
    grounds = [
        (sorted(labels, key=natural), [task for task in scores if labels <= scores[task].keys()])
        for labels in dict.fromkeys(shared)
        if labels
    ]
    return max(grounds, key=lambda ground: tuple(map(len, ground)), default=([], []))
