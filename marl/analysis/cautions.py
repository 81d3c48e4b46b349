"""Warnings: why runs were kept apart or left out, and what only the user can judge."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from marl.analysis.grouping import Group, Panel
from marl.analysis.options import Options
from marl.analysis.runs import OWN_FORMAT, UNKNOWN_UNIT, Run, split
from marl.analysis.tasks import is_of_the_method
from marl.analysis.text import count


def cautions(panels: list[Panel], options: Options) -> list[str]:
    advice = " --until gives all the same." * (not options.until and options.final.kind == "last")
    found = [*_reading_notes(panels), *_units(panels), *_revisions(panels)]
    for panel in panels:
        found += [f"{panel.task}: {text}" for text in _unlike_runs(panel, advice)]
        for group in panel.groups:
            name = f"{panel.task}, {group.label}"
            found += [f"{name}: {text}" for text in _unlike_seeds(group, advice)]
    return found


def _reading_notes(panels: list[Panel]) -> Iterator[str]:
    paths = defaultdict(list)
    for run in (run for panel in panels for run in panel.runs):
        for note in dict.fromkeys(run.notes):
            paths[note].append(run.path)
    for note, (first, *others) in paths.items():
        yield f"{first}{f' and {len(others)} more' if others else ''}: {note}"


def _units(panels: list[Panel]) -> Iterator[str]:
    for task, some in split(panels, lambda panel: panel.task).items():
        if len(units := list(dict.fromkeys(panel.unit for panel in some))) > 1:
            listed = " and ".join(units)
            yield f"{task}: its runs have different x units ({listed}), so they are drawn apart."
        if len(some) > len(units):
            yield (
                f"{task}: some returns are summed over the agents and others averaged over a "
                "number that is not recorded, so they are drawn apart."
            )
    unknown = [panel.task for panel in panels if panel.unit == UNKNOWN_UNIT]
    if unknown:
        yield (
            f"{', '.join(unknown)}: the files do not say what x counts. State it with --x-unit "
            "steps, iterations or episodes."
        )


def _revisions(panels: list[Panel]) -> Iterator[str]:
    own = [run for panel in panels for run in panel.runs if run.format == OWN_FORMAT]
    for env, runs in split(own, lambda run: run.env).items():
        for name in sorted({name for run in runs for name in run.revisions}):
            of_method = is_of_the_method(name)
            parts = split(runs, lambda run: run.name) if of_method else {"": runs}
            for alg, some in parts.items():
                values = {run.revisions[name] for run in some if name in run.revisions}
                if len(values) > 1:
                    edited = name.endswith("_code")
                    cause = "was edited" if edited else "has another revision"
                    yield (
                        f"{env}{f', {alg}' if alg else ''}: the {name.replace('_', ' ')} {cause} "
                        f"in some runs ({'; '.join(sorted(values))}), so they are kept apart."
                    )


def _unlike_runs(panel: Panel, advice: str) -> Iterator[str]:
    runs = panel.runs
    if panel.returns and (factor := max(run.scaled_by for run in runs)) > 1:
        yield f"means over {factor} agents were multiplied by {factor}, as the others are sums."
    for key in {key for run in runs for key in run.settings if key.startswith("version.")}:
        real_game = key == "version.starcraft2"
        versions = {
            str(run.settings.get(key, "not recorded"))
            for run in runs
            if real_game or key in run.settings
        }
        if len(versions) > 1:
            name = "StarCraft II" if real_game else key.removeprefix("version.")
            yield f"versions of {name} differ ({', '.join(sorted(versions))}), and so may results."
    ends = [max(curve.x[-1] for curve in group.curves) for group in panel.groups if group.curves]
    if panel.unit != "seconds" and ends and min(ends) < 0.9 * max(ends):
        yield (
            f"final scores come from different budgets ({count(min(ends))} to "
            f"{count(max(ends))}).{advice}"
        )


def _unlike_seeds(group: Group, advice: str) -> Iterator[str]:
    for run, ending in group.left_out.items():
        yield f"left out of the score, {ending}: {run.path}"
    if not group.runs:
        return
    if unfinished := [run for run in group.runs if run.complete is False]:
        yield f"no seed has finished, so each counts as far as it got: {unfinished[0].path}"
    ends = [curve.x[-1] for curve in group.curves]
    if min(ends) < 0.9 * group.end and group.runs[0].unit != "seconds":
        yield f"its seeds end between {count(min(ends))} and {count(max(ends))}.{advice}"
    if len(sources := _origins(group.runs)) > 1:
        shares = ", ".join(f"{number} from {source}" for source, number in sources.most_common(4))
        yield f"its seeds are pooled from several folders, as their settings agree: {shares}"
    for seed, same in split(group.runs, lambda run: run.seed).items():
        if seed is not None and len(same) > 1:
            paths = ", ".join(run.path for run in same[:3])
            yield f"seed {seed} counts {len(same)} times, with other results each time: {paths}"


def _origins(runs: list[Run]) -> Counter[str]:
    """Count runs by the folder that the user named, or else by the experiment within it."""
    named = Counter(run.source for run in runs if run.source)
    places = [Path(os.path.abspath(run.path)) for run in runs]
    # In the default layout, which the reference runs have, one experiment's seeds lie together.
    usual = any(re.fullmatch(r"seed-\d+", place.name) for place in places)
    if len(named) < 2 and usual and runs[0].format == OWN_FORMAT:
        return Counter(str(place.parent) for place in places)
    return named
