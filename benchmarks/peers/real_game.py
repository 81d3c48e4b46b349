"""Play StarCraft II's policies in the simulator, and hold it against recordings of the game."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import print_table
from marl.common.files import read_json
from marl.common.spec import Step
from marl.envs.battle.env import BattleEnv
from marl.envs.battle.records import FIRST_TARGET, HEALER

LOOPS_PER_STEP = 8


@dataclass
class Played:
    win_rate: float
    mean_return: float
    mean_length: float
    death_loops: list[np.ndarray]
    """For the allies and the enemies, [episodes, units]; infinite for a survivor."""
    close_pairs: np.ndarray
    """The distances below 1 between enemies that are attacked in one step, as replays show them."""


class RealPolicy:
    """PyMARL's agent, played greedily: linear, ReLU, GRU cell, linear."""

    def __init__(self, path: Path) -> None:
        with np.load(path, allow_pickle=False) as file:
            self.weights = dict(file)
        self.memory = self.previous = np.empty(0)

    def __call__(self, step: Step, active: np.ndarray) -> np.ndarray:
        w, (count, n_agents, n_actions) = self.weights, step.avail.shape
        if not self.memory.size:
            self.memory = np.zeros((count, n_agents, len(w["fc1_bias"])), np.float32)
            self.previous = np.zeros((count, n_agents, n_actions), np.float32)
        acting = np.nonzero(active[:, None] & step.alive)  # the dead can only do nothing
        identity = np.eye(n_agents, dtype=np.float32)[acting[1]]
        inputs = np.concatenate([step.obs[acting], self.previous[acting], identity], axis=1)
        hidden, memory = (
            np.maximum(inputs @ w["fc1_weight"].T + w["fc1_bias"], 0),
            self.memory[acting],
        )
        new = np.split(hidden @ w["gru_weight_ih"].T + w["gru_bias_ih"], 3, axis=1)
        old = np.split(memory @ w["gru_weight_hh"].T + w["gru_bias_hh"], 3, axis=1)
        reset, keep = (0.5 + 0.5 * np.tanh((new[k] + old[k]) / 2) for k in (0, 1))
        self.memory[acting] = memory = keep * memory + (1 - keep) * np.tanh(new[2] + reset * old[2])
        values = memory @ w["fc2_weight"].T + w["fc2_bias"]
        actions = np.zeros((count, n_agents), np.int64)
        actions[acting] = np.where(step.avail[acting], values, -np.inf).argmax(axis=1)
        self.previous = np.eye(n_actions, dtype=np.float32)[actions]
        return actions


def play(
    name: str, policy: Callable[[Step, np.ndarray], np.ndarray] | None, seeds: np.ndarray
) -> Played:
    """Play one episode per seed, with SMAC's heuristic if there is no policy."""
    env = BattleEnv(name, {})
    if policy is None:
        env.use_heuristic()
    step, active = env.reset(seeds), np.ones(len(seeds), bool)
    returns, deaths = np.zeros(len(seeds)), np.full(env.units.shape, np.inf)
    close = []
    while active.any():
        actions = policy(step, active) if policy else np.zeros(step.alive.shape, np.int64)
        close.append(_close_pairs(env.units[active], actions[active]))
        step = env.step(actions, active)
        returns += step.reward * active
        midway = env.battles["loop"][:, None] - (LOOPS_PER_STEP - 1) / 2
        deaths = np.minimum(deaths, np.where(env.units["health"] > 0, np.inf, midway))
        active &= ~(step.terminated | step.truncated)
    assert step.won is not None
    sides = np.split(deaths, [env.spec.n_agents], axis=1)
    return Played(
        step.won.mean(), returns.mean(), env.battles["steps"].mean(), sides, np.concatenate(close)
    )


def _close_pairs(units: np.ndarray, actions: np.ndarray) -> np.ndarray:
    agents, enemies = np.split(units, [actions.shape[1]], axis=1)
    attacks = (actions >= FIRST_TARGET) & (agents["style"] != HEALER)
    slots = np.where(attacks, actions - FIRST_TARGET, 0)
    x, y = (np.take_along_axis(enemies[axis], slots, axis=1) for axis in "xy")
    same = slots[:, :, None] == slots[:, None]
    attacks &= ~np.tril(same & attacks[:, None], -1).any(axis=2)  # each enemy counts once
    apart = np.hypot(x[:, :, None] - x[:, None], y[:, :, None] - y[:, None])
    return apart[np.triu(attacks[:, :, None] & attacks[:, None] & (apart < 1), 1)]


