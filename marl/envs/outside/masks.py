"""Finding an agent's action mask among what an environment returns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from marl.envs.outside.spaces import Fault, entry, is_many

MASK_KEY = "action_mask"
MASK_KEYS = (MASK_KEY, "action_masks", "avail_actions")


def mask_in(*holders: Any) -> Any:
    """The first mask in these observations or infos, or None."""
    for holder in holders:
        if isinstance(holder, dict):
            for key in MASK_KEYS:
                if key in holder:
                    return holder[key]
    return None


def own_mask(masks: Any, key: Any, place: int) -> Any:
    """One agent's share of a team's masks: keyed by agent, in the agents' order, or one for all."""
    if isinstance(masks, Mapping):
        return entry(masks, key)
    if not is_many(masks) or not any(one is None or _is_nested(one) for one in masks):
        return masks
    if place >= len(masks):
        raise Fault(f"there are only {len(masks)} action masks", str(key))
    return masks[place]


def is_blank(observation: Any, mask: Any) -> bool:
    """SMAC's sign of death: an agent sees zeros, and has only the first action."""
    if mask is None or len(mask) < 2:
        return False
    return bool(mask[0]) and not any(mask[1:]) and not np.any(observation)


def _is_nested(mask: Any) -> bool:
    return is_many(mask) or isinstance(mask, Mapping)
