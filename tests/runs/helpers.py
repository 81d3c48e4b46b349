"""Tiny runs of every algorithm, and ways to compare run folders."""

import csv
import hashlib
import sys

import pytest

import marl
from marl.algorithms import ALGORITHMS, find_recipe
from marl.cli.main import main
from marl.training.run_config import RunConfig

SMALL = {
    "n_envs": 3,
    "eval_every": 150,
    "eval_episodes": 2,
    "schedule_steps": 600,
    "lr_final_share": 0.5,
    "hidden": 8,
    "batch_size": 4,
    "buffer_episodes": 10,
    "warmup_episodes": 2,
    "warmup_steps": 0,
    "updates_per_episode": 0.7,
    "updates_per_step": 0,
    "target_period": 3,
    "epsilon_anneal": 400,
    "normalise_rewards": True,
}
ONLINE = [name for name in ALGORITHMS if not find_recipe(name).needs_dataset]
TIMING = ("seconds", "steps_per_second", "updates_per_second")


def small_settings(alg, **changes):
    """Settings under which a few hundred steps wrap the buffer and move every schedule."""
    recipe = find_recipe(alg)
    known = {*recipe.config.model_fields, *RunConfig.model_fields}
    if getattr(recipe.build, "agent_class", None):
        known, changes = known - {"hidden"}, {"agent.hidden": 8} | changes
    return {key: value for key, value in SMALL.items() if key in known} | changes


def small_run(out, alg="qmix", env="battle:3m", steps=300, settings=None, **arguments):
    settings = small_settings(alg, **(settings or {}))
    return marl.train(env, alg, steps=steps, out=out, settings=settings, quiet=True, **arguments)


def command(line, capsys):
    """Run `marl LINE` in this process, and return its exit code, output and errors."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(sys, "argv", ["marl", *line.split()])
        main()
    return stop.value.code, *capsys.readouterr()


def outcome(folder):
    """All of a run that must be reproducible: its curves, weights and metrics but for timing."""
    files = sorted([*folder.glob("*.npy"), *folder.glob("*.safetensors")])
    assert len(files) >= 4
    with open(folder / "metrics.csv") as table:
        rows = [{k: v for k, v in row.items() if k not in TIMING} for row in csv.DictReader(table)]
    return {file.name: digest(file) for file in files} | {"metrics": rows}


def contents(folder):
    return {str(file): digest(file) for file in sorted(folder.rglob("*")) if file.is_file()}


def digest(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()
