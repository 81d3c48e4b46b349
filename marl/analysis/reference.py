"""The baselines that are installed with the package."""

import os
from collections.abc import Collection
from pathlib import Path

from marl.analysis.readers import find_runs
from marl.analysis.readers.run_folder import SPEED
from marl.analysis.runs import OWN_FORMAT, Request, Run, split
from marl.analysis.tasks import is_of_the_method, is_rule
from marl.analysis.text import as_text, revision_detail
from marl.common.errors import unknown
from marl.common.files import read_json

FOLDER = Path(__file__).parents[1] / "reference"
DEFAULT_ALGS = ("qmix", "mappo")
ALL = "all"


def matching_runs(
    runs: list[Run], request: Request, algs: Collection[str]
) -> tuple[list[Run], list[str]]:
    """Return the reference runs of `algs` that played a task of `runs`, and notes on the rest.

    Without `algs`, they are the user's algorithms and `DEFAULT_ALGS`, or else all of a task's.
    """
    kept = split(sorted(FOLDER.rglob("run.json")), lambda record: read_json(record)["env"])
    named = {os.path.realpath(run.path) for run in runs if run.format == OWN_FORMAT}
    found: dict[Run, None] = {}
    reasons = []
    for env, ours in split(runs, lambda run: run.env).items():
        theirs, _ = find_runs([record.parent for record in kept.get(env, [])], request)
        if not theirs:
            reasons.append(f"No reference runs match {env}. There are some on {', '.join(kept)}.")
            continue
        for run in ours:
            gaps = {other: _differences(run, other, request.ignore) for other in theirs}
            found |= {other: None for other in theirs if not gaps[other]}
            if nearest := min(gaps.values(), key=len):
                reasons.append(f"No reference runs match yours on {env}: {'; '.join(nearest[:4])}.")
    chosen, others = _chosen(list(found), runs, {alg.lower() for alg in algs})
    if others and not algs:
        reasons.append(f"--reference-algs can also add {', '.join(others)}, or {ALL}.")
    for run in chosen:
        run.reference = True
    added = [run for run in chosen if os.path.realpath(run.path) not in named]
    return added, list(dict.fromkeys(reasons))


def _chosen(found: list[Run], ours: list[Run], algs: set[str]) -> tuple[list[Run], list[str]]:
    """The runs to add, and the algorithms that are not added."""
    known = {run.alg for run in found}
    if found and (missing := algs - known - {ALL}):
        raise unknown("reference algorithm on these tasks", min(missing), sorted(known))
    wanted = known if ALL in algs else algs or {*DEFAULT_ALGS, *(run.alg for run in ours)}
    chosen = []
    for some in split(found, lambda run: run.env).values():
        chosen += [run for run in some if run.alg in wanted] or ([] if algs else some)
    return chosen, sorted(known - {run.alg for run in chosen})


def _differences(ours: Run, theirs: Run, ignore: Collection[str]) -> list[str]:
    """What makes the two runs' tasks differ."""
    if ours.format != OWN_FORMAT:
        return [f"{ours.format} files record neither the task's options nor its revision"]
    gaps = []
    for name in sorted(ours.revisions.keys() | theirs.revisions.keys()):
        mine, other = (run.revisions.get(name, "none") for run in (ours, theirs))
        if mine != other and not is_of_the_method(name):
            gaps.append(f"they have {revision_detail(name, other)}, and yours {mine}")
    changed = ours.changed | theirs.changed
    for key in sorted((ours.settings.keys() | theirs.settings.keys()) - {*ignore, *SPEED}):
        mine, other = (as_text(run.settings.get(key)) for run in (ours, theirs))
        if mine != other and (is_rule(key) or (key.startswith("env.") and key in changed)):
            gaps.append(f"they have {key}={other:.40}, and yours {mine:.40}")
    return gaps
