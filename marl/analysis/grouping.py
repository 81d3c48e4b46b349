"""Sorting runs into panels (tasks) and groups (seeds of one method), and renaming both."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from marl.analysis.labels import label_methods
from marl.analysis.metrics import MAIN, UNNAMED
from marl.analysis.runs import Curve, Run, Skipped, shared_start, split
from marl.analysis.tasks import RETURNS, rename_envs, sort_into_tasks
from marl.analysis.text import count, metric_title
from marl.common.errors import UserError, unknown
from marl.common.user_code.names import tidy

_TEAM_REWARDS = {"sum": "summed over agents", "mean": "averaged over agents"}


@dataclass
class Group:
    """Runs that differ only in their seeds."""

    label: str
    runs: list[Run]
    """Those that count."""
    curves: list[Curve]
    """Theirs, of the panel's metric."""
    left_out: dict[Run, str] = field(default_factory=dict)
    """The others, each with how it ended, such as "failed at 4k"."""

    @property
    def members(self) -> list[Run]:
        return [*self.runs, *self.left_out]

    @property
    def end(self) -> float:
        """Where its line stops: the first end among the seeds that went all the way.

        Seeds overshoot a budget unequally, as they play whole episodes.
        """
        last = max(curve.x[-1] for curve in self.curves)
        budget = max(run.budget or 0 for run in self.runs)

        def arrived(run: Run, curve: Curve) -> bool:
            if run.cut_short or curve.x[-1] >= 0.98 * last:
                return True
            if run.unit == "seconds":
                return False
            return curve.x[-1] >= budget if budget else last - curve.x[-1] < curve.spacing

        pairs = zip(self.runs, self.curves, strict=True)
        return float(min(curve.x[-1] for run, curve in pairs if arrived(run, curve)))

    @property
    def scoring(self) -> str:
        """How its seeds were scored, where that is not as asked."""
        ways = Counter(run.scoring for run in self.runs if run.scoring)
        return "; ".join(
            way if number == len(self.runs) else f"{way} in {number} of {len(self.runs)} seeds"
            for way, number in ways.items()
        )

    @property
    def note(self) -> str:
        """What a reader of its score must know."""
        ends = [
            f"{'a seed' if run.seed is None else f'seed {run.seed}'} {ending}"
            for run, ending in self.left_out.items()
        ]
        if len(ends) > 5:
            ends[4:] = [f"and {len(ends) - 4} more"]
        parts = [f"left out of the score: {', '.join(ends)}"] if ends else []
        if any(run.complete is False for run in self.runs):
            parts.append("no seed has finished, so the score is not final")
        return "; ".join(parts)


@dataclass
class Panel:
    task: str
    metric: str
    unit: str
    groups: list[Group]
    returns: str | None = None
    """How returns join the agents' rewards, where a comparison has several ways."""
    baselines: dict[str, float] = field(default_factory=dict)

    @property
    def runs(self) -> list[Run]:
        return [run for group in self.groups for run in group.members]

    @property
    def suite(self) -> str:
        return max(run.suite for run in self.runs)

    @property
    def measure(self) -> str:
        title = "Return" if any(run.untested for run in self.runs) else metric_title(self.metric)
        return f"{title}, {self.returns}" if self.returns else title

    def drawn(self) -> Iterator[tuple[Group, Run, Curve]]:
        """Every curve, whether it counts or not."""
        for group in self.groups:
            for run in group.members:
                if self.metric in run.curves:
                    yield group, run, run.curves[self.metric]


def arrange(
    runs: list[Run], metric: str | None, rename: Mapping[str, str], ignore: Collection[str]
) -> tuple[list[Panel], list[Skipped]]:
    """Return the panels in name order, and the runs that lack their panel's metric."""
    _ignore(runs, ignore)
    rename = {tidy(old): new for old, new in rename.items()}
    names = {name for run in runs for name in (run.env, tidy(run.alg), run.name)}
    rename_envs(runs, rename)
    _shorten_folders(runs)

    tasks, titles = sort_into_tasks(runs, rename)
    panels, skipped = list[Panel](), list[Skipped]()
    for task in sorted(tasks, key=natural):
        for members in split(tasks[task], lambda run: run.unit).values():
            try:
                shown = metric or _default_metric(members)
            except UserError as error:
                skipped += [Skipped(run.path, str(error)) for run in members if run.curves]
                continue
            lacking = [run for run in members if run.curves and shown not in run.curves]
            skipped += [Skipped(run.path, f"It has no {shown}.") for run in lacking]
            panels += _panels(task, shown, [r for r in members if shown in r.curves or r.failed])
    _name_returns(panels)

    labels = label_methods([[group.members[0] for group in panel.groups] for panel in panels])
    for name in set(rename) - (names := names | titles | set(labels.values())):
        raise unknown("name to rename", name, sorted(names))
    for panel in panels:
        _name_groups(panel, labels, rename)
    return panels, skipped


