"""Small result files in each format that `marl compare` reads."""

import json

import numpy as np

from marl.common.files import dump_yaml
from marl.common.settings import nested

STEPS = (0, 1000, 2000)
WINS = (0.0, 0.5, 1.0)


def three_arrays(folder, steps=STEPS, wins=WINS, returns=None):
    folder.mkdir(parents=True, exist_ok=True)
    means = np.array(returns if returns is not None else [20 * win for win in wins or WINS])
    np.save(folder / "evaluate_itr.npy", np.array(steps))
    np.save(folder / "episodes_rewards.npy", means[:, None] + np.array([-1.0, 0.0, 1.0]))
    if wins is not None:
        np.save(folder / "win_rates.npy", np.array(wins, float))
    return folder


def own_run(
    folder,
    env="battle:3m",
    alg="qmix",
    seed=0,
    changed=None,
    implied=None,
    status="finished",
    versions=None,
    recorded=None,
    **arrays,
):
    """`changed` is what the user set, and `implied` what followed from defaults.

    `recorded` is added to run.json.
    """
    three_arrays(folder, **arrays)
    steps = arrays.get("steps", STEPS)
    config = {"env.name": env, "alg": alg, "preset": "fast", "seed": seed, "steps": STEPS[-1]}
    config |= {"lr": 0.003, "her": 0, "env.size": 4} | (implied or {}) | (changed or {})
    (folder / "config.yaml").write_text(dump_yaml(nested(config)))
    record = {"format": 1, "status": status, "env": env, "alg": alg, "seed": seed}
    record |= {"changed": changed or {}, "versions": {"marl": "0.1.0"} | (versions or {})}
    record |= {"steps": steps[-1]} | (recorded or {})
    (folder / "run.json").write_text(json.dumps(record))
    rows = [f"{x},{index * 1.5},{index or ''},0.25" for index, x in enumerate(steps)]
    (folder / "metrics.csv").write_text("\n".join(["steps,seconds,loss,train_win_rate", *rows]))
    return folder


def sacred(folder, info=None, metrics=None, **config):
    folder.mkdir(parents=True)
    defaults = {"name": "qmix", "seed": 7, "env": "sc2", "t_max": 2000, "lr": 5e-4}
    defaults["env_args"] = {"map_name": "3m", "seed": None, "game_version": None}
    (folder / "config.json").write_text(json.dumps(defaults | config))
    if info is None:
        info = {"test_battle_won_mean": [0.0, 0.75], "test_battle_won_mean_T": [30, 2030]}
        info |= {"test_return_mean": [1.0, 17.0], "test_return_mean_T": [30, 2030]}
    (folder / "info.json").write_text(json.dumps(info))
    if metrics is not None:
        (folder / "metrics.json").write_text(json.dumps(metrics))
    return folder


def marl_eval(path, runs, alg="ippo"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"Suite": {"task": {alg: runs}}}))
    return path