def report_recording(path: Path) -> None:
    """Load each real frame, apply its actions and compare the outcome with the next frame.

    What a frame does not show, such as the enemy's targets and cooldowns, is carried over from
    the simulator's own previous step.
    """
    with np.load(path, allow_pickle=False) as file:
        state, actions, frames = file["state"].astype(float), file["actions"], file["frames"]
    allies = state[..., :12].reshape(*state.shape[:2], 3, 4)
    enemies = state[..., 12:21].reshape(*state.shape[:2], 3, 3)
    health = np.round(np.concatenate([allies[..., 0], enemies[..., 0]], axis=2) * 45)
    position = np.concatenate([allies[..., 2:], enemies[..., 1:]], axis=2) * 28 + 16

    env = BattleEnv("3m", {})
    step, units = env.reset(np.arange(len(state))), env.units
    formation = position[:, 0, 3:] - position[:, 0, 3:].mean(axis=1, keepdims=True)
    for axis, goal in enumerate((units["goal_x"][:, 3:], units["goal_y"][:, 3:])):
        goal[:] = goal.mean(axis=1, keepdims=True) + formation[..., axis]  # in the recorded slots
    errors = np.full((4, *health.shape), np.nan)
    for t in range(frames.max() - 1):
        active, cooldown = t < frames - 1, allies[:, t, :, 1] * 15
        units["health"] = health[:, t]
        units["x"], units["y"] = position[:, t, :, 0], position[:, t, :, 1]
        units["winding"][:, :3] *= cooldown == 0
        own = units["cooldown"][:, :3]
        own[:] = np.where(units["winding"][:, :3] > 0, own, cooldown)
        env.battles["over"], step.avail[:] = False, True
        step = env.step(actions[:, t], active)

        fighting = active[:, None] & (health[:, t] > 0)
        surviving = fighting & (health[:, t + 1] > 0)
        predicted = np.stack([units["x"], units["y"]], axis=-1)
        for k, guess in enumerate((predicted, position[:, t])):
            distance = np.linalg.norm(guess - position[:, t + 1], axis=-1)
            errors[k, :, t] = np.where(surviving, distance, np.nan)
        for k, guess in enumerate((units["health"], health[:, t]), 2):
            errors[k, :, t] = np.where(fighting, abs(guess - health[:, t + 1]), np.nan)
    print(f"\nMean one-step errors on {(frames - 1).sum():,} recorded 3m steps\n")
    rows = [
        (side, *(f"{error:.3f}" for error in np.nanmean(part, axis=(1, 2, 3))))
        for side, part in (("Agents", errors[..., :3]), ("Enemies", errors[..., 3:]))
    ]
    print_table(["Side", "Position", "If nothing moved", "Health", "If nothing was hit"], rows)


def report_deaths(path: Path, results: dict[str, Played]) -> None:
    data, rows = read_json(path), []
    episodes: dict[str, list[Any]] = {}
    for replay in data["replays"]:
        episodes.setdefault(replay["policy"], []).extend(replay["episodes"])
    side_of, killed, end = (data["columns"].index(key) for key in ("side", "killed", "end_loop"))
    for name in (name for name in episodes if name in results):
        for side, ours in zip(("ally", "enemy"), results[name].death_loops, strict=True):
            teams = [[unit for unit in e if unit[side_of] == side] for e in episodes[name]]
            real = np.array([[u[end] if u[killed] else np.inf for u in team] for team in teams])
            counts = (f"{np.isfinite(loops).sum(axis=1).mean():.1f}" for loops in (real, ours))
            rows.append((Path(name).stem, side, *counts, _quartiles(real), _quartiles(ours)))
    print("\nDeaths per episode, and the quartiles of their times in game loops\n")
    print_table(["Policy", "Side", "Real deaths", "Sim deaths", "Real times", "Sim times"], rows)


def _quartiles(loops: np.ndarray) -> str:
    loops = loops[np.isfinite(loops)]
    return ", ".join(f"{q:.0f}" for q in np.percentile(loops, [25, 50, 75])) if len(loops) else ""
