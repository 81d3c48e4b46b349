"""Train a goalie and a striker with MADDPG, and test them in fresh games."""

import argparse

import marl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--opponent", choices=["scripted", "random"], default="scripted")
parser.add_argument(
    "--shaping", type=float, default=1.0, help="reward for nearing the ball; 0 pays only for goals"
)
parser.add_argument("--steps", type=int, default=3_000_000)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--out", help="the run folder")
arguments = vars(parser.parse_args())

rules = {f"env.{name}": arguments.pop(name) for name in ("opponent", "shaping")}
try:
    run = marl.train("sport:soccer", "maddpg", settings=rules, **arguments)
except marl.UserError as error:
    parser.error(str(error))
fresh = marl.evaluate(run, episodes=500)
stats = fresh.stats
print(
    f"In 500 fresh games against the {rules['env.opponent']} pair: {fresh.win_rate:.0%} won, "
    f"{stats['draws']:.0%} drawn, {stats['losses']:.0%} lost; "
    f"goals {500 * stats['goals_for']:.0f} to {500 * stats['goals_against']:.0f}."
)
print(f"Curves and policies are in {run.path}.")
