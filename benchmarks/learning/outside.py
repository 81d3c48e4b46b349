"""How long the default preset takes to learn three tasks from other packages.

Each run stops once an evaluation and fresh confirming episodes reach the target. Its best policy
then plays further fresh episodes, which are what the table shows. Exits with 1 on a miss.
"""

import argparse
import sys
from dataclasses import dataclass
from functools import partial

from benchmarks.common import hardware, print_table, run_seeds, run_trial, with_median

LIMIT_SECONDS = 15 * 60


@dataclass(frozen=True)
class Task:
    env: str
    alg: str
    target: float
    stop_at: float
    """A little beyond the target, so that fresh episodes are likely to reach it too."""
    episodes: int
    """For confirming, and again for the table."""


TASKS = {
    "spread": Task("pettingzoo:mpe2.simple_spread_v4", "qmix", -18, -17.3, 300),
    # The agents' rewards add up to the share of the food that was collected.
    "foraging": Task("gym:lbforaging:Foraging-8x8-2p-2f-coop-v3", "vdn", 0.4, 0.425, 300),
    "cartpole": Task("gym:CartPole-v1", "iql", 475, 490, 100),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--limit", type=float, default=LIMIT_SECONDS, help="Seconds per run.")
    arguments = parser.parse_args()

    rows, missed = [], False
    for task in (TASKS[name] for name in arguments.tasks):
        settings = {"stop_at_return": task.stop_at, "confirm_episodes": task.episodes}
        trial = partial(
            run_trial,
            task.env,
            task.alg,
            settings=settings,
            limit_seconds=arguments.limit,
            fresh_episodes=task.episodes,
        )
        trials = run_seeds(trial, arguments.seeds)
        missed |= any(one.mean_return < task.target for one in trials)
        rows.append(
            [
                f"`{task.alg}` on `{task.env.rpartition(':')[2]}`",
                task.target,
                with_median([one.mean_return for one in trials], "{:.3g}"),
                with_median([one.steps / 1000 for one in trials]),
                with_median([one.cpu_seconds for one in trials]),
                with_median([one.wall_seconds for one in trials]),
            ]
        )
    print(f"Seeds {arguments.seeds} on {hardware()}")
    print_table(["Run", "Target", "Return", "Thousand steps", "CPU s", "Wall s"], rows)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
