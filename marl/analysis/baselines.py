"""Fixed scores to compare with, such as a hand-written rule's."""

import dataclasses
import json
import math
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from marl.analysis.grouping import Panel
from marl.analysis.identity import file_and_name
from marl.analysis.readers.values import mapping, number
from marl.analysis.runs import LARGEST
from marl.analysis.tasks import RETURNS, TEAM_REWARD, changed_options, is_of_the_method
from marl.analysis.text import as_text, plugin_title
from marl.common.errors import UserError
from marl.common.files import read_json
from marl.common.settings import flattened
from marl.common.user_code.names import tidy

DEFAULT_LABEL = "baseline"


@dataclass(frozen=True)
class Baseline:
    label: str
    value: float | None = None
    """A bare number, of whichever metric is shown."""
    evaluation: Mapping[str, Any] = field(default_factory=dict)
    """Or else what `marl evaluate --json` printed."""
    play: Callable[[Panel], Mapping[str, Any]] | None = None
    """Or else what gives that for each panel's task."""

    def score(self, panel: Panel) -> float:
        if self.value is not None:
            return self.value
        found, metric = self.play(panel) if self.play else self.evaluation, panel.metric
        stats = {f"eval_{name}": value for name, value in mapping(found.get("stats")).items()}
        names = {"return": "mean_return", "length": "mean_length", "win_rate": "win_rate"}
        value = number(found.get(names[metric]) if metric in names else stats.get(metric))
        if value is None or not abs(value) < LARGEST:
            raise UserError(f"The baseline {self.label} has no {metric}. Choose another --metric.")
        options = mapping(found.get("changed"))
        averaged = (
            metric in RETURNS and options.get(TEAM_REWARD, options.get("team_reward")) != "sum"
        )
        return value * (max(run.scaled_by for run in panel.runs) if averaged else 1)


def read_baselines(given: Any, label: str | None = None) -> Iterator[Baseline]:
    """Take numbers, "LABEL=NUMBER", evaluations, their JSON or its file, alone or by label."""
    if dataclasses.is_dataclass(given) and not isinstance(given, type | Baseline):
        given = dataclasses.asdict(given)
    if isinstance(given, Baseline):
        yield given
    elif isinstance(given, Mapping) and "mean_return" in given:
        named = plugin_title(str(given.get("policy") or DEFAULT_LABEL))
        yield Baseline(label or named, evaluation=given)
    elif isinstance(given, Mapping):
        for name, item in given.items():
            yield from read_baselines(item, str(name))
    elif isinstance(given, list | tuple):
        for item in given:
            yield from read_baselines(item, label)
    elif isinstance(given, str | os.PathLike):
        yield from _from_text(os.fspath(given), label)
    elif given is not None:
        try:
            value = float(given)
        except (TypeError, ValueError, OverflowError):
            value = math.nan
        if not abs(value) < LARGEST:
            raise UserError(f"--baseline {given!r:.60} is not a finite number or an evaluation.")
        yield Baseline(label or DEFAULT_LABEL, value)


def _from_text(text: str, label: str | None) -> Iterator[Baseline]:
    file = os.path.expanduser(text)
    if number(text) is not None:
        return read_baselines(number(text), label)
    if text.lstrip().startswith("{"):
        try:
            content = json.loads(text)
        except (ValueError, RecursionError):
            raise UserError(f"--baseline {text:.40} is not valid JSON.") from None
    elif os.path.isfile(file):
        content = read_json(Path(file))
        label = label or (None if mapping(content).get("policy") else Path(file).stem)
    elif label is None and "=" in text.strip("="):
        name, _, value = text.rpartition("=")
        name, _, value = (name, "", value) if number(value) is not None else text.partition("=")
        return _from_text(value.strip(), name.strip())
    else:
        raise UserError(
            f"--baseline {text!r:.80} is neither a number nor a file. Give NUMBER, LABEL=NUMBER, "
            "or a file with what `marl evaluate --json` printed. The command also plays "
            "py:FILE:FUNCTION, random and heuristic."
        )
    if "mean_return" not in mapping(content):
        raise UserError(f"--baseline {text!r:.80} is not what `marl evaluate --json` prints.")
    return read_baselines(content, label)


def place_baselines(
    baselines: list[Baseline], panels: list[Panel], rename: Mapping[str, str]
) -> None:
    """Give each panel the baselines that were measured on its task."""
    for baseline in baselines:
        fitting = _played(baseline, panels, rename) if baseline.evaluation else panels
        kinds = {(p.measure, "" if p.metric.endswith("win_rate") else p.task) for p in fitting}
        if len(kinds) > 1 and not baseline.play:
            raise UserError(
                f"The baseline {baseline.label} could belong to any of "
                f"{', '.join(panel.task for panel in fitting[:5])}. Compare one task at a time."
            )
        for panel in fitting:
            value = baseline.score(panel)
            if panel.metric.endswith("win_rate") and not 0 <= value <= 1:
                raise UserError(
                    f"{panel.task} shows win rates, from 0 to 1, and the baseline {baseline.label} "
                    f"is {value:g}. If it is a return, add --metric return."
                )
            if baseline.label in {*panel.baselines, *(group.label for group in panel.groups)}:
                raise UserError(
                    f"Two lines are called {baseline.label}. Write --baseline LABEL=..."
                )
            panel.baselines[baseline.label] = value


def _played(baseline: Baseline, panels: list[Panel], rename: Mapping[str, str]) -> list[Panel]:
    """The panels of the evaluation's environment, with its options and revisions if it has them."""
    found = baseline.evaluation
    env = tidy(str(found.get("env")))
    env = rename.get(env, env)
    changed = {
        k.removeprefix("env."): v for k, v in flattened(mapping(found.get("changed"))).items()
    }
    options = {f"env.{key}": as_text(value) for key, value in changed.items()}
    rules = {k: v for k, v in mapping(found.get("revisions")).items() if not is_of_the_method(k)}

    def has_options(panel: Panel) -> bool:
        keys = [changed_options(run) for run in panel.runs]
        pairs = zip(panel.runs, keys, strict=True)
        return any(dict(zip(some, run.values(some), strict=True)) == options for run, some in pairs)

    named = [
        panel
        for panel in panels
        if file_and_name(panel.runs[0].env) == file_and_name(env)
        and all(panel.runs[0].revisions.get(name, value) == value for name, value in rules.items())
    ]
    fitting = list(filter(has_options, named)) or ([] if "changed" in found else named)
    if not fitting:
        raise UserError(
            f"The baseline {baseline.label} was played in {env}"
            + (
                ", with other options or code than these runs."
                if named or rules
                else f", and these runs in {', '.join(panel.task for panel in panels[:5])}."
            )
        )
    return fitting
