"""Naming methods. Labels join a method across tasks, in the summaries and in the figure's colours.

So a label starts from what the user changed, which is the same on every task. Only lines of one
panel that would then share a label get more, such as their budgets.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from marl.analysis.runs import OWN_FORMAT, Run, differing, shared_start, split
from marl.analysis.tasks import is_of_the_method
from marl.analysis.text import count, described, revision_detail

MAX_LABEL_SETTINGS = 3


@dataclass
class _Line:
    """One method in one panel, for which its first run stands."""

    run: Run
    panel: int
    changes: tuple[str, ...] = ()
    """The keys that the user changed, and that not all runs share."""
    details: list[str] = field(default_factory=list)

    @property
    def label(self) -> str:
        return described(self.run.name, self.details)


def label_methods(panels: list[list[Run]]) -> dict[Run, str]:
    """Given one run of each method in each panel, return labels that are unique in a panel."""
    lines = [_Line(run, index) for index, runs in enumerate(panels) for run in runs]
    for same in split(lines, lambda line: line.run.name).values():
        if len({line.run.format for line in same}) > 1:
            for line in same:
                line.details += [line.run.format] if line.run.format != OWN_FORMAT else []
    for line in lines:
        line.details += ["training episodes"] if line.run.untested else []
    for suite in split(lines, lambda line: line.run.suite).values():
        own = [line for line in suite if line.run.format == OWN_FORMAT]
        varied = _varied_by_user([line.run for line in own]) | {"agent"}
        for line in own:
            line.changes = tuple(sorted(line.run.changed & varied & line.run.settings.keys()))
        for same in split(own, lambda line: line.run.name).values():
            _name_changes([line for line in same if line.changes])
            _name_defaults(same)
        for line in own:
            line.details += ["reference"] if line.run.reference else []
        _name_revisions(own)
        _tell_twins_apart(suite)

    labels, taken = {}, set()
    for line in lines:
        label = line.label
        while (line.panel, label) in taken:  # different methods are never pooled, however named
            label += "'"
        taken.add((line.panel, label))
        labels[line.run] = label
    return labels


def _varied_by_user(runs: list[Run]) -> set[str]:
    """Keys that someone changed in a run, and that other runs have otherwise."""
    changed = {key for run in runs for key in run.changed if not key.startswith("env.")}
    having = {key: [run for run in runs if key in run.settings] for key in changed}
    varied = {key for key, some in having.items() if differing(some, [key])}
    # Where older runs lack a key, only those that changed it still have it.
    for same in split(runs, lambda run: run.name).values():
        varied.update(differing(same, changed))
    return varied


def _details(run: Run, keys: Iterable[str]) -> list[str]:
    details = []
    for key in sorted(keys, key=lambda key: (key != "preset", key)):
        value, (text,) = run.settings.get(key), run.values([key])
        if key in ("steps", "schedule_steps") and text.isdecimal() and len(text.rstrip("0")) <= 3:
            text = count(int(text))
        if value is not None or key in run.changed:
            details.append(text if key == "preset" else f"{key.removeprefix('version.')}={text}")
    return details


def _name_changes(lines: list[_Line]) -> None:
    """Of many changes, name the rarest few, unless another variant would then read the same."""
    full = [tuple(_details(line.run, line.changes)) for line in lines]
    uses = Counter(detail for details in set(full) for detail in details)
    short = {}
    for details in set(full):
        rarest = sorted(details, key=uses.__getitem__)[:MAX_LABEL_SETTINGS]
        more = len(details) - len(rarest)
        short[details] = (*sorted(rarest), f"+{more} more") if more > 1 else details
    readings = Counter(short.values())
    for line, details in zip(lines, full, strict=True):
        line.details += short[details] if readings[short[details]] == 1 else details


def _name_defaults(lines: list[_Line]) -> None:
    """If only `her` varies, the baseline is `qmix (her=0)`, provided that fits all its tasks."""
    keys: dict[int, set[str]] = defaultdict(set)
    for line in lines:
        keys[line.panel].update(line.changes)
    baselines = [line for line in lines if not line.changes]
    readings = {tuple(_details(line.run, keys[line.panel])) for line in baselines}
    if len(readings) == 1 and len(details := readings.pop()) == 1:
        for line in baselines:
            line.details += details


def _name_revisions(lines: list[_Line]) -> None:
    """Other code is another method, on whichever task it ran."""
    for same in split(lines, lambda line: line.label).values():
        names = {name for line in same for name in line.run.revisions if is_of_the_method(name)}
        for name in sorted(names):
            if len({line.run.revisions.get(name) for line in same}) > 1:
                for line in (line for line in same if name in line.run.revisions):
                    line.details.append(revision_detail(name, line.run.revisions[name]))


def _tell_twins_apart(suite: list[_Line]) -> None:
    """Add what differs to lines of one panel and label.

    The twin that is stored nearest to the other methods keeps its label, so that a published
    baseline is still one method across tasks beside a user's longer run of it.
    """
    sets = split(suite, lambda line: (line.panel, line.label)).values()
    others = [_place(twins[0].run) for twins in sets if len(twins) == 1]
    for twins in (twins for twins in sets if len(twins) > 1):
        runs = [line.run for line in twins]
        keys = differing(runs)
        telling = _telling(runs, keys)
        more = [f"+{len(keys) - len(telling)} more"] if len(telling) < len(keys) else []
        additions = [_details(run, telling) + more for run in runs]
        if runs[0].format == OWN_FORMAT and all(additions):
            nearness = [
                sum(len(shared_start([_place(run), other]).parts) for other in others)
                for run in runs
            ]
            if nearness.count(max(nearness)) == 1:
                additions[nearness.index(max(nearness))] = []
        for line, addition in zip(twins, additions, strict=True):
            line.details += addition


def _place(run: Run) -> Path:
    return Path(os.path.abspath(run.path))


def _telling(variants: list[Run], keys: list[str]) -> list[str]:
    """All the keys if they are few, and otherwise just enough to tell the variants apart."""
    if len(keys) <= MAX_LABEL_SETTINGS:
        return keys
    chosen: list[str] = []

    def distinct(some: list[str]) -> int:
        return len({run.values(some) for run in variants})

    while distinct(chosen) < distinct(keys):
        chosen.append(max(keys, key=lambda key: distinct([*chosen, key])))
    return chosen
