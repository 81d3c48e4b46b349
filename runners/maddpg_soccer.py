"""Train a goalie and a striker with MADDPG, and test them in fresh games with the scripted pair."""

import argparse

import marl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--steps", type=int, help="by default, the preset's")
parser.add_argument("--out", help="by default, a folder under results/")

try:
    run = marl.train("sport:soccer", "maddpg", **vars(parser.parse_args()))
except marl.UserError as error:
    parser.error(str(error))
fresh = marl.evaluate(run, episodes=500)
stats = fresh.stats
print(
    f"In 500 fresh games: {fresh.win_rate:.0%} won, {stats['draws']:.0%} drawn, "
    f"{stats['losses']:.0%} lost; goals {500 * stats['goals_for']:.0f} to "
    f"{500 * stats['goals_against']:.0f}."
)
print(f"Curves and policies are in {run.path}.")
