"""Final scores that are less noisy than one evaluation."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from rich.console import Console
from rich.progress import track

from marl.analysis.fresh import FreshScore, keep, kept_scores, policy_digest
from marl.analysis.grouping import Panel
from marl.analysis.options import Final
from marl.analysis.runs import OWN_FORMAT, Run
from marl.analysis.tasks import RETURNS
from marl.analysis.text import count
from marl.common.errors import UserError

Play = Callable[[Path, int], FreshScore]
"""Plays a run folder's final policy for so many episodes."""


def settle_finals(panels: list[Panel], final: Final, play: Play | None) -> list[str]:
    """Give each seed that counts its `finals`, and return warnings."""
    if final.kind == "fresh":
        _score_afresh(panels, final.size, play)
        return []
    for run in (run for panel in panels for run in _counted(panel) if run.at_target):
        run.scoring = "stopped at a target, so the score that met it, which may flatter"
    if final.size == 1:
        return []
    return [warning for panel in panels for warning in _average_last(panel, final.size)]


def _counted(panel: Panel) -> list[Run]:
    return [run for group in panel.groups for run in group.runs]


def _average_last(panel: Panel, size: int) -> Iterator[str]:
    spans = []
    # A run that stopped at a target was still learning in its earlier evaluations.
    for run in (run for run in _counted(panel) if not run.at_target):
        run.finals = {name: float(curve.y[-size:].mean()) for name, curve in run.curves.items()}
        x = run.curves[panel.metric].x[-size:]
        spans.append(x[-1] - x[0])
        if len(x) < size:
            run.scoring = f"fewer than {size} evaluations, so the mean of all"
            run.notes.append(f"It has {run.scoring} is its score.")
    if spans and max(spans) > 3 * min(spans):
        yield (
            f"{panel.task}: the last {size} evaluations span {count(min(spans))} in one run and "
            f"{count(max(spans))} in another. --final fresh:N treats all alike."
        )


def _score_afresh(panels: list[Panel], episodes: int, play: Play | None) -> None:
    for panel in panels:
        if panel.metric not in ("win_rate", "return", "length") and panel.metric[:5] != "eval_":
            raise UserError(f"Fresh episodes give no {panel.metric}. Use --final last:K.")
    runs = [(run, panel.metric) for panel in panels for run in _counted(panel)]
    shown = {"console": Console(stderr=True), "disable": not sys.stderr.isatty()}
    for run, metric in track(runs, "Fresh episodes", transient=True, **shown):  # type: ignore[arg-type]
        try:
            score = _fresh(run, episodes, play)
            if metric not in score.figures:
                raise UserError(f"Its fresh episodes gave no {metric}.")
        except UserError as error:
            run.scoring = "no fresh score, so the last evaluation"
            run.notes.append(f"{error} Its last evaluation stands for a fresh score.")
            continue
        scales = dict.fromkeys(RETURNS, run.scaled_by)
        run.finals = {name: value * scales.get(name, 1) for name, value in score.figures.items()}
        if score.episodes != episodes:
            run.scoring = f"a kept score on {score.episodes:,} fresh episodes"
    if runs and not any(run.finals for run, _ in runs):
        first = runs[0][0]
        reason = first.notes[-1].partition(" Its last evaluation")[0]
        raise UserError(f"No run has a fresh score. {first.path}: {reason} Use --final last:K.")


def _fresh(run: Run, episodes: int, play: Play | None) -> FreshScore:
    """The kept score of this size, or else a new one, or else the largest that was kept."""
    if run.format != OWN_FORMAT:
        raise UserError("It comes from another program, so it cannot be played.")
    folder = Path(run.path)
    kept = kept_scores(folder)
    try:
        if play is None or policy_digest(folder) is None:
            raise UserError("It has no final policy.")
        if episodes in kept:
            return kept[episodes]
        score = play(folder, episodes)
    except UserError as error:
        if not kept:
            raise
        score = kept.get(episodes) or kept[max(kept)]
        if not run.reference:  # which never has a policy
            run.notes.append(
                f"{error} Its kept score on {score.episodes:,} fresh episodes is used."
            )
        return score
    try:
        keep(folder, score)
    except OSError as error:
        run.notes.append(f"Its fresh score could not be kept: {error.strerror}.")
    return score
