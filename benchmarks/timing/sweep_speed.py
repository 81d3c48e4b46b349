"""Time one sweep with one worker and with two, from process start to the saved figure.

    python -m benchmarks.timing.sweep_speed [--steps N] [--seeds N]

It needs two idle cores. A tiny sweep goes first, untimed, so that compiled code is cached.
"""

import argparse
import subprocess
import sys
import tempfile
import time

from benchmarks.common import hardware, print_table


def time_sweep(workers: int, steps: int, seeds: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "marl", "sweep", "--env", "battle:3m", "--alg", "qmix"]
        command += ["--seeds", str(seeds), "--steps", str(steps), "--workers", str(workers)]
        start = time.monotonic()
        subprocess.run([*command, "--out", out], check=True, stdout=subprocess.DEVNULL)
        return time.monotonic() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200_000)
    parser.add_argument("--seeds", type=int, default=4)
    options = parser.parse_args()
    time_sweep(workers=1, steps=1000, seeds=1)
    seconds = {workers: time_sweep(workers, options.steps, options.seeds) for workers in (1, 2)}
    print(f"QMIX on battle:3m, {options.seeds} seeds of {options.steps:,} steps; {hardware()}")
    rows = [[workers, f"{s:.1f}", f"{seconds[1] / s:.2f}"] for workers, s in seconds.items()]
    print_table(["Workers", "Wall seconds", "Speed-up"], rows)


if __name__ == "__main__":
    main()
