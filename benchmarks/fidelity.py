"""Hold the built-in simulator against SMAC's encodings and against real StarCraft II play.

    python benchmarks/fidelity.py --vectors tests/envs/battle/vectors
    python benchmarks/fidelity.py --real DIR

docs/fidelity.md describes the files in DIR. A mismatch with the vectors exits 1.
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))  # run as a script, from any folder

from benchmarks.common import print_table
from benchmarks.peers.battle_vectors import mismatches
from marl.common.errors import UserError
from marl.common.files import read_json
from marl.common.spec import Step
from marl.envs.battle.env import BattleEnv

MARINE_MAPS = ("3m", "8m", "5m_vs_6m")
LOOPS_PER_STEP = 8
# Percent, from the SMAC paper by way of secondary sources. Those for 1c3s5z, bane_vs_bane,
# 2c_vs_64zg and MMM2 are unverified.
PUBLISHED_HEURISTIC = {
    "2s3z": 90,
    "1c3s5z": 81,
    "bane_vs_bane": 43,
    "3s5z": 42,
    "10m_vs_11m": 12,
    **dict.fromkeys(("2s_vs_1sc", "2c_vs_64zg", "5m_vs_6m", "3s_vs_5z", "3s5z_vs_3s6z"), 0),
    **dict.fromkeys(("6h_vs_8z", "27m_vs_30m", "MMM2", "corridor"), 0),
}


@dataclass
class Played:
    win_rate: float
    mean_return: float
    mean_length: float
    death_loops: list[np.ndarray]
    """For the allies and the enemies, [episodes, units]; infinite for a survivor."""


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
    while active.any():
        actions = policy(step, active) if policy else np.zeros(step.alive.shape, np.int64)
        step = env.step(actions, active)
        returns += step.reward * active
        midway = env.battles["loop"][:, None] - (LOOPS_PER_STEP - 1) / 2
        deaths = np.minimum(deaths, np.where(env.units["health"] > 0, np.inf, midway))
        active &= ~(step.terminated | step.truncated)
    assert step.won is not None
    sides = np.split(deaths, [env.spec.n_agents], axis=1)
    return Played(step.won.mean(), returns.mean(), env.battles["steps"].mean(), sides)


def report_vectors(folder: Path) -> bool:
    paths = sorted(folder.glob("*.npz"))
    if not paths:
        raise UserError(f"There are no .npz files in {folder}. Try tests/envs/battle/vectors.")
    counts, problems = zip(*map(mismatches, paths), strict=True)
    for problem in (line for lines in problems for line in lines):
        print(problem)
    failed = sum(map(bool, problems))
    print(f"Vectors: {sum(counts)} rows in {len(paths)} files; {failed} files with a mismatch.")
    return not failed


def report_policies(folder: Path, seeds: np.ndarray) -> dict[str, Played]:
    index = read_json(folder / "policies" / "index.json")
    results, rows, errors, length_errors = {}, [], [], []
    for entry in index:
        name, real = entry["file"], entry.get("real_tests", {})
        ours = results[name] = play(entry["map"], RealPolicy(folder / "policies" / name), seeds)
        errors.append(100 * abs(ours.win_rate - entry["real_win_rate"]))
        if real.get("mean_episode_length"):
            length_errors.append(abs(ours.mean_length / real["mean_episode_length"] - 1))
        wins = (f"{rate:.1%}" for rate in (entry["real_win_rate"], ours.win_rate))
        returns = real.get("mean_return", ""), f"{ours.mean_return:.2f}"
        lengths = real.get("mean_episode_length", ""), f"{ours.mean_length:.1f}"
        rows.append((Path(name).stem, *wins, *returns, *lengths))
    print(f"\nPolicies trained in StarCraft II, {len(seeds)} simulated episodes each\n")
    figures = [
        f"{where} {what}" for what in ("wins", "return", "length") for where in ("Real", "Sim")
    ]
    print_table(["Policy", *figures], rows)
    print(f"\nMean absolute win-rate error: {np.mean(errors):.1f} points over all")
    marines = [error for error, e in zip(errors, index, strict=True) if e["map"] in MARINE_MAPS]
    if marines:
        print(f"On the marine maps: {np.mean(marines):.1f} points")
    if length_errors:
        print(f"Length error: mean {np.mean(length_errors):.1%}, worst {max(length_errors):.1%}")
    return results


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


def report_heuristic(seeds: np.ndarray) -> None:
    print(f"\nSMAC's heuristic, {len(seeds)} simulated episodes each\n")
    rows = (
        (name, f"{published}%", f"{play(name, None, seeds).win_rate:.1%}")
        for name, published in PUBLISHED_HEURISTIC.items()
    )
    print_table(["Map", "Published wins", "Sim wins"], rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--vectors", type=Path, metavar="DIR", help="SMAC's reference vectors")
    parser.add_argument("--real", type=Path, metavar="DIR", help="evidence from StarCraft II")
    parser.add_argument("--episodes", type=int, default=200, help="per policy (default: 200)")
    parser.add_argument("--seed", type=int, default=100_000, help="of the first episode")
    args = parser.parse_args()
    if not (args.vectors or args.real) or args.episodes < 1:
        parser.error("give --vectors DIR, --real DIR or both, and at least one episode")
    try:
        matched = report_vectors(args.vectors) if args.vectors else True
        if args.real:
            seeds = args.seed + np.arange(args.episodes)
            results = report_policies(args.real, seeds)
            if (recording := args.real / "3m_recording.npz").exists():
                report_recording(recording)
            if (replays := args.real / "replays.json").exists():
                report_deaths(replays, results)
            report_heuristic(seeds)
    except (UserError, OSError) as error:
        parser.error(str(error))
    return 0 if matched else 1


if __name__ == "__main__":
    sys.exit(main())
