"""Kill runs at random moments, and check that each ends as its uninterrupted twin does.

python -m benchmarks.timing.kills [qmix her maddpg mappo] [--kills 25]

Every victim is a fork of this process, which has already imported and compiled everything, so
the kills land in training and saving rather than in start-up. POSIX only.
"""

import argparse
import csv
import multiprocessing
import random
import sys
import tempfile
import time
from pathlib import Path

import marl
from benchmarks.common import print_table
from marl.store.storage import read_state

RUNS = {
    "qmix": {"env": "battle:3m", "alg": "qmix", "steps": 60_000},
    "her": {"env": "game:rendezvous", "alg": "qmix", "her": 4, "steps": 20_000},
    "maddpg": {"env": "sport:tennis", "alg": "maddpg", "steps": 15_000},
    "mappo": {"env": "battle:3m", "alg": "mappo", "steps": 40_000},
}


def train(name: str, out: Path) -> None:
    often = {"checkpoint_seconds": 0, "eval_every": 2000}
    marl.train(settings=RUNS[name] | often, out=out, quiet=True)


def outcome(folder: Path) -> dict:
    files = [*folder.glob("*.npy"), *folder.glob("*.safetensors")]
    with open(folder / "metrics.csv") as table:
        rows = [row | {"seconds": "", "steps_per_second": ""} for row in csv.DictReader(table)]
    return {file.name: file.read_bytes() for file in files} | {"metrics": rows}


def saved_steps(folder: Path) -> int:
    state = folder / "checkpoint" / "state.safetensors"
    return read_state(state)["runner"]["counts"][0] if state.exists() else 0


def stress(name: str, kills: int, folder: Path) -> list:
    rng, whole, killed = random.Random(0), folder / "whole", folder / "killed"
    start = time.monotonic()
    train(name, whole)
    longest_delay = 0.01 * (time.monotonic() - start)
    landed = mid_write = 0
    # Each kill waits for a random step. Where that has passed, it falls in the run's start-up.
    for mark in sorted(rng.uniform(0, 0.9 * RUNS[name]["steps"]) for _ in range(kills)):
        victim = multiprocessing.get_context("fork").Process(target=train, args=(name, killed))
        victim.start()
        while victim.is_alive() and saved_steps(killed) < mark:
            time.sleep(0.02)
        victim.join(rng.uniform(0, longest_delay))
        victim.kill()
        victim.join()
        if victim.exitcode >= 0:
            break
        landed += 1
        mid_write += any(killed.rglob("*.partial"))
    reached = saved_steps(killed)
    train(name, killed)
    same = victim.exitcode <= 0 and outcome(killed) == outcome(whole)
    return [name, landed, mid_write, f"{reached:,} of {RUNS[name]['steps']:,}", same]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", default=list(RUNS))
    parser.add_argument("--kills", type=int, default=25)
    args = parser.parse_args()
    rows = []
    for name in args.runs:
        with tempfile.TemporaryDirectory() as folder:
            marl.train(settings=RUNS[name] | {"steps": 3000}, out=f"{folder}/warm", quiet=True)
            rows.append(stress(name, args.kills, Path(folder)))
    print_table(["Run", "Kills", "During a write", "Step at the last kill", "Identical"], rows)
    sys.exit(not all(row[1] == args.kills and row[-1] for row in rows))


if __name__ == "__main__":
    main()
