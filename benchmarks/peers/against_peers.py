"""End-to-end QMIX on lbforaging beside pymarlzooplus, and the simulator beside SMAX."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.peers import peer_python

FORAGING = "Foraging-8x8-2p-3f-v3"
SMAX_BATCHES = {"3m": [16, 128, 1024], "2s3z": [16, 128, 1024], "27m_vs_30m": [1, 8, 64]}
ZOO_SCRIPT = """
from pymarlzooplus import pymarlzooplus
pymarlzooplus({{"config": "qmix", "env-config": "gymma",
    "env_args": {{"key": "lbforaging:{task}", "time_limit": 50, "seed": 0}},
    "algo_args": {{"t_max": {steps}, "test_nepisode": 1, "test_interval": 10**9}}}})
"""
# pymarlzooplus's QMIX: a GRU of 64, Adam, and an update on 32 episodes after every episode.
SAME_RECIPE = {
    "preset": "pymarl",
    "optimiser": "adam",
    "n_envs": 8,
    "eval_episodes": 1,
    "threads": 2,
    "env.workers": 2,
}


def smax_speed(name: str, peers: Path) -> tuple[float, str]:
    """SMAX's steps per second on a map at its best batch size, and the versions that ran."""
    script = Path(__file__).with_name("smax_speed.py")
    command = [peer_python("jaxmarl", peers), script, "cpu", name, *map(str, SMAX_BATCHES[name])]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    speed, versions = json.loads(output.splitlines()[-1])
    return speed, versions


def foraging_speeds(peers: Path) -> list[float]:
    """Our steps per second and pymarlzooplus's, by the wall clock, once updates have begun.

    Each is the difference between two whole processes, which takes start-up out of both. Ours
    may use two cores; pymarlzooplus sets torch to one thread itself.
    """

    def ours(steps: int, folder: str) -> tuple[float, int]:
        command = [sys.executable, "-m", "marl", "train", f"--env=gym:lbforaging:{FORAGING}"]
        command += ["--alg=qmix", f"--steps={steps}", "--out=run"]
        seconds = _seconds(command + [f"--set={k}={v}" for k, v in SAME_RECIPE.items()], folder)
        return seconds, json.loads(Path(folder, "run", "run.json").read_text())["steps"]

    def theirs(steps: int, folder: str) -> tuple[float, int]:
        Path(folder, "run.py").write_text(ZOO_SCRIPT.format(task=FORAGING, steps=steps))
        return _seconds([peer_python("pymarlzooplus", peers), "run.py"], folder), steps

    speeds = []
    for run, long in ((ours, 30_000), (theirs, 12_000)):
        results = []
        for steps in (2000, 2000, long):  # the first warms caches
            with tempfile.TemporaryDirectory() as folder:
                results.append(run(steps, folder))
        _, (early_seconds, early_steps), (late_seconds, late_steps) = results
        speeds.append((late_steps - early_steps) / (late_seconds - early_seconds))
    return speeds


def _seconds(command: list, folder: str) -> float:
    environment = os.environ | {"WANDB_MODE": "disabled"}
    start = time.monotonic()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-3000:])
    return time.monotonic() - start
