"""What a figure says under its panels: how to read it, what made each line, what is left out."""

from collections import Counter
from collections.abc import Iterator

from marl.analysis.grouping import Panel
from marl.analysis.options import Options
from marl.analysis.runs import split
from marl.analysis.scores import AcrossTasks
from marl.analysis.smoothing import smoothing_note
from marl.analysis.statistics import STATISTICS
from marl.analysis.text import metric_title


def curves_caption(panels: list[Panel], options: Options, thinned: bool) -> list[str]:
    """Return its paragraphs. `thinned` says that part of a line rests on only some seeds."""
    several = any(len(group.runs) > 1 for panel in panels for group in panel.groups)
    centre, interval = STATISTICS[options.statistic]
    parts = [f"Line: {centre} of n seeds. Band: {interval}." if several else "One seed per line."]
    if several and options.show_seeds:
        parts.append("Thin lines: single seeds.")
    if thinned:
        parts.append("Dashed: only some of the seeds cover this part.")
        if any(run.at_target for panel in panels for run in panel.runs):
            parts.append("Those that stopped at a target keep their last value.")
    if any(group.left_out for panel in panels for group in panel.groups):
        parts.append("Dotted, ending in a cross: seeds that are left out of their line.")
    return [" ".join(parts + smoothing_note(panels, options))]


def aggregate_caption(summary: AcrossTasks, options: Options) -> str:
    parts = [
        f"Aggregate: {metric_title(summary.metric).lower()} {options.final.title}, across "
        f"{summary.scope}. Bars and bands: 95% stratified bootstrap intervals.",
        *summary.omissions(options.aggregate),
    ]
    groups = [group for p in summary.panels if p.task in summary.tasks for group in p.groups]
    unusual = [group for group in groups if group.scoring and group.label in summary.iqm]
    for way, some in split(unusual, lambda group: group.scoring).items():
        parts.append(f"For {', '.join(dict.fromkeys(group.label for group in some))}: {way}.")
    return " ".join(parts)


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


def seed_notes(panels: list[Panel]) -> list[str]:
    groups = [(panel, group) for panel in panels for group in panel.groups if group.note]
    notes = [f"For {group.label} on {panel.task}, {group.note}." for panel, group in groups]
    if len(notes) > 6:
        notes[5:] = [f"{len(notes) - 5} more lines have unfinished seeds: see the table."]
    return notes
