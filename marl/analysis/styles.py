"""Each method's colour and marker. They follow from what it is, so that figures agree."""

import hashlib
import json
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.colors import to_hex, to_rgb

from marl.analysis.grouping import Panel, natural
from marl.analysis.options import Options
from marl.analysis.readers.values import mapping
from marl.analysis.runs import OWN_FORMAT, Run, split
from marl.common.files import read_json, write_atomic

Style = dict[str, Any]

# The usual baselines have Okabe and Ito's colours for colour-blind readers, and some of Tol's.
USUAL = {
    "qmix": "#0072B2",
    "mappo": "#D55E00",
    "vdn": "#009E73",
    "iql": "#E69F00",
    "dmaq": "#CC79A7",
    "ippo": "#56B4E9",
    "qatten": "#882255",
    "owqmix": "#999933",
    "qtran_base": "#332288",
    "maddpg": "#222222",
    "coma": "#999999",
}
OTHERS = (
    *("#D1002F", "#8A3FFC", "#7A4B00", "#005D5D", "#EE2FB0"),
    *("#5DB300", "#00B8B8", "#FA8775", "#5B6B8C"),
)
COLOURS = (*USUAL.values(), *OTHERS)
MARKERS = "os^Dv<>"
_ALIASES = {"qplex": "dmaq", "qtran": "qtran_base"}
_NO_VARIANT = ("preset", "steps", "schedule_steps", "stop_at_", "env.")
_DASHES = ((0, (6, 2)), "-.", ":", (0, (6, 2, 1, 2, 1, 2)))  # for baselines
MEMORY = ".marl-colours"
"""Beside figures: the colours that methods other than the usual baselines have had there."""


class _Wish(NamedTuple):
    rank: int
    """0 for a usual baseline, whose colour is its own. Those of lower rank choose first."""
    method: str
    """What it is, however it is labelled."""
    colours: tuple[str, ...]
    """All, in the order in which it prefers them."""


def method_styles(panels: list[Panel], options: Options) -> dict[str, Style]:
    """A style for each method and baseline, by label."""
    runs, styles = _first_runs(panels), {}
    used: Counter[tuple[str, bool]] = Counter()
    for label, colour in _choose(runs, _wishes(runs), options, {}).items():
        styles[label] = _style(colour, used[colour, runs[label].reference], runs[label].reference)
        used[colour, runs[label].reference] += 1
    for label in options.highlight:
        styles[label] |= {"linewidth": 2.2, "zorder": 4}
    return styles | dict(_baseline_styles(panels, styles))


@contextmanager
def colours_of_folder(folder: Path, panels: list[Panel], options: Options) -> Iterator[Options]:
    """Yield options with the colours of the folder's earlier figures, and then note new ones."""
    stored = mapping(read_json(folder / MEMORY, 2**22)) if (folder / MEMORY).is_file() else {}
    earlier = {method: colour for method, colour in stored.items() if colour in COLOURS}
    runs = _first_runs(panels)
    wishes = _wishes(runs)
    chosen = _choose(runs, wishes, options, earlier)
    yield options.model_copy(update={"colour": chosen})
    free = [label for label in chosen if wishes[label].rank and label not in options.colour]
    if new := {wishes[k].method: chosen[k] for k in free if wishes[k].method not in earlier}:
        write_atomic(folder / MEMORY, json.dumps(earlier | new, indent=0) + "\n")


def _first_runs(panels: list[Panel]) -> dict[str, Run]:
    groups = split((group for panel in panels for group in panel.groups), lambda g: g.label)
    return {label: groups[label][0].members[0] for label in sorted(groups, key=natural)}


def _choose(
    runs: dict[str, Run], wishes: dict[str, _Wish], options: Options, earlier: dict[str, str]
) -> dict[str, str]:
    """Give each label its earlier or its first colour if that is free, or else the least used."""
    chosen = {label: to_hex(colour).upper() for label, colour in options.colour.items()}
    # Reference lines are paler, so they may share a colour with the user's run of that method.
    used = Counter((colour, runs[label].reference) for label, colour in chosen.items())
    known = Counter(earlier.values())
    order = sorted(
        runs, key=lambda k: (wishes[k].rank > 0, wishes[k].method not in earlier, wishes[k].rank)
    )
    for must_be_free in True, False:
        for label in (label for label in order if label not in chosen):
            (rank, method, colours), pale = wishes[label], runs[label].reference
            colour = earlier.get(method, colours[0])
            if used[colour, pale] or (rank and method not in earlier and known[colour]):
                if must_be_free:
                    continue
                colour = min(colours, key=lambda colour: (used[colour, pale], known[colour]))
            chosen[label] = colour
            used[colour, pale] += 1
    return chosen


def _wishes(runs: dict[str, Run]) -> dict[str, _Wish]:
    """Lines that differ only in such things as their budgets or revisions go by their labels."""
    wishes: dict[str, _Wish] = {}
    for label, run in runs.items():
        wish = _wish(run)
        is_twin = any(other.method == wish.method for other in wishes.values())
        wishes[label] = _unusual(_digest(label)) if is_twin else wish
    return wishes


def _wish(run: Run) -> _Wish:
    name = _ALIASES.get(run.name.lower(), run.name.lower())
    keys = sorted(k for k in run.changed & run.settings.keys() if not k.startswith(_NO_VARIANT))
    kind = run.format if run.format != OWN_FORMAT else "preset" in run.changed and run.preset
    method = _digest(name, keys, run.values(keys), kind, run.reference)
    if name not in USUAL or keys:
        return _unusual(method)
    place, usual = list(USUAL).index(name), tuple(USUAL.values())
    if not kind:
        return _Wish(0, method, _turned(usual, place) + OTHERS)
    # Under one preset algorithms stay distinct, and none takes a colour that another may claim.
    turn = zlib.crc32(kind.encode(errors="replace"))
    return _Wish(1, method, _turned(OTHERS, place + turn) + _turned(usual, place))


def _unusual(method: str) -> _Wish:
    return _Wish(2, method, (*_turned(OTHERS, int(method, 16)), *reversed(USUAL.values())))


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]


def _turned(colours: tuple[str, ...], by: int) -> tuple[str, ...]:
    return colours[by % len(colours) :] + colours[: by % len(colours)]


def _style(colour: str, earlier: int, pale: bool) -> Style:
    """Markers tell methods apart in greyscale, and from the `earlier` ones of their colour."""
    place = COLOURS.index(colour) if colour in COLOURS else zlib.crc32(colour.encode())
    marker = MARKERS[(place + earlier) % len(MARKERS)]
    if pale:
        red, green, blue = (0.35 + 0.65 * part for part in to_rgb(colour))
        colour = to_hex((red, green, blue))
    return {
        "color": colour,
        "linewidth": 1.2,
        "zorder": 2.5 if pale else 3,
        "marker": marker,
        "markersize": (3.6 if marker in "osD" else 4.4) - 0.6 * pale,
        "markerfacecolor": "white" if pale else colour,
        "markeredgecolor": colour if pale else "white",
        "markeredgewidth": 0.7 if pale else 0.4,
    }


def _baseline_styles(panels: list[Panel], taken: dict[str, Style]) -> Iterator[tuple[str, Style]]:
    rules = dict.fromkeys(name for panel in panels for name in panel.baselines if name not in taken)
    for label, dashes in zip(rules, cycle(_DASHES), strict=False):
        yield label, {"color": "0.25", "linewidth": 0.9, "linestyle": dashes}
