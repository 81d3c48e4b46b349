"""Replay SMAC's reference vectors through the simulator's own `step`. The tests use this too."""

from pathlib import Path

import numpy as np

from marl.envs.battle.env import BattleEnv
from marl.envs.battle.units import KINDS, templates

TOLERANCE = 1e-6


def mismatches(path: Path) -> tuple[int, list[str]]:
    """Return the number of rows in a file, and a line for each output that differs on any."""
    with np.load(path, allow_pickle=False) as file:
        rows = dict(file)
    count, n_agents = rows["last_action"].shape
    env = BattleEnv(path.stem, {})
    env.reset(np.arange(count))
    normal = env.battles["max_reward"].copy()

    kinds = np.array([KINDS.index(name) for name in rows["unit_names"]])[rows["unit_type"]]
    units, sides = env.units, env.units["side"].copy()
    units[:] = templates()[kinds]
    units["side"] = sides
    units["x"], units["y"] = rows["pos"][..., 0], rows["pos"][..., 1]
    for field in ("health", "shield", "energy", "cooldown"):
        units[field] = rows[field]
    env.snapshots["health"], env.snapshots["shield"] = rows["prev_health"], rows["prev_shield"]
    env.battles["steps"], env.battles["max_reward"] = rows["step"] - 1, rows["max_reward"]
    env.worlds["pathable"][0, 0] = rows["pathable"]

    # The rows test encodings, not combat, so no game time may pass and any action goes.
    env.worlds["step_mul"] = 0
    env.use_heuristic()
    step = env.step(rows["last_action"], np.ones(count, bool))

    played, expected_obs = rows["step"] > 0, rows.get("obs_plain", rows["obs"])
    timed_out = rows["case"] == "timeout"
    checks = {
        "obs": (step.obs, expected_obs),
        "state": (step.state, rows["state"]),
        "avail": (step.avail, rows["avail"]),
        "alive": (step.alive, rows["health"][:, :n_agents] > 0),
        "reward": (step.reward * played, rows["reward"]),
        "terminated": (step.terminated, rows["terminated"] & ~timed_out),
        "truncated": (step.truncated, timed_out),
        "won": (step.won, rows["battle_won"]),
        "dead_allies": (step.stats["dead_allies"], rows["dead_allies"]),
        "dead_enemies": (step.stats["dead_enemies"], rows["dead_enemies"]),
    }
    if not env.scenario.is_v2:  # SMACv2's belongs to whichever team its first episode drew
        checks["max_reward"] = (normal, rows["max_reward"])
    problems = []
    for name, (ours, theirs) in checks.items():
        if ours.shape != theirs.shape:
            problems.append(f"{path.name}: {name} has shape {ours.shape}, not {theirs.shape}")
            continue
        close = np.isclose(ours.astype(float), theirs.astype(float), rtol=1e-7, atol=TOLERANCE)
        wrong = np.flatnonzero(~close.reshape(count, -1).all(axis=1))
        if len(wrong):
            problems.append(f"{path.name}: {name} differs in rows {wrong.tolist()}")
    return count, problems
