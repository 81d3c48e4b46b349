"""Train a goalie and a striker with MADDPG: against a random pair, and then the scripted one.

From scratch, the scripted pair leaves the striker too few goals to learn from.
"""

import argparse

import marl

WIN_RATES = {"random": 0.93, "scripted": 0.66}  # at which each stage stops

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, help="the most for each stage; by default, the preset's")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--out", help="the run folder, which also holds the first stage")
args = parser.parse_args()
out = args.out or f"results/maddpg_soccer/seed-{args.seed}"

run = None
for opponent, win_rate in WIN_RATES.items():
    try:
        run = marl.train(
            "sport:soccer",
            "maddpg",
            seed=args.seed,
            steps=args.steps,
            out=out if run else f"{out}/warm-up",
            settings={"env.opponent": opponent},
            stop_at_win_rate=win_rate,
            init_from=run,
        )
    except marl.UserError as error:
        parser.error(str(error))
    fresh = marl.evaluate(run, episodes=500)
    stats = fresh.stats
    print(
        f"In 500 fresh games against the {opponent} pair: {fresh.win_rate:.0%} won, "
        f"{stats['draws']:.0%} drawn, {stats['losses']:.0%} lost; "
        f"goals {500 * stats['goals_for']:.0f} to {500 * stats['goals_against']:.0f}."
    )
print(f"Curves and policies are in {out}.")
