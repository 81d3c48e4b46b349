"""The built-in simulator's speed with random legal actions, observations, state and masks.

Resets count as time and choosing the actions does not. Only steps of running episodes count.
One thread is timed in CPU seconds, and two threads against one by the wall clock.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import numpy as np

from benchmarks.common import hardware, print_table
from marl.envs import make_env

MAPS = ("3m", "2s3z", "27m_vs_30m")
UNITS_PER_BATCH = 16_000


def record(name: str, batch: int) -> tuple[list[tuple[np.ndarray, np.ndarray]], np.ndarray]:
    """Play one rollout at random. Return each step's actions and active rows, and all snapshots."""
    env, rng = make_env(f"battle:{name}"), np.random.default_rng(0)
    step, active = env.reset(np.arange(batch)), np.ones(batch, bool)
    script, snapshots = [], []
    while active.any():
        actions = (step.avail * (1 + rng.random(step.avail.shape, np.float32))).argmax(axis=-1)
        script.append((actions, active))
        step = env.step(actions, active)
        assert step.snapshot is not None
        snapshots.append(step.snapshot[active])
        active = active & ~(step.terminated | step.truncated)
    return script, np.concatenate(snapshots)


def median_seconds(work: Callable[[], object], clock: Callable[[], float], budget: float) -> float:
    work()
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        start = clock()
        work()
        times.append(clock() - start)
    return statistics.median(times)


def steps_per_second(
    name: str, batch: int, threads: int, clock: Callable[[], float], budget: float
) -> float:
    script, _ = record(name, batch)
    with make_env(f"battle:{name}", {"threads": threads}) as env:

        def rollout() -> None:
            env.reset(np.arange(batch))
            for actions, active in script:
                env.step(actions, active)

        return sum(active.sum() for _, active in script) / median_seconds(rollout, clock, budget)


def measure(name: str, budget: float) -> list[str]:
    codec = make_env(f"battle:{name}").codec
    assert codec is not None
    snapshots = record(name, 32)[1]
    large = UNITS_PER_BATCH // (codec.snapshot_bytes // 24)
    rates = [steps_per_second(name, b, 1, time.process_time, budget) for b in (16, 256)]
    decoding = median_seconds(lambda: codec.decode(snapshots), time.process_time, budget)
    one, two = (steps_per_second(name, large, n, time.perf_counter, budget) for n in (1, 2))
    figures = (f"{rate:,.0f}" for rate in (*rates, len(snapshots) / decoding))
    return [name, *figures, f"{two / one:.2f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("maps", nargs="*", default=MAPS)
    parser.add_argument("--seconds", type=float, default=1, help="to spend on each figure")
    args = parser.parse_args()
    print(hardware(), end="\n\n")
    header = ["Map", "Steps/s, batch 16", "Steps/s, batch 256", "Frames decoded/s", "Two threads"]
    print_table(header, [measure(name, args.seconds) for name in args.maps])


if __name__ == "__main__":
    main()
