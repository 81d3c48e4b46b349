"""Sorting runs into panels (tasks) and groups (seeds of one method), and naming both."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeVar

from marl.analysis.runs import OWN_FORMAT, Curve, Run, Skipped
from marl.errors import UserError, unknown

MAX_LABEL_SETTINGS = 3
K = TypeVar("K", bound=Hashable)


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


def arrange(
    runs: list[Run], metric: str | None, rename: Mapping[str, str], ignore: Collection[str]
) -> tuple[list[Panel], list[Skipped]]:
    """Return the panels in name order, and the runs that lack their panel's metric."""
    keys = {key for run in runs for key in run.settings}
    for key in set(ignore) - keys:
        raise unknown("setting to ignore", key, sorted(keys))
    for run in runs:
        run.settings = {key: value for key, value in run.settings.items() if key not in ignore}
    names = {run.env for run in runs}
    _rename_envs(runs, rename)
    _shorten_folders(runs)

    tasks = _tasks(runs)
    formats = {alg: {r.format for r in some} for alg, some in split(runs, lambda r: r.alg).items()}
    varied = {key for members in tasks.values() for key in _varied_by_user(members)}
    panels, skipped = [], []
    for task in sorted(tasks, key=natural):
        for unit, members in split(tasks[task], lambda run: run.unit).items():
            shown = metric or _default_metric(members)
            skipped += [
                Skipped(r.path, f"It has no {shown}.") for r in members if shown not in r.curves
            ]
            labelled = _labelled([run for run in members if shown in run.curves], formats, varied)
            names |= {task, *labelled, *(run.alg for run in members)}
            groups = [
                Group(_renamed(label, same[0].alg, rename), same, [r.curves[shown] for r in same])
                for label, same in labelled.items()
            ]
            if len({group.label for group in groups}) < len(groups):
                raise UserError(
                    f"--rename gives two methods on {task} the same name. To pool runs whose "
                    "settings differ, use --ignore KEY."
                )
            if groups:
                title = rename.get(task, task) if task != members[0].env else task
                groups.sort(key=lambda group: natural(group.label))
                panels.append(Panel(title, shown, unit, groups))
    for name in set(rename) - names:
        raise unknown("name to rename", name, sorted(names))
    return panels, skipped


def split(runs: Iterable[Run], key: Callable[[Run], K]) -> dict[K, list[Run]]:
    parts = defaultdict(list)
    for run in runs:
        parts[key(run)].append(run)
    return parts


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


def _renamed(label: str, alg: str, rename: Mapping[str, str]) -> str:
    return rename.get(label, rename.get(alg, alg) + label.removeprefix(alg))


def _shorten_folders(runs: list[Run]) -> None:
    """Runs without settings are told apart by folder. Drop the part that all of them share."""
    placed = [run for run in runs if isinstance(run.settings.get("folder"), Path)]
    folders = [run.settings["folder"].parts for run in placed]
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, zip(*folders, strict=False))))
    for run, parts in zip(placed, folders, strict=True):
        run.settings["folder"] = "/".join(parts[shared:]) or "."


def _default_metric(runs: list[Run]) -> str:
    counts = Counter(name for run in runs for name in run.curves)
    usual = [name for name in ("win_rate", "return") if name in counts]
    return max(usual or counts, key=lambda name: counts[name])


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _values(run: Run, keys: Iterable[str]) -> tuple[str, ...]:
    return tuple(_text(run.settings.get(key)) for key in keys)


def differing(runs: list[Run], keys: Iterable[str] | None = None) -> list[str]:
    """Those of `keys`, or of all settings, on which the runs disagree."""
    if all(run.settings == runs[0].settings for run in runs):
        return []
    if keys is None:
        keys = {key for run in runs for key in run.settings}
    return [key for key in sorted(keys) if len({_values(run, [key]) for run in runs}) > 1]


def _described(name: str, details: list[str]) -> str:
    return f"{name} ({', '.join(details)})" if details else name


def _tasks(runs: list[Run]) -> dict[str, list[Run]]:
    """Other options make another task. Runs that changed none keep the environment's name."""
    tasks = defaultdict(list)
    for env, members in split(runs, lambda run: run.env).items():
        own = [run for run in members if run.format == OWN_FORMAT]
        changed = {key for run in own for key in run.changed}
        keys = differing(own, [key for key in changed if key.startswith("env.")])
        plain = {_values(run, keys) for run in own if not run.changed & set(keys)}
        for run in members:
            values = _values(run, keys)
            if run.format != OWN_FORMAT or plain == {values}:
                tasks[env].append(run)
            else:
                pairs = zip(keys, values, strict=True)
                tasks[_described(env, [f"{k[4:]}={v}" for k, v in pairs])].append(run)
    return tasks


def _varied_by_user(runs: list[Run]) -> set[str]:
    """Keys that someone changed in a run, and that other runs of the task have otherwise."""
    own = [run for run in runs if run.format == OWN_FORMAT]
    changed = {key for run in own for key in run.changed if not key.startswith("env.")}
    having = {key: [run for run in own if key in run.settings] for key in changed - {"preset"}}
    return {key for key, some in having.items() if differing(some, [key])}


def _labelled(
    runs: list[Run], formats: Mapping[str, set[str]], varied: set[str]
) -> dict[str, list[Run]]:
    """Group one panel's runs, under labels that say just what sets each group apart."""
    presets = {_values(run, ["preset"]) for run in runs if run.format == OWN_FORMAT}
    groups: dict[str, list[Run]] = {}
    kinds = split(runs, lambda run: (run.alg, run.format, _values(run, ["preset"])))
    for (alg, format, (preset,)), alike in kinds.items():
        keys = differing(alike)
        variants = list(split(alike, partial(_values, keys=keys)).values())
        telling = _telling([same[0] for same in variants], keys)
        for same in variants:
            details = []
            if format != OWN_FORMAT and len(formats[alg]) > 1:
                details.append(format)
            if format == OWN_FORMAT and len(presets) > 1:
                details.append(preset)
            shown = sorted({*telling, *(varied & same[0].changed & set(same[0].settings))})
            for key, value in zip(shown, _values(same[0], shown), strict=True):
                if key in same[0].changed or same[0].settings.get(key) is not None:
                    details.append(f"{key.removeprefix('version.')}={value}")
            if len(telling) < len(keys):
                details.append(f"+{len(keys) - len(telling)} more")
            label = _described(alg, details)
            while label in groups:  # different methods are never pooled, whatever their names
                label += "'"
            groups[label] = same
    return groups


def _telling(variants: list[Run], keys: list[str]) -> list[str]:
    """All the keys if they are few, and otherwise just enough to tell the variants apart."""
    if len(keys) <= MAX_LABEL_SETTINGS:
        return keys
    changed = {key for run in variants for key in run.changed}
    chosen: list[str] = []

    def distinct(some: list[str]) -> int:
        return len({_values(run, some) for run in variants})

    while distinct(chosen) < len(variants):
        chosen.append(max(keys, key=lambda key: (distinct([*chosen, key]), key in changed)))
    return chosen
