"""Wording that figures and tables share."""

import hashlib
from collections.abc import Mapping
from typing import Any

from marl.common.revisions import THEN
from marl.common.settings import flattened

MAX_TITLE_OPTIONS = 4

_METRICS = {
    "win_rate": "Test win rate",
    "return": "Test return",
    "length": "Test episode length",
    "train_win_rate": "Training win rate",
    "train_return": "Training return",
    "train_length": "Training episode length",
}
SUITES = {"battle": "built-in simulator", "smac": "StarCraft II", "smacv2": "StarCraft II"}
X_TITLES = {
    "steps": "Environment steps",
    "updates": "Updates on recorded episodes",
    "iterations": "Training iterations",
    "episodes": "Training episodes",
    "seconds": "Wall-clock seconds",
    "unknown": "x (unit unknown)",
}


def metric_title(metric: str) -> str:
    return _METRICS.get(metric, metric)


def as_text(value: Any) -> str:
    """A setting as labels show it and as runs are compared by it."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def plugin_title(name: str) -> str:
    """The class in `py:FILE:CLASS`."""
    return name.rpartition(":")[2] if name.startswith("py:") else name


def agent_title(settings: Mapping[str, Any], centralised: bool = False) -> str:
    """The agents' network, from dotted settings. What it is given can matter more than the loss."""
    if name := settings.get("agent.name") or settings.get("agent"):
        parts = [plugin_title(str(name))]
    else:
        aids = {"sort_units": "sorted units", "score_targets": "target scores"}
        parts = ["GRU" if settings.get("recurrent", True) else "MLP"]
        parts += [title for key, title in aids.items() if settings.get(key)]
    return described(" + ".join(parts), ["centralised execution"] if centralised else [])


def option_details(options: Mapping[str, Any]) -> list[str]:
    """`env.` options for a title. A digest stands for those too long or too many to show."""
    details = [f"{key.removeprefix('env.')}={as_text(options[key])}" for key in sorted(options)]
    shown = [detail for detail in details if len(detail) <= 60]
    if shown == details and len(details) <= MAX_TITLE_OPTIONS:
        return details
    shown = shown[: MAX_TITLE_OPTIONS - 1]
    digest = hashlib.sha256(ascii(details).encode()).hexdigest()[:6]
    return [*shown, f"+{len(details) - len(shown)} changed: {digest}"]


def revision_detail(name: str, value: str) -> str:
    """Such as "battle revision 4" or "env code 5d41402a"."""
    return f"{name.replace('_', ' ')}{'' if name.endswith('_code') else ' revision'} {value}"


def run_title(
    config: Mapping[str, Any],
    changed: Mapping[str, Any],
    revisions: Mapping[str, str],
    centralised: bool = False,
) -> str:
    """Two lines that say what one run is, from its config.yaml and run.json."""
    settings = flattened(config)
    env, changed = str(settings["env.name"]), flattened(changed)
    details = option_details({k: v for k, v in changed.items() if k.startswith("env.")})
    details += [revision_detail(name, value) for name, value in revisions.items() if THEN in value]
    task = with_origin(described(env, details), env.partition(":")[0])
    model = f", model {settings['model.name']}" if "model.name" in settings else ""
    return (
        f"{plugin_title(settings['alg'])} on {task}, seed {settings['seed']}\n"
        f"Preset {settings['preset']}, agent {agent_title(settings, centralised)}{model}"
    )


def described(name: str, details: list[str]) -> str:
    return f"{name} ({', '.join(details)})" if details else name


def with_origin(name: str, suite: str) -> str:
    """Say whether a battle was simulated or played in the real game."""
    return f"{name} \u00b7 {SUITES[suite]}" if suite in SUITES else name


def count(value: float) -> str:
    """Three figures and a suffix: 2.04M, 50k, 387."""
    rounded = float(f"{value:.3g}")
    for size, suffix in (1e9, "B"), (1e6, "M"), (1e3, "k"):
        if abs(rounded) >= size:
            return f"{rounded / size:g}{suffix}"
    return f"{rounded:g}"


def printable(text: str) -> str:
    """Replace what would steer a terminal, break a row or fail to encode."""
    return "".join(character if character.isprintable() else " " for character in text)
