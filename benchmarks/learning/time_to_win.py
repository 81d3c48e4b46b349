"""Time QMIX's `fast` preset from process start to a confirmed win rate, in the simulator.

python -m benchmarks.learning.time_to_win [MAP ...] [--seeds 0,1,2] [--jobs 1]
"""

import argparse

from benchmarks.common import Trial, hardware, print_table, run_seeds, run_trial, with_median

# The win rate to reach, and the seconds allowed for it.
TARGETS = {
    "3m": (0.9, 45),
    "2s3z": (0.9, 240),
    "8m": (0.9, 300),
    "MMM": (0.9, 300),
    "3s5z": (0.8, 900),
    "5m_vs_6m": (0.6, 1200),
}
# A run stops at the first of many noisy tests that it passes, which flatters it by a few points.
MARGIN = 0.04


def time_to_win(name: str, seed: int, limit: float | None = None, **settings: object) -> Trial:
    target, allowed = TARGETS[name]
    settings = {"steps": 10**9, "stop_at_win_rate": round(target + MARGIN, 2), **settings}
    return run_trial(f"battle:{name}", "qmix", seed, settings, limit or allowed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", nargs="*", default=["3m", "2s3z"], help=", ".join(TARGETS))
    parser.add_argument("--seeds", default="10,11,12", help="the preset was tuned on 0 to 2")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time, on a core each")
    args = parser.parse_args()
    seeds = [int(seed) for seed in args.seeds.split(",")]

    rows = []
    for name in args.maps:
        trials = run_seeds(lambda seed, name=name: time_to_win(name, seed), seeds, args.jobs)
        target, allowed = TARGETS[name]
        rows.append(
            [
                name,
                f"{target:.0%} in {allowed} s",
                f"{sum(trial.win_rate >= target for trial in trials)} of {len(trials)}",
                with_median([trial.wall_seconds for trial in trials]),
                with_median([trial.cpu_seconds for trial in trials]),
                with_median([trial.steps / 1000 for trial in trials]),
                with_median([100 * trial.win_rate for trial in trials]),
                f"{max(trial.peak_mb for trial in trials):.0f}",
            ]
        )
    print(f"Built-in simulator, {hardware()}, seeds {args.seeds}, {args.jobs} at a time\n")
    header = ["Map", "Target", "Reached", "Seconds", "CPU seconds", "Steps (k)", "Fresh wins (%)"]
    print_table([*header, "Peak MB"], rows)


if __name__ == "__main__":
    main()
