"""How format 1 stored networks and learners, and the steps from there to format 2."""

import math
import re
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from marl.common.errors import UserError
from marl.common.spec import TargetLayout

Tree = dict[str, Any]
_ONLINE_PARTS = {"actors": "agents", "critics": "critics", "temperature": "temperature"}
_PPO_PARTS = {"policy": "agents", "distribution": "distribution", "critic": "critic"}


def entities_from_targets(spec: Tree) -> None:
    stored = spec.pop("targets", None)
    layout = TargetLayout(**stored) if isinstance(stored, dict) else None
    groups = layout.groups(spec["n_agents"], spec["obs_dim"]) if layout else ()
    spec["entities"] = [asdict(group) for group in groups]
    spec["healer_flag"] = layout.healer_flag if layout else -1


def upgrade_weights(weights: Mapping[str, Any]) -> Tree:
    """The built-in agent's towers were the network's own, and no feature was squeezed."""
    upgraded = {
        re.sub(r"^(?!mixer\.)(.*?)towers\.", r"\1agent.towers.", k): v for k, v in weights.items()
    }
    return upgraded | {
        key.removesuffix("deviation") + "limit": 0 * values + float(np.finfo(np.float32).max)
        for key, values in upgraded.items()
        if key.endswith(".deviation") and key.removesuffix("deviation") + "fitted" in upgraded
    }


def upgrade_best(best: Tree, settings: Mapping[str, Any]) -> None:
    if best:
        best["untrained"] = best["steps"] == 0 and settings.get("init_from") is None
        best["weights"] = upgrade_weights(best["weights"])


def upgrade_algorithm(
    parts: Tree, settings: Mapping[str, Any], trained: Mapping[str, Mapping[str, tuple[int, ...]]]
) -> None:
    """`trained` gives the names and shapes of each optimiser's parameters."""
    if "online" not in parts:
        names = _ONLINE_PARTS if "actors" in parts else _PPO_PARTS
        parts["online"] = {
            f"{new}.{key.removeprefix('network.') if old == 'policy' else key}": value
            for old, new in names.items()
            for key, value in parts.pop(old, {}).items()
        }
    elif settings["policy_tau"] == 1:  # the online agents again
        del parts["policy"]
    for name in parts.keys() & {"online", "target", "policy", "target_actors", "target_critics"}:
        parts[name] = upgrade_weights(parts[name])
    for name, shapes in trained.items():
        parts[name] = _by_name(parts[name], {k: shapes[k] for k in parts["online"] if k in shapes})
    if tally := parts.get("tally"):
        for count in ("episodes", "steps"):
            tally[f"{count}_after_warmup"] = tally.pop(f"earning_{count}")
        # Values were learned at this scale, so it counts as settled.
        largest = tally.pop("largest_return")
        peaks = np.full(6 * (1 + settings["her"]) if largest else 0, float(largest))
        parts["return_size"] = {"peaks": peaks, "in_use": largest}


def _by_name(optimiser: Tree, shapes: Mapping[str, tuple[int, ...]]) -> Tree:
    """Moments lay end to end, in the order in which the weights were stored."""
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()]).tolist()
    if ends[-1:] != [len(optimiser["mean"])]:
        raise UserError(
            "The layers of this run's networks have changed since it was saved. Restore the file "
            "that defines them, or train in another --out."
        )
    named: Tree = {"steps": dict.fromkeys(shapes, optimiser["steps"])}
    for kind in ("mean", "square"):
        spans = zip(shapes.items(), [0, *ends], ends, strict=False)
        named[kind] = {k: optimiser[kind][a:b].reshape(shape) for (k, shape), a, b in spans}
    return named
