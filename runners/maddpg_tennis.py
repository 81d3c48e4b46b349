"""Train two rackets with MADDPG to keep a ball in play, and test them on fresh serves."""

import argparse

import marl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--steps", type=int, help="by default, the preset's")
parser.add_argument("--out", help="by default, a folder under results/")

try:
    run = marl.train("sport:tennis", "maddpg", **vars(parser.parse_args()))
except marl.UserError as error:
    parser.error(str(error))
for name in ("best", "final"):
    score = marl.evaluate(run.path / f"{name}.safetensors", episodes=100).mean_return
    print(f"The {name} policy scores {score:.2f} over 100 fresh episodes; 0.5 counts as solved.")
print(f"Curves and policies are in {run.path}.")
