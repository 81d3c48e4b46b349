"""Sharing GPUs between runs.

A run goes to the visible card with the fewest runs that has room for its estimate and 1 GiB more;
one that exceeds every card gets the largest to itself. On the host it counts for 1.5 GiB more.
"""

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

CONTEXT_BYTES = 2**30  # a process's CUDA context, kernels and workspaces, which torch cannot count
MAX_SHARERS = 64


class Card(NamedTuple):
    name: str
    """What CUDA_VISIBLE_DEVICES is for a process that is to see this card alone."""
    memory: int


def visible_cards(free: bool) -> list[Card]:
    """Ask CUDA, in a process that then ends. `memory` is what is `free` now, or else all of it."""
    import torch

    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    cards = []
    for index in range(torch.cuda.device_count()):
        name = listed.split(",")[index].strip() if listed else str(index)
        with suppress(RuntimeError):  # full, or held by another process in exclusive mode
            total = torch.cuda.get_device_properties(index).total_memory
            cards.append(Card(name, torch.cuda.mem_get_info(index)[0] if free else total))
    return cards


def choose_card(loads: Mapping[Card, Sequence[int]], need: int) -> Card | None:
    """The card with the fewest runs that has `need` bytes left, or None if the run must wait.

    `loads` has the needs of the runs on each card. A run that fits no card gets the largest to
    itself, since a need is an estimate.
    """
    need = min(need, max(card.memory for card in loads))
    left = {card: card.memory - sum(needs) for card, needs in loads.items()}
    fitting = [card for card in loads if left[card] >= need]
    return min(fitting, key=lambda card: (len(loads[card]), -left[card]), default=None)


def gpu_share(need: int, card_bytes: int, at_once: int, gpus: int) -> float:
    """The part of a GPU to ask Ray for, when `at_once` runs can be on a cluster's `gpus`.

    Ray fills one card before the next and counts no memory. So the share is as large as spreads
    the runs over all cards, and never smaller than a run's part of a card's memory.
    """
    sharers = max(1, min(card_bytes // need, math.ceil(at_once / gpus), MAX_SHARERS))
    return 10_000 // sharers / 10_000  # Ray's precision
