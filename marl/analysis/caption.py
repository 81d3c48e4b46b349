"""What a figure says under its panels: how to read it, what made each line, what is left out."""

from collections import Counter
from collections.abc import Iterator

from marl.analysis.grouping import Panel
from marl.analysis.runs import split
from marl.analysis.statistics import STATISTICS


def caption(
    panels: list[Panel], statistic: str, smooth: int, show_seeds: bool, thinned: bool
) -> list[str]:
    """Return its paragraphs. `thinned` says that part of a line rests on only some seeds."""
    several = any(len(group.runs) > 1 for panel in panels for group in panel.groups)
    centre, interval = STATISTICS[statistic]
    parts = [f"Line: {centre} of n seeds. Band: {interval}." if several else "One seed per line."]
    if several and show_seeds:
        parts.append("Thin lines: single seeds.")
    if thinned:
        parts.append("Dashed: only some of the seeds cover this part.")
    if smooth > 1:
        parts.append(f"Smoothed: mean of each seed's last {smooth} evaluations.")
    return [" ".join(parts), *made_by(panels), *_notes(panels)]


def made_by(panels: list[Panel]) -> Iterator[str]:
    """Each preset and agent, and the lines that they made."""
    lines = [(p.task, g.label, g.members[0]) for p in panels for g in p.groups]
    ours = [line for line in lines if line[2].agent]
    kinds = split(ours, lambda line: (line[2].preset, line[2].agent))
    uses = Counter(label for _, label, _ in lines)
    for (preset, agent), some in kinds.items():
        names = [
            label if len(same) == uses[label] else f"{label} on {', '.join(t for t, *_ in same)}"
            for label, same in split(some, lambda line: line[1]).items()
        ]
        which = "" if len(some) == len(lines) else f": {'; '.join(names)}"
        yield f"Preset {preset}, agent {agent}{which}."


def _notes(panels: list[Panel]) -> list[str]:
    groups = [(panel, group) for panel in panels for group in panel.groups if group.note]
    notes = [f"For {group.label} on {panel.task}, {group.note}." for panel, group in groups]
    if len(notes) > 6:
        notes[5:] = [f"{len(notes) - 5} more lines have unfinished seeds: see the table."]
    if any(group.left_out for _, group in groups):
        notes.append("Dotted, ending in a cross: seeds that are left out of their line.")
    return notes
