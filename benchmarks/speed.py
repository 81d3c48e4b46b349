"""`make bench`: every speed figure as a ratio measured in this run. Needs two idle cores.

python benchmarks/speed.py [simulator update foraging recipe memory bookkeeping]

- Updates use PyMARL's network on 32 episodes of 2s3z, and one thread.
- Both simulators play random legal actions on one core, with observations, states and masks. SMAX
  gets the best of three batch sizes, and its time includes choosing the actions.
- On lbforaging, both sides make an update on 32 episodes per episode with the same network,
  start-up excluded. marl uses both cores, while pymarlzooplus limits itself to one thread.
"""

import argparse
import contextlib
import platform
import statistics
import sys
import time
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # run as a script, from any folder

from benchmarks.common import hardware, print_table, run_seeds, with_median
from benchmarks.learning.time_to_win import time_to_win
from benchmarks.peers.against_peers import SMAX_BATCHES, foraging_speeds, smax_speed
from benchmarks.timing import learner_speed
from benchmarks.timing.simulator_speed import steps_per_second
from marl.training.process import isolated_torch, keep_freed_memory

Rows = Iterator[list[str]]
PYMARL_REPLAY_GB = 32.8  # 5,000 padded episodes of 27m_vs_30m, computed from its buffer's layout
SEEDS = range(10, 15)


def simulator(peers: Path) -> Rows:
    for name in SMAX_BATCHES:  # map by map, so that both sides meet much the same machine
        theirs, versions = smax_speed(name, peers)
        ours = max(steps_per_second(name, b, 1, time.process_time, 1) for b in (16, 64, 256))
        against = f"SMAX ({versions}): {theirs:,.0f}"
        yield [f"Steps/s on {name}, one core", f"{ours:,.0f}", against, f"{ours / theirs:.1f}x"]
    one, two = (steps_per_second("2s3z", 1600, n, time.perf_counter, 2) for n in (1, 2))
    yield ["Steps/s on 2s3z, two threads", f"{two:,.0f}", f"One: {one:,.0f}", f"{two / one:.2f}x"]


def update(peers: Path) -> Rows:
    player = learner_speed.build_runner(env="battle:2s3z")
    for stage, steps in (("early", 0), ("late", 150_000)):
        while player.steps < steps:
            player.train_on_rollout()
        for skip_dead in (False, True):
            found = learner_speed.compare_update(player, skip_dead)
            option = ", `skip_dead`" if skip_dead else ""
            yield [
                f"QMIX update, {stage} ({found['padding']:.0%} padding){option}",
                f"{1000 * found['ours']:.0f} ms, {found['share_of_peak']:.0%} of peak",
                f"Padded GRU-cell loop: {1000 * found['plain']:.0f} ms",
                f"{found['plain'] / found['ours']:.2f}x",
            ]


def foraging(peers: Path) -> Rows:
    ours, theirs = foraging_speeds(peers)
    against = f"pymarlzooplus 1.1.0: {theirs:,.0f}"
    yield ["QMIX steps/s on lbforaging", f"{ours:,.0f}", against, f"{ours / theirs:.2f}x"]


def recipe(peers: Path) -> Rows:
    fast = run_seeds(lambda seed: time_to_win("2s3z", seed), SEEDS, jobs=2)
    ours = statistics.median(trial.wall_seconds for trial in fast)
    slow = []
    for seeds in (SEEDS[:3], SEEDS[3:]):
        # Three of five at the limit put the median there, whatever the other two do.
        if sum(trial.timed_out for trial in slow) < 3:
            slow += run_seeds(
                lambda s: time_to_win("2s3z", s, 10 * ours, preset="pymarl"), seeds, 2
            )
    theirs = statistics.median(trial.wall_seconds for trial in slow)
    stopped = sum(trial.timed_out for trial in slow)
    yield [
        "Seconds to 90% on 2s3z, `fast`",
        with_median([trial.wall_seconds for trial in fast]),
        f"`pymarl`: {theirs:.0f}, with {stopped} of {len(slow)} seeds stopped short of it",
        f"{'over ' * (stopped >= 3)}{theirs / ours:.0f}x",
    ]


def memory(peers: Path) -> Rows:
    held, most = (size / 1e9 for size in learner_speed.replay_bytes())
    ours = f"{held:.2f} GB at random; at most {most:.2f} GB"
    against = f"PyMARL (computed): {PYMARL_REPLAY_GB} GB"
    yield ["Replay of 5,000 27m_vs_30m episodes", ours, against, f"{PYMARL_REPLAY_GB / most:.0f}x"]


def bookkeeping(peers: Path) -> Rows:
    share, seconds = learner_speed.bookkeeping_share("battle:2s3z")
    against = f"A default 2s3z run: {seconds:.0f} s"
    yield ["Evaluation, plots and checkpoints", f"{share * seconds:.1f} s", against, f"{share:.1%}"]


MEASURES = {m.__name__: m for m in (simulator, update, foraging, recipe, memory, bookkeeping)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", default=list(MEASURES))
    parser.add_argument("--peers", type=Path, default=Path(".peers"), help="where to install them")
    parser.add_argument("--out", type=Path, default=Path("results/speed.md"))
    args = parser.parse_args()

    keep_freed_memory()
    with isolated_torch(1):
        rows = [row for name in args.measures for row in MEASURES[name](args.peers)]
    versions = ", ".join(f"{name} {version(name)}" for name in ("torch", "numba", "numpy"))
    args.out.parent.mkdir(parents=True, exist_ok=True)
    with open(args.out, "w") as file, contextlib.redirect_stdout(file):
        print(f"{hardware()}; Python {platform.python_version()}, {versions}\n")
        print_table(["Measure", "marl", "Against", "Ratio"], rows)
    print(args.out.read_text())


if __name__ == "__main__":
    main()
