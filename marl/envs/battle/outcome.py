"""SMAC's rewards and endings."""

from typing import Any

import numpy as np

from marl.envs.battle.records import HEALER, rule

RUNNING, WON, LOST, DRAWN, TIMED_OUT = 0, 1, 2, 3, 4


@rule
def max_reward(world: Any, units: np.ndarray) -> float:
    """What a win would earn before scaling if no enemy ever recovered."""
    total = world.reward_win + world.reward_death_value * world.n_enemies
    for enemy in units[world.n_agents :]:
        total += enemy.max_health + enemy.max_shield
    return total


@rule
def tally(world: Any, team: np.ndarray, before: np.ndarray) -> tuple[float, int, int]:
    """Return the harm that a side took since its snapshot `before`, its dead and its fighters."""
    harm, dead, fighters = 0.0, 0, 0
    for i in range(len(team)):
        unit = team[i]
        if before[i].health > 0:
            harm += np.float64(before[i].health) + np.float64(before[i].shield)
            if unit.health > 0:  # rounded as the next snapshot will be, so that nothing is lost
                harm -= np.float64(np.float32(unit.health)) + np.float64(np.float32(unit.shield))
            else:
                harm += world.reward_death_value
        dead += unit.health <= 0
        fighters += unit.health > 0 and unit.style != HEALER
    return harm, dead, fighters


@rule
def judge(
    world: Any, battle: Any, units: np.ndarray, before: np.ndarray
) -> tuple[float, int, int, int]:
    """Return the step's reward, the battle's result, and the dead allies and enemies."""
    n = world.n_agents
    suffered, dead_allies, allied_fighters = tally(world, units[:n], before[:n])
    dealt, dead_enemies, enemy_fighters = tally(world, units[n:], before[n:])

    if allied_fighters == 0:
        # On maps with medivacs, SMAC asks about the allies first and so never finds a draw.
        result = DRAWN if enemy_fighters == 0 and not world.medivac_rules else LOST
    elif enemy_fighters == 0:
        result = WON
    else:
        result = TIMED_OUT if battle.steps >= world.episode_limit else RUNNING

    if world.reward_sparse:
        reward = 1.0 if result == WON else -1.0 if result == LOST else 0.0
    else:
        if not world.reward_only_positive:
            reward = dealt - suffered * world.reward_negative_scale
        else:
            reward = max(dealt, 0.0) if world.v2 else abs(dealt)
        if result == WON:
            reward += world.reward_win
        elif result == LOST:
            reward += world.reward_defeat
    if world.reward_scale:
        reward /= battle.max_reward / world.reward_scale_rate
    return reward, result, dead_allies, dead_enemies
