"""Time MAPPO or IPPO to a target: python -m benchmarks.learning.ppo [ENV ...]"""

import argparse
from functools import partial

from benchmarks.common import Trial, hardware, print_table, run_seeds, run_trial, with_median

# The setting that stops a run, its target, and the seconds allowed.
TARGETS = {
    "gym:CartPole-v1": ("stop_at_return", 475, 300),
    "battle:3m": ("stop_at_win_rate", 0.9, 120),
    "battle:2s3z": ("stop_at_win_rate", 0.9, 600),
}
HEADER = ("Task", "Target", "Reached", "Seconds", "CPU seconds", "Steps", "Fresh episodes")
STEPS = 100_000_000  # only the target or the clock ends a run


def row(env: str, trials: list[Trial]) -> list[str]:
    _, target, limit = TARGETS[env]
    wins = [trial.win_rate for trial in trials if trial.win_rate is not None]
    return [
        f"`{env}`",
        f"{target:.0%} wins in {limit} s" if wins else f"return {target} in {limit} s",
        f"{sum(not trial.timed_out for trial in trials)} of {len(trials)}",
        with_median([trial.wall_seconds for trial in trials]),
        with_median([trial.cpu_seconds for trial in trials]),
        with_median([trial.steps / 1000 for trial in trials], "{:.0f}k"),
        with_median(wins, "{:.1%}") if wins else with_median([t.mean_return for t in trials]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", nargs="*", metavar="ENV", help=f"any of {', '.join(TARGETS)}")
    parser.add_argument("--alg", choices=["mappo", "ippo"], default="mappo")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    if unknown := [env for env in args.envs if env not in TARGETS]:
        parser.error(f"{unknown[0]} has no target. Choose from {', '.join(TARGETS)}.")

    rows = []
    for env in args.envs or TARGETS:
        stop, target, limit = TARGETS[env]
        settings = {"steps": STEPS, stop: target}
        trial = partial(run_trial, env, args.alg, settings=settings, limit_seconds=limit)
        rows.append(row(env, run_seeds(trial, args.seeds)))
    print(f"{args.alg}, seeds {args.seeds}, on {hardware()}; median (each seed)\n")
    print_table(HEADER, rows)


if __name__ == "__main__":
    main()
