"""SMACv2's random teams and start positions."""

from typing import Any

import numpy as np

from marl.envs.battle.maps import MAP_SIZE
from marl.envs.battle.records import kernel, rule, share, uniform

_CENTRE = MAP_SIZE / 2
_INNER_OFFSET = 2.0  # of the nearest start of a surrounding group, on each axis


@kernel
def draw_rosters(
    battles: np.ndarray, rosters: np.ndarray, n_agents: int, odds: np.ndarray, never_alone: int
) -> None:
    """Fill rosters [B, U]. `odds` is the cumulative probability of each kind."""
    for b in share(len(battles)):
        battle, roster = battles[b], rosters[b]
        allies, extras = roster[:n_agents], roster[2 * n_agents :]
        _draw_team(battle, allies, odds, never_alone)
        _draw_team(battle, extras, odds, never_alone)
        for i in range(min(n_agents, len(roster) - n_agents)):
            roster[n_agents + i].kind = allies[i].kind
        if uniform(battle) < 0.5:
            _reflect(battle, roster, n_agents)
        else:
            _surround(battle, roster, n_agents)


@rule
def _draw_team(battle: Any, team: np.ndarray, odds: np.ndarray, never_alone: int) -> None:
    acceptable = len(team) == 0
    while not acceptable:
        for member in team:
            draw, kind = uniform(battle), 0
            while draw >= odds[kind]:
                kind += 1
            member.kind = kind
            acceptable |= kind != never_alone


@rule
def _reflect(battle: Any, roster: np.ndarray, n_agents: int) -> None:
    for i in range(n_agents):
        ally = roster[i]
        ally.x, ally.y = uniform(battle) * (_CENTRE - 1), uniform(battle) * MAP_SIZE
        if n_agents + i < len(roster):
            twin = roster[n_agents + i]
            twin.x, twin.y = MAP_SIZE - ally.x, ally.y
    for extra in roster[2 * n_agents :]:
        extra.x, extra.y = _CENTRE + uniform(battle) * _CENTRE, uniform(battle) * MAP_SIZE


@rule
def _surround(battle: Any, roster: np.ndarray, n_agents: int) -> None:
    for ally in roster[:n_agents]:
        ally.x = ally.y = _CENTRE
    start, taken = n_agents, 0
    for groups_left in range(1 + int(uniform(battle) * 4), 0, -1):
        diagonal = int(uniform(battle) * 4)
        while taken >> diagonal & 1:
            diagonal = int(uniform(battle) * 4)
        taken |= 1 << diagonal
        size = 0  # an equal-odds multinomial, drawn as one binomial after another
        for _ in range(start, len(roster)):
            size += uniform(battle) * groups_left < 1
        offset = _INNER_OFFSET + uniform(battle) * (_CENTRE - _INNER_OFFSET)
        for enemy in roster[start : start + size]:
            enemy.x = _CENTRE + (offset if diagonal & 1 else -offset)
            enemy.y = _CENTRE + (offset if diagonal & 2 else -offset)
        start += size
