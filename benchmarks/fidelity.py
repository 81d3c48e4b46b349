"""Hold the built-in simulator against SMAC's encodings and against real StarCraft II play.

    python benchmarks/fidelity.py --vectors tests/envs/battle/vectors
    python benchmarks/fidelity.py --real DIR [--baseline CHECKOUT]

A mismatch with the vectors exits 1. The files in DIR are other people's, under Apache-2.0, and only
`policies/` is required:

- policies/index.json: a list of `file`, `map`, `real_win_rate` and, optionally, `real_tests` with
  `mean_return` and `mean_episode_length`, from the training logs and replays beside each policy.
- policies/*.npz: PyMARL's agent as `fc1_weight`, `fc1_bias`, `gru_weight_ih`, `gru_weight_hh`,
  `gru_bias_ih`, `gru_bias_hh`, `fc2_weight` and `fc2_bias`. docs/fidelity.md credits them.
- 3m_recording.npz: `state`, `actions` and `frames` of 1,000 episodes, from LAMDA-RL/ODIS.
- replays.json: each unit's birth and death, by episode, from miruyoun/PyMARL_RL_Project.

Real win rates have a sampling error of up to 8 points, and most were measured on neighbouring
checkpoints; simulated ones have a standard error of up to 2.2. The heuristic is held against the
SMAC paper's figures for game version 4.6.2, as secondary sources quote them. One-step errors are
per unit, in cells and health points, over recorded steps played with their real actions; the
recording hides the enemy's timers, so when an agent is hit is partly chance. Times of deaths are in
game loops, 8 to a step.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1]))  # run as a script, from any folder

from benchmarks.common import print_table
from benchmarks.peers.battle_vectors import mismatches
from benchmarks.peers.real_game import Played, RealPolicy, play, report_deaths, report_recording
from marl.common.errors import UserError
from marl.common.files import read_json

ROOT = Path(__file__).resolve().parents[1]
# The policies whose results were looked at while the rules were chosen. Any other is held out.
IN_SAMPLE = {
    *("3m-1", "3m-4", "8m-2", "2s3z-1", "2s3z-2", "MMM2-3", "corridor-1", "2c_vs_64zg-1"),
    *(f"5m_vs_6m-{number}" for number in (1, 4, 6, 7)),
}
REAL_CLOSE_PAIRS = 3 / 545  # on corridor, in the replay of corridor-1
# Times the marl in the folder argv[1] with this checkout's benchmark.
TIMER = """
import json, sys, time
sys.path.insert(0, sys.argv[1])
import marl.envs
sys.path[0] = sys.argv[2]
from benchmarks.timing.simulator_speed import MAPS, steps_per_second
print(json.dumps({name: steps_per_second(name, 32, 1, time.process_time, 0.3) for name in MAPS}))
"""
# Percent, from the SMAC paper by way of secondary sources.
PUBLISHED_HEURISTIC = {
    "2s3z": 90,
    "1c3s5z": 81,
    "bane_vs_bane": 43,
    "3s5z": 42,
    "10m_vs_11m": 12,
    **dict.fromkeys(("2s_vs_1sc", "2c_vs_64zg", "5m_vs_6m", "3s_vs_5z", "3s5z_vs_3s6z"), 0),
    **dict.fromkeys(("6h_vs_8z", "27m_vs_30m", "MMM2", "corridor"), 0),
}
UNVERIFIED = ("1c3s5z", "bane_vs_bane", "2c_vs_64zg", "MMM2")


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


def report_policies(index: list[dict[str, Any]], results: dict[str, Played]) -> None:
    rows, length_errors = [], []
    for entry in index:
        name, real = Path(entry["file"]).stem, entry.get("real_tests", {})
        ours = results[entry["file"]]
        if real.get("mean_episode_length"):
            length_errors.append(abs(ours.mean_length / real["mean_episode_length"] - 1))
        wins = (f"{rate:.1%}" for rate in (entry["real_win_rate"], ours.win_rate))
        returns = real.get("mean_return", ""), f"{ours.mean_return:.2f}"
        lengths = real.get("mean_episode_length", ""), f"{ours.mean_length:.1f}"
        rows.append((name, "no" if name in IN_SAMPLE else "yes", *wins, *returns, *lengths))
    figures = [
        f"{where} {what}" for what in ("wins", "return", "length") for where in ("Real", "Sim")
    ]
    print_table(["Policy", "Held out", *figures], rows)
    if length_errors:
        print(f"\nLength error: mean {np.mean(length_errors):.1%}, worst {max(length_errors):.1%}")


def report_heuristic(seeds: np.ndarray) -> dict[str, float]:
    print(f"\nSMAC's heuristic, {len(seeds)} simulated episodes each\n")
    wins = {name: play(name, None, seeds).win_rate for name in PUBLISHED_HEURISTIC}
    rows = (
        (name, f"{real}%{' (unverified)' * (name in UNVERIFIED)}", f"{wins[name]:.1%}")
        for name, real in PUBLISHED_HEURISTIC.items()
    )
    print_table(["Map", "Published wins", "Sim wins"], rows)
    return wins


def win_rate_rows(index: list[dict[str, Any]], results: dict[str, Played]) -> list[tuple[str, str]]:
    """Mean absolute errors in points, beside those of a simulator in which every policy wins."""
    table = pd.DataFrame(index)
    table["sim"] = [results[name].win_rate for name in table.file]
    table["error"] = 100 * abs(table.sim - table.real_win_rate)
    held_out = np.array([Path(name).stem not in IN_SAMPLE for name in table.file])
    rows = []
    for label, part in (
        ("all", table),
        ("in-sample", table[~held_out]),
        ("held-out", table[held_out]),
    ):
        if len(part):
            always = 100 * (1 - part.real_win_rate).mean()
            figure = f"{part.error.mean():.1f} points; {always:.1f} if every policy won"
            rows.append((f"Mean win-rate error, {label} ({len(part)} policies)", figure))
    by_map = table.groupby("map").error.mean()
    rank = table.sim.rank().corr(table.real_win_rate.rank())
    return [
        *rows,
        (
            "Worst map, as the mean over its policies",
            f"{by_map.max():.1f} points, {by_map.idxmax()}",
        ),
        ("Rank correlation of win rates (Spearman)", f"{rank:.2f}"),
    ]


def speed_row(baseline: Path | None) -> tuple[str, str]:
    """Steps per CPU second. Against a baseline, the better of two alternating runs of each."""
    if baseline is None:
        rates = ", ".join(f"{rate:,.0f} on {name}" for name, rate in _timed(ROOT).items())
        return "Steps per second (--baseline gives ratios)", rates
    runs = pd.DataFrame([_timed(tree) for tree in (ROOT, baseline) * 2])
    ratios = runs[::2].max() / runs[1::2].max()
    return "Steps per second, against the baseline", ", ".join(
        f"{ratio:.2f}x on {name}" for name, ratio in ratios.items()
    )


def _timed(tree: Path) -> dict[str, float]:
    command = [sys.executable, "-c", TIMER, str(tree.resolve()), str(ROOT)]
    return json.loads(subprocess.check_output(command))


def report_real(folder: Path, seeds: np.ndarray, baseline: Path | None) -> None:
    index = read_json(folder / "policies" / "index.json")
    results = {
        entry["file"]: play(entry["map"], RealPolicy(folder / "policies" / entry["file"]), seeds)
        for entry in index
    }
    print(f"\nPolicies trained in StarCraft II, {len(seeds)} simulated episodes each\n")
    report_policies(index, results)
    if (recording := folder / "3m_recording.npz").exists():
        report_recording(recording)
    if (replays := folder / "replays.json").exists():
        report_deaths(replays, results)
    heuristic = report_heuristic(seeds)

    rows = win_rate_rows(index, results)
    if corridor := [results[e["file"]].close_pairs for e in index if e["map"] == "corridor"]:
        share = f"{(np.concatenate(corridor) < 0.6).mean():.1%}; {REAL_CLOSE_PAIRS:.1%} in the game"
        rows.append(("On corridor, close pairs under 0.6 apart", share))
    hopeless = {name: rate for name, rate in heuristic.items() if not PUBLISHED_HEURISTIC[name]}
    best = max(hopeless, key=hopeless.__getitem__)
    rows.append(
        ("The heuristic, where it wins 0% in the game", f"at most {hopeless[best]:.1%}, {best}")
    )
    print("\nSummary\n")
    print_table(["Measure", "Simulator"], [*rows, speed_row(baseline)])


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--vectors", type=Path, metavar="DIR", help="SMAC's reference vectors")
    parser.add_argument("--real", type=Path, metavar="DIR", help="evidence from StarCraft II")
    parser.add_argument("--episodes", type=int, default=200, help="per policy (default: 200)")
    parser.add_argument("--seed", type=int, default=100_000, help="of the first episode")
    parser.add_argument("--baseline", type=Path, metavar="DIR", help="a checkout to time against")
    args = parser.parse_args()
    if args.baseline and not (args.real and (args.baseline / "marl" / "envs").is_dir()):
        parser.error("--baseline goes with --real, and names a checkout of marl")
    if not (args.vectors or args.real) or args.episodes < 1:
        parser.error("give --vectors DIR, --real DIR or both, and at least one episode")
    try:
        matched = report_vectors(args.vectors) if args.vectors else True
        if args.real:
            report_real(args.real, args.seed + np.arange(args.episodes), args.baseline)
    except (UserError, OSError) as error:
        parser.error(str(error))
    return 0 if matched else 1


if __name__ == "__main__":
    sys.exit(main())