def natural(name: str) -> list[Any]:
    """A sort key that puts "size=8" before "size=16"."""
    parts = re.split(r"(\d{1,18}(?:\.\d+)?(?:e-?\d{1,2})?)", name.lower())
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]


def _ignore(runs: list[Run], ignore: Collection[str]) -> None:
    for run in runs:
        # An extended run's schedule is its first budget.
        implied = {"schedule_steps"} - run.changed if "steps" in ignore else set()
        dropped = {*ignore, *implied}
        run.settings = {key: value for key, value in run.settings.items() if key not in dropped}


def _panels(task: str, metric: str, runs: list[Run]) -> Iterator[Panel]:
    """One panel, unless some returns are sums and others means over an unknown number."""
    mixed = metric in RETURNS and {"sum", "mean"} <= {run.team_reward for run in runs}
    for run in runs:
        run.untested &= metric == "return"
    for members in split(runs, lambda run: mixed and run.team_reward).values():
        if any(metric in run.curves for run in members):
            groups = [_group(same, metric) for same in split(members, Run.method).values()]
            yield Panel(task, metric, members[0].unit, groups)


def _group(runs: list[Run], metric: str) -> Group:
    """A seed that stopped short has no final score. Live ones count until the first finishes."""
    curves = {run: run.curves[metric] for run in runs if metric in run.curves}
    ends = sorted(curve.x[-1] for run, curve in curves.items() if not run.failed)
    any_complete = any(run.complete for run in curves)
    left_out = {}
    for run in runs:
        x = curves[run].x if run in curves else None
        if x is None or (run.failed and not x[-1]):
            left_out[run] = "failed at the start"
        elif run.failed:
            left_out[run] = f"failed after {count(x[-1])}"
        elif run.complete is False and any_complete:
            left_out[run] = f"unfinished at {count(x[-1])}"
        elif not run.complete and run.unit not in ("seconds", "episodes"):
            next_due = 2 * x[-1] - x[-2:][0]
            if next_due < 0.9 * ends[len(ends) // 2]:
                left_out[run] = f"stopped at {count(x[-1])}"
    counted = [run for run in runs if run not in left_out]
    return Group("", counted, [curves[run] for run in counted], left_out)


def _name_returns(panels: list[Panel]) -> None:
    panels = [panel for panel in panels if panel.metric in RETURNS]
    runs = [run for panel in panels for run in panel.runs]
    if {"sum", "mean"} <= {run.team_reward for run in runs} or any(r.scaled_by > 1 for r in runs):
        for panel in panels:
            panel.returns = _TEAM_REWARDS.get(max(run.team_reward or "" for run in panel.runs))


def _name_groups(panel: Panel, labels: Mapping[Run, str], rename: Mapping[str, str]) -> None:
    for group in panel.groups:
        run = group.members[0]
        name = rename.get(run.name, rename.get(tidy(run.alg), run.name))
        group.label = rename.get(labels[run], name + labels[run].removeprefix(run.name))
    if len({group.label for group in panel.groups}) < len(panel.groups):
        raise UserError(
            f"--rename gives two methods on {panel.task} the same name. To pool runs whose "
            "settings differ, use --ignore KEY."
        )
    panel.groups.sort(key=lambda group: natural(group.label))


def _shorten_folders(runs: list[Run]) -> None:
    """Some runs are told apart by folder. Drop the part that all of them share."""
    placed = [run for run in runs if isinstance(run.settings.get("folder"), Path)]
    shared = len(shared_start([run.settings["folder"] for run in placed]).parts)
    for run in placed:
        run.settings["folder"] = "/".join(run.settings["folder"].parts[shared:]) or "."


def _default_metric(runs: list[Run]) -> str:
    counts = Counter(name for run in runs for name in run.curves)
    for names in MAIN[:2], MAIN[2:], [UNNAMED], list(counts) * (len(counts) == 1):
        if usual := [name for name in names if name in counts]:
            return max(usual, key=counts.__getitem__)
    listed = ", ".join(list(counts)[:12]) + ", ..." * (len(counts) > 12)
    advice = " If each column is a method, give --group-by columns."
    raise UserError(
        f"It is unclear which figure to show: {listed}. Choose one with --metric."
        + advice * any(run.format == "CSV" for run in runs)
    )
