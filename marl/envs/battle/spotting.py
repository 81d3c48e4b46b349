"""SMACv2's extended partial observability: who may see an enemy (Ellis et al., 2023)."""

from typing import Any

import numpy as np

from marl.envs.battle.records import NOBODY, rule, uniform


@rule
def spot(world: Any, battle: Any, index: Any, units: np.ndarray, snapshot: np.ndarray) -> None:
    """The first agent to sight an enemy may see it, and each other with `prob_obs_enemy`.

    That holds until the spotter dies. Agents that sight it in one step are ranked at random.
    """
    n, order = world.n_agents, index.row
    for i in range(n):
        other = int(uniform(battle) * (i + 1))
        order[i] = order[other]
        order[other] = i
    for j in range(n, len(units)):
        enemy = units[j]
        if enemy.spotter != NOBODY and units[enemy.spotter].health <= 0:
            enemy.spotter, enemy.seen_by = NOBODY, 0
        for rank in range(n if enemy.spotter == NOBODY else 0):
            agent = snapshot[order[rank]]
            dx, dy = snapshot[j].x - np.float64(agent.x), snapshot[j].y - np.float64(agent.y)
            if agent.health > 0 and dx * dx + dy * dy < world.sight[agent.kind] ** 2:
                enemy.spotter = order[rank]
                for i in range(n):
                    told = uniform(battle) < world.prob_obs_enemy
                    enemy.seen_by |= np.int64(told | (i == enemy.spotter)) << i
                break
