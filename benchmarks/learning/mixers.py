"""The mixers on games with known answers, on predator-prey, and on the built-in 3m battle.

python -m benchmarks.learning.mixers two_step qtran qplex predator_prey 3m [--alg A,B] [--seeds N]
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import marl
from benchmarks.common import FRESH_SEED, hardware, print_table, with_median
from marl.tools.inspect import inspect_run

MIXERS = "vdn,qmix,qatten,dmaq,dmaq_qatten,qtran_base,qtran_alt,cwqmix,owqmix"
SMALL_GAMES = ("two_step", "qtran", "qplex")

# Under uniform play, an additive fit is row mean + column mean - grand mean.
ADDITIVE_TWO_STEP = [[[6.93, 6.93], [6.435, 6.435]], [[7, 7], [7, 7]], [[-1.5, 2.5], [2.5, 6.5]]]


def each_seed(
    env: str,
    alg: str,
    seeds: int,
    steps: int | None,
    measure: Callable[[Any], Sequence[float]],
    stop_at_win_rate: float | None = None,
) -> np.ndarray:
    """Train in this process. Returns a column per seed: CPU seconds, then the measurements."""
    columns = []
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as folder:
            start = time.process_time()
            result = marl.train(
                env,
                alg,
                seed=seed,
                steps=steps,
                out=folder,
                stop_at_win_rate=stop_at_win_rate,
                quiet=True,
            )
            columns.append([time.process_time() - start, *measure(result)])
        print(f"{alg} on {env}, seed {seed}: {listed(columns[-1], '.2f')}", file=sys.stderr)
    return np.array(columns).T


def small_games(games: Sequence[str], algs: Sequence[str], seeds: int, steps: int | None) -> None:
    """Each seed's last greedy return, and the largest error among their learned joint values."""

    def cell(game: str, alg: str) -> str:
        def measure(result: Any) -> list[float]:
            states = inspect_run(result).states
            additive = game == "two_step" and alg in ("vdn", "qatten")
            expected = ADDITIVE_TWO_STEP if additive else [state.true for state in states]
            learned = np.array([state.learned for state in states])
            return [result.mean_return, np.abs(learned - expected).max()]

        _, returns, errors = each_seed(f"game:{game}", alg, seeds, steps, measure)
        return f"{listed(returns, 'g')}; {errors.max():.2f}"

    rows = [[f"`{alg}`", *(cell(game, alg) for game in games)] for alg in algs]
    print_table(["Algorithm", *(f"`{game}`" for game in games)], rows)


def predator_prey(algs: Sequence[str], seeds: int, steps: int | None) -> None:
    def measure(result: Any) -> list[float]:
        fresh = marl.evaluate(result.path / "final.safetensors", seed=FRESH_SEED)
        return [fresh.mean_return, fresh.stats["catches"]]

    rows = []
    for alg in algs:
        cpu, returns, catches = each_seed("game:predator_prey", alg, seeds, steps, measure)
        rows.append(
            [f"`{alg}`", listed(returns, ".1f"), listed(catches, ".1f"), f"{np.median(cpu):.0f}"]
        )
    print_table(["Algorithm", "Return", "Catches", "CPU s"], rows)


def battle(algs: Sequence[str], seeds: int, steps: int | None) -> None:
    """Train until 200 further episodes confirm a 90% win rate, then play 200 fresh ones."""

    def measure(result: Any) -> list[float]:
        fresh = marl.evaluate(result, episodes=200, seed=FRESH_SEED)
        return [result.reached_target, result.steps / 1000, 100 * fresh.win_rate]

    rows = []
    for alg in algs:
        cpu, reached, used, wins = each_seed("battle:3m", alg, seeds, steps, measure, 0.9)
        figures = [with_median(list(cpu)), with_median(list(used)), listed(wins, ".1f")]
        rows.append([f"`{alg}`", f"{reached.sum():.0f} of {seeds}", *figures])
    print_table(["Algorithm", "Reached", "CPU s", "Steps, thousands", "Fresh wins, %"], rows)


def listed(values: Sequence[float] | np.ndarray, form: str) -> str:
    return ", ".join(format(value, form) for value in values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=[*SMALL_GAMES, "predator_prey", "3m"])
    parser.add_argument("--alg", default=MIXERS, help="separated by commas")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", type=int, help="default: the fast preset's")
    args = parser.parse_args()
    request = args.alg.split(","), args.seeds, args.steps
    print(hardware())
    if games := [task for task in args.tasks if task in SMALL_GAMES]:
        print("\nReturns, and the largest error of a joint value\n")
        small_games(games, *request)
    for task, measure in {"predator_prey": predator_prey, "3m": battle}.items():
        if task in args.tasks:
            print(f"\n{task}\n")
            measure(*request)


if __name__ == "__main__":
    main()
