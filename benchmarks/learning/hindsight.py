"""Hindsight replay against plain replay, at equal numbers of environment steps.

python -m benchmarks.learning.hindsight [--seeds N] [--alg ALG] [--strategy S] [--her K,K]
"""

import argparse
import sys
import tempfile
import time

import marl
from benchmarks.common import FRESH_SEED, hardware, print_table, with_median

TASKS = {
    "game:bit_flip": {"steps": 80_000},
    "game:rendezvous": {"steps": 40_000, "env.sparse": True},
}


def trial(env: str, alg: str, seed: int, her: int, strategy: str) -> tuple[float, float]:
    """Return the final policy's percentage of successes on fresh episodes, and CPU seconds."""
    settings = TASKS[env] | {"her": her, "her_strategy": strategy}
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        run = marl.train(env, alg, seed=seed, out=folder, settings=settings, quiet=True)
        seconds = time.process_time() - start
        fresh = marl.evaluate(run.path / "final.safetensors", episodes=1000, seed=FRESH_SEED)
    print(f"{env}, her {her}, seed {seed}: {fresh.win_rate:.1%}, {seconds:.0f} s", file=sys.stderr)
    return 100 * fresh.win_rate, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--alg", default="qmix")
    parser.add_argument("--strategy", default="future")
    parser.add_argument("--her", default="4,0", help="numbers of copies, separated by commas")
    args = parser.parse_args()
    rows = []
    for env, settings in TASKS.items():
        for her in map(int, args.her.split(",")):
            trials = [trial(env, args.alg, seed, her, args.strategy) for seed in range(args.seeds)]
            wins, seconds = zip(*trials, strict=True)
            figures = [with_median(wins, "{:.1f}"), with_median(seconds)]
            rows.append([f"`{env}`", f"{settings['steps']:,}", her, *figures])
    print(f"{args.alg}, strategy {args.strategy}, on {hardware()}\n")
    print_table(["Task", "Steps", "`--her`", "Success, %", "CPU s"], rows)


if __name__ == "__main__":
    main()
