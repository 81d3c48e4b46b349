"""Trailing means of curves, over the same stretch of training for every line of a panel."""

from marl.analysis.grouping import Panel
from marl.analysis.options import Options
from marl.analysis.runs import Curve
from marl.analysis.statistics import smoothed, smoothed_over
from marl.analysis.text import X_TITLES, count


def span_of(panel: Panel, options: Options) -> float | None:
    """The span of x to average over, unless counting evaluations treats all runs alike."""
    if options.smooth_span or options.smooth == 1:
        return options.smooth_span
    gaps = [curve.spacing for *_, curve in panel.drawn() if len(curve.x) > 1]
    if not gaps or max(gaps) <= 1.25 * min(gaps):
        return None
    return (options.smooth - 0.5) * max(gaps)


def smooth(curve: Curve, span: float | None, options: Options) -> Curve:
    return smoothed_over(curve, span) if span else smoothed(curve, options.smooth)


def smoothing_note(panels: list[Panel], options: Options) -> list[str]:
    if options.smooth_span:
        units = {X_TITLES[panel.unit].lower() for panel in panels}
        unit = units.pop() if len(units) == 1 else "of x"
        return [f"Smoothed: mean over each seed's last {count(options.smooth_span)} {unit}."]
    if options.smooth == 1:
        return []
    note = f"Smoothed: mean of each seed's last {options.smooth} evaluations"
    if any(span_of(panel, options) for panel in panels):
        note += " (more where it evaluates more often, to span as long as the others)"
    return [note + "."]
