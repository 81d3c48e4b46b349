"""Shared by the benchmarks: timing a training command from process start, and printing tables."""

import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_info

FRESH_SEED = 987  # `marl evaluate` draws from a stream that no run uses


@dataclass(frozen=True)
class Trial:
    """One `marl train` process, and its best policy on fresh episodes."""

    env: str
    alg: str
    seed: int
    wall_seconds: float
    cpu_seconds: float
    peak_mb: float
    steps: int
    timed_out: bool
    win_rate: float | None
    mean_return: float

    def __str__(self) -> str:
        wins = "" if self.win_rate is None else f"win rate {self.win_rate:.1%}, "
        return (
            f"{self.alg} on {self.env}, seed {self.seed}: {self.wall_seconds:.1f} s "
            f"({self.cpu_seconds:.1f} s CPU){', stopped at the limit' * self.timed_out}, "
            f"{self.steps:,} steps, {self.peak_mb:.0f} MB; fresh episodes: {wins}"
            f"return {self.mean_return:.3f}"
        )


def run_trial(
    env: str,
    alg: str,
    seed: int,
    settings: Mapping[str, Any],
    limit_seconds: float,
    fresh_episodes: int = 200,
    out: str | None = None,
) -> Trial:
    """Train in a new process until it stops by itself or reaches the wall-clock limit.

    `settings` are `--set` options, such as `steps` and `stop_at_win_rate`. The run is
    discarded unless `out` names a folder for it.
    """
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
        folder = out or scratch
        command = [sys.executable, "-m", "marl", "train", "--env", env, "--alg", alg]
        command += ["--seed", str(seed), "--out", folder]
        command += [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
        start = time.monotonic()
        process = subprocess.Popen(command, stdout=log, stderr=log)
        timer = threading.Timer(limit_seconds, process.terminate)
        timer.start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
        finally:
            timer.cancel()
        wall = time.monotonic() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode and wall < limit_seconds:
            log.seek(0)
            raise RuntimeError(f"{' '.join(command)} failed:\n{log.read()[-3000:]}")

        command = [sys.executable, "-m", "marl", "evaluate", folder, "--json"]
        command += ["--episodes", str(fresh_episodes), "--seed", str(FRESH_SEED)]
        fresh = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        trial = Trial(
            env=env,
            alg=alg,
            seed=seed,
            wall_seconds=wall,
            cpu_seconds=usage.ru_utime + usage.ru_stime,
            peak_mb=usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
            steps=json.loads(Path(folder, "run.json").read_text())["steps"],
            timed_out=process.returncode != 0,
            win_rate=fresh["win_rate"],
            mean_return=fresh["mean_return"],
        )
    print(trial, file=sys.stderr, flush=True)
    return trial


def run_seeds(trial: Callable[[int], Trial], seeds: Iterable[int], jobs: int = 1) -> list[Trial]:
    """Run one trial per seed, `jobs` at a time."""
    with ThreadPoolExecutor(jobs) as pool:
        return list(pool.map(trial, seeds))


def with_median(values: Sequence[float], form: str = "{:.0f}") -> str:
    """Write values as `median (each, of, them)`."""
    each = ", ".join(form.format(value) for value in values)
    return f"{form.format(statistics.median(values))} ({each})"


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a Markdown table."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(str(cell) for cell in row) + " |", flush=True)


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    kernels = sorted({pool.get("architecture") or "" for pool in threadpool_info()} - {""})
    blas = f", with OpenBLAS's {' and '.join(kernels)} kernels" if kernels else ""
    return f"{os.cpu_count()} cores of {names[0] if names else platform.machine()}{blas}"
