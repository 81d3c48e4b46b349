"""Sorting runs into panels (tasks) and groups (seeds of one method), and renaming both."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from marl.analysis.labels import label_methods
from marl.analysis.runs import OWN_FORMAT, Curve, Run, Skipped, differing, shared_start, split
from marl.analysis.text import described
from marl.common.errors import UserError, unknown


@dataclass
class Group:
    """Runs that differ only in their seeds, and their curves of the panel's metric."""

    label: str
    runs: list[Run]
    curves: list[Curve]


@dataclass
class Panel:
    task: str
    metric: str
    unit: str
    groups: list[Group]

    @property
    def runs(self) -> list[Run]:
        return [run for group in self.groups for run in group.runs]

    @property
    def suite(self) -> str:
        return max(run.suite for run in self.runs)


def arrange(
    runs: list[Run], metric: str | None, rename: Mapping[str, str], ignore: Collection[str]
) -> tuple[list[Panel], list[Skipped]]:
    """Return the panels in name order, and the runs that lack their panel's metric."""
    keys = {key for run in runs for key in run.settings}
    for key in set(ignore) - keys:
        raise unknown("setting to ignore", key, sorted(keys))
    for run in runs:
        # An extended run's schedule is its first budget.
        implied = {"schedule_steps"} - run.changed if "steps" in ignore else set()
        dropped = {*ignore, *implied}
        run.settings = {key: value for key, value in run.settings.items() if key not in dropped}
    names = {run.env for run in runs}
    _rename_envs(runs, rename)
    _shorten_folders(runs)

    tasks = _tasks(runs)
    panels, skipped = [], []
    for task in sorted(tasks, key=natural):
        names |= {task, *(run.alg for run in tasks[task])}
        for unit, members in split(tasks[task], lambda run: run.unit).items():
            shown = metric or _default_metric(members)
            skipped += [
                Skipped(r.path, f"It has no {shown}.") for r in members if shown not in r.curves
            ]
            methods = split((run for run in members if shown in run.curves), Run.method)
            groups = [
                Group("", same, [run.curves[shown] for run in same]) for same in methods.values()
            ]
            if groups:
                title = rename.get(task, task) if task != members[0].env else task
                panels.append(Panel(title, shown, unit, groups))

    labels = label_methods([[group.runs[0] for group in panel.groups] for panel in panels])
    names.update(labels.values())
    for name in set(rename) - names:
        raise unknown("name to rename", name, sorted(names))
    for panel in panels:
        _name_groups(panel, labels, rename)
    return panels, skipped


def natural(name: str) -> list[Any]:
    """A sort key that puts "size=8" before "size=16"."""
    parts = re.split(r"(\d{1,18}(?:\.\d+)?(?:e-?\d{1,2})?)", name.lower())
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]


def family(env: str) -> str:
    return env.partition(":")[0] if ":" in env else ""


def _rename_envs(runs: list[Run], rename: Mapping[str, str]) -> None:
    """Runs whose environments get the same name share a panel."""
    for name, members in split(runs, lambda run: rename.get(run.env, run.env)).items():
        families = {family(name), *(family(run.env) for run in members)}
        if "battle" in families and families & {"smac", "smacv2"}:
            raise UserError(f"--rename to {name} would pool the simulator with StarCraft II.")
        for run in members:
            run.suite = family(run.env) or family(name)
            run.env = name


def _name_groups(panel: Panel, labels: Mapping[Run, str], rename: Mapping[str, str]) -> None:
    for group in panel.groups:
        alg, label = group.runs[0].alg, labels[group.runs[0]]
        group.label = rename.get(label, rename.get(alg, alg) + label.removeprefix(alg))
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
    usual = [name for name in ("win_rate", "return") if name in counts]
    return max(usual or counts, key=lambda name: counts[name])


def _tasks(runs: list[Run]) -> dict[str, list[Run]]:
    """Other options make another task. Runs that changed none keep the environment's name."""
    tasks = defaultdict(list)
    for env, members in split(runs, lambda run: run.env).items():
        own = [run for run in members if run.format == OWN_FORMAT]
        changed = {key for run in own for key in run.changed}
        keys = differing(own, [key for key in changed if key.startswith("env.")])
        plain = {run.values(keys) for run in own if not run.changed & set(keys)}
        for run in members:
            values = run.values(keys)
            if run.format != OWN_FORMAT or plain == {values}:
                tasks[env].append(run)
            else:
                pairs = zip(keys, values, strict=True)
                tasks[described(env, [f"{k[4:]}={v}" for k, v in pairs])].append(run)
    return tasks
