"""Swing the pendulum up with a learned model and without, and count the real steps of each."""

import argparse

import marl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="ensemble", help="ensemble or gan")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--steps", type=int, default=12_000, help="the most that a run may take")
given = parser.parse_args()

shared = {"n_envs": 1, "warmup_steps": 400, "eval_every": 400, "eval_episodes": 10}
shared |= {"steps": given.steps, "stop_at_return": -200, "confirm_episodes": 30}
methods = {
    f"model={given.model}": {"model": given.model},
    "no model": {},
    "no model, as many updates": {"updates_per_step": 0.5},
}
for name, settings in methods.items():
    try:
        run = marl.train(
            "gym:Pendulum-v1", "masac", seed=given.seed, settings=shared | settings, quiet=True
        )
    except marl.UserError as error:
        parser.error(str(error))
    print(f"{name}: return {run.mean_return:.0f} after {run.steps:,} real steps, in {run.path}")
