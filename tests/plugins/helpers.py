"""The shipped examples, and short runs with them."""

import csv
import json
from pathlib import Path

import marl
from marl.common.user_code.classes import load_class

EXAMPLES = Path(__file__).parents[2] / "examples"
LSTM, SETS, RND, STALL, SURVIVORS = (
    f"py:{EXAMPLES / file}.py:{name}"
    for file, name in [
        ("lstm_agent", "LSTMAgent"),
        ("set_agent", "SetAgent"),
        ("rnd", "Curious"),
        ("early_stopping", "Stall"),
        ("survivors", "Survivors"),
    ]
)
SHORT = {"n_envs": 4, "eval_episodes": 2, "eval_every": 100, "schedule_steps": 400}
OFF_POLICY = {"batch_size": 4, "warmup_episodes": 0, "warmup_steps": 0, "updates_per_episode": 0.5}


def train(out, alg="qmix", steps=200, env="battle:3m", settings=None, **options):
    on_policy = alg in ("coma", "py:coma.py:COMA", "mappo", "ippo")
    on_policy |= isinstance(alg, type) and not issubclass(alg, marl.OffPolicy)
    settings = SHORT | ({} if on_policy else OFF_POLICY) | (settings or {})
    return marl.train(env, alg, steps=steps, out=out, settings=settings, quiet=True, **options)


def rows(run):
    return list(csv.DictReader((Path(run) / "metrics.csv").read_text().splitlines()))


def record(run):
    return json.loads((Path(run) / "run.json").read_text())


def weights(run):
    return (Path(run) / "final.safetensors").read_bytes()


def source(name):
    return load_class(name)
