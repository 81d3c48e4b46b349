"""Time the default presets from process start to a target, and confirm it on fresh episodes.

python -m benchmarks.learning.time_to_win [CASE or GROUP ...] [--alg ALG] [--seeds 0 1 2]

Exits with 1 if the fresh episodes of any seed miss their target.
"""

import argparse
import sys
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from benchmarks.common import Trial, hardware, print_table, run_seeds, run_trial, with_median


@dataclass(frozen=True)
class Case:
    env: str
    alg: str
    metric: str
    """win_rate or return."""
    target: float
    stop_at: float
    """A run stops at the first of many noisy tests that it passes, which flatters it."""
    seconds: float
    settings: dict[str, Any] = field(default_factory=dict)
    episodes: int = 200
    """Fresh ones, for the table."""
    seeds: tuple[int, ...] = (0, 1, 2)


def battle(name: str, target: float, seconds: float) -> Case:
    """QMIX in the built-in simulator. Its preset was tuned on seeds 0 to 2."""
    case = Case(f"battle:{name}", "qmix", "win_rate", target, round(target + 0.04, 2), seconds)
    return replace(case, settings=ENDLESS, seeds=(10, 11, 12))


def sport(name: str, alg: str, target: float, stop_at: float, seconds: float, **rest: Any) -> Case:
    return Case(f"sport:{name}", alg, "win_rate", target, stop_at, seconds, episodes=500, **rest)


def outside(env: str, alg: str, target: float, stop_at: float, episodes: int) -> Case:
    return Case(env, alg, "return", target, stop_at, 900, {"confirm_episodes": episodes}, episodes)


ENDLESS = {"steps": 10**9}  # only the target or the clock ends a run
PPO = {"steps": 10**8}
SPEAKER = "pettingzoo:mpe2.simple_speaker_listener_v4"
GROUPS = {
    "qmix": {
        "3m": battle("3m", 0.9, 45),
        "2s3z": battle("2s3z", 0.9, 240),
        "8m": battle("8m", 0.9, 300),
        "MMM": battle("MMM", 0.9, 300),
        "3s5z": battle("3s5z", 0.8, 900),
        "5m_vs_6m": battle("5m_vs_6m", 0.6, 1200),
    },
    "ppo": {
        "ppo-cartpole": Case("gym:CartPole-v1", "mappo", "return", 475, 475, 300, PPO),
        "ppo-3m": Case("battle:3m", "mappo", "win_rate", 0.9, 0.9, 120, PPO),
        "ppo-2s3z": Case("battle:2s3z", "mappo", "win_rate", 0.9, 0.9, 600, PPO),
    },
    "actor-critic": {
        "tennis": Case("sport:tennis", "maddpg", "return", 1.0, 1.2, 300, episodes=100),
        "soccer": sport("soccer", "maddpg", 0.8, 0.85, 900),
        "half-field": sport("half_field", "pddpg", 0.8, 0.85, 600),
        "pendulum-maddpg": Case("gym:Pendulum-v1", "maddpg", "return", -200, -180, 600, {}, 100),
        "pendulum-masac": Case("gym:Pendulum-v1", "masac", "return", -200, -180, 600, {}, 100),
        "speaker": Case(
            SPEAKER, "maddpg", "return", -11, -10, 600, {"env.continuous_actions": True}, 500
        ),
    },
    "outside": {
        "spread": outside("pettingzoo:mpe2.simple_spread_v4", "qmix", -18, -17.3, 300),
        # The agents' rewards add up to the share of the food that was collected.
        "foraging": outside("gym:lbforaging:Foraging-8x8-2p-2f-coop-v3", "vdn", 0.4, 0.425, 300),
        "cartpole": outside("gym:CartPole-v1", "iql", 475, 490, 100),
    },
}
CASES = {name: case for group in GROUPS.values() for name, case in group.items()}
HEADER = ["Case", "Algorithm", "Seeds", "Target", "Reached", "Fresh episodes"]
HEADER += ["Seconds", "CPU seconds", "Steps (k)", "Peak MB"]


def time_to_win(name: str, seed: int, limit: float | None = None, **settings: object) -> Trial:
    case = CASES[name]
    case = replace(case, seconds=limit or case.seconds, settings=case.settings | settings)
    return measure(case, 1, seed)


def measure(case: Case, patience: float, seed: int, out: str | None = None) -> Trial:
    settings = {f"stop_at_{case.metric}": case.stop_at} | case.settings
    limit = case.seconds * patience
    return run_trial(case.env, case.alg, seed, settings, limit, case.episodes, out)


def scores(case: Case, trials: list[Trial]) -> list[float]:
    return [t.mean_return if case.metric == "return" else t.win_rate or 0 for t in trials]


def row(name: str, case: Case, trials: list[Trial]) -> list[str]:
    form = "{:.3g}" if case.metric == "return" else "{:.1%}"
    return [
        name,
        case.alg,
        ", ".join(str(trial.seed) for trial in trials),
        f"{form.format(case.target)} in {case.seconds} s",
        f"{sum(score >= case.target for score in scores(case, trials))} of {len(trials)}",
        with_median(scores(case, trials), form),
        with_median([trial.wall_seconds for trial in trials]),
        with_median([trial.cpu_seconds for trial in trials]),
        with_median([trial.steps / 1000 for trial in trials]),
        f"{max(trial.peak_mb for trial in trials):.0f}",
    ]


def main() -> int:
    known = f"groups: {', '.join(GROUPS)}; cases: {', '.join(CASES)}"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["3m", "2s3z"], metavar="CASE", help=known)
    parser.add_argument("--alg", help="in place of each case's own")
    parser.add_argument("--seeds", nargs="+", type=int, help="in place of each case's own three")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time, on a core each")
    parser.add_argument("--patience", type=float, default=1, help="multiplies the time limits")
    arguments = parser.parse_args()
    names = [name for given in arguments.cases for name in GROUPS.get(given, [given])]
    if unknown := set(names) - set(CASES):
        parser.error(f"unknown case {min(unknown)!r}; {known}")

    rows, missed = [], False
    for name in names:
        case = replace(CASES[name], alg=arguments.alg or CASES[name].alg)
        trial = partial(measure, case, arguments.patience)
        trials = run_seeds(trial, arguments.seeds or case.seeds, arguments.jobs)
        missed |= min(scores(case, trials)) < case.target
        rows.append(row(name, case, trials))
    print(f"{hardware()}, {arguments.jobs} at a time; battles are in the built-in simulator\n")
    print_table(HEADER, rows)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
