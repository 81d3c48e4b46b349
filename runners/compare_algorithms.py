"""Train VDN, QMIX and QPLEX on 3m in the built-in simulator, and draw the comparison.

Running it again skips the finished runs and continues the others.
"""

import argparse
import time

import marl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--env", default="battle:3m")
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--steps", type=int, default=100_000)
parser.add_argument("--out", default="results/compare_algorithms")
options = parser.parse_args()

start = time.monotonic()
comparison = marl.sweep(
    env=options.env,
    alg=["vdn", "qmix", "qplex"],
    seeds=options.seeds,
    steps=options.steps,
    settings={"eval_every": max(1, options.steps // 25)},
    out=options.out,
)
print(comparison)
print(f"Drew {options.out}/comparison.png after {time.monotonic() - start:.0f} s.")
