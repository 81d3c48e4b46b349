"""Showing an agent the units around it from nearest to farthest, rather than by slot.

The same situation then looks the same whichever slots its units happen to hold, so it has to
be learned only once. Actions that aim at units are renumbered to match.
"""

import torch
from torch import Tensor

from marl.common.spec import TargetLayout
from marl.networks.cpu import functions

OUT_OF_SIGHT = 1e9


def sort_units(obs: Tensor, previous: Tensor, layout: TargetLayout) -> tuple[Tensor, ...]:
    """Reorder obs [B, N, O] and the encoded previous actions [B, N, A].

    Also returns `places` [B, N, A]: where each of the task's actions stands in the new order.
    """
    sort = functions.sort_units if functions.is_compilable(obs) else plain_sort_units
    return sort(obs, previous, layout)


def plain_sort_units(obs: Tensor, previous: Tensor, layout: TargetLayout) -> tuple[Tensor, ...]:
    """`sort_units` by torch: the GPU and ONNX path, and the oracle of the compiled one."""
    start, count, width, first, teammate_width, healer_flag = vars(layout).values()
    n_agents, middle = obs.shape[1], start + count * width
    end = middle + (n_agents - 1) * teammate_width
    enemies, ranks = _sorted_rows(obs[..., start:middle], count)
    unchanged = torch.arange(previous.shape[-1], device=obs.device).expand(previous.shape)

    def renumbered(ranks: Tensor) -> Tensor:
        rest = unchanged[..., first + ranks.shape[-1] :]
        return torch.cat([unchanged[..., :first], first + ranks, rest], dim=-1)

    places, teammates = renumbered(ranks), obs[..., middle:end]
    if end > middle:
        teammates, ranks = _sorted_rows(teammates, n_agents - 1)
        if healer_flag >= 0:
            # Agent i's row for agent j is j, or j - 1 beyond itself. Itself comes last.
            ranks = torch.nn.functional.pad(ranks, (0, 1), value=n_agents - 1)
            j = torch.arange(n_agents, device=obs.device)
            row = (j - (j > j[:, None]).long()).where(j != j[:, None], n_agents - 1)
            healing = renumbered(ranks.gather(-1, row.expand(ranks.shape)))
            places = healing.where(obs[..., healer_flag, None] > 0, places)
    obs = torch.cat([obs[..., :start], enemies, teammates, obs[..., end:]], dim=-1)
    return obs, previous.scatter(-1, places, previous), places


def _sorted_rows(block: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Sort the `count` rows in block [B, N, count * W], and give each one's rank."""
    rows = block.unflatten(-1, (count, -1))
    distance = rows[..., 1].where(rows[..., 1] > 0, OUT_OF_SIGHT)
    own, other = distance[..., None], distance[..., None, :]
    slots = torch.arange(count, device=block.device)
    # Counting the nearer rows is a stable sort that ONNX can express.
    ranks = ((other < own) | ((other == own) & (slots < slots[:, None]))).sum(dim=-1)
    return rows.scatter(-2, ranks[..., None].expand(rows.shape), rows).flatten(-2), ranks
