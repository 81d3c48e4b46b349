"""The measurements of `gpu_speed`, which calls each in a process of its own and reads its JSON."""

import csv
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

import marl
from benchmarks.timing.simulator_speed import median_seconds, steps_per_second
from marl.envs import make_env
from marl.runs.device import place, repeatable
from marl.runs.planning import plan_run
from marl.training.process import isolated_torch, keep_freed_memory
from marl.training.runner import Runner
from marl.training.sources import Playing


def device_battles(name: str, batch: int, device: str, seconds: float) -> float:
    """Steps/s of running episodes. Resets and choosing random legal actions count as time."""
    battles = make_env(f"battle:{name}").resident(device)

    def rollout() -> int:
        torch.manual_seed(0)
        step: Any = battles.reset(np.arange(batch))
        active = torch.ones_like(step.terminated)
        lengths = torch.zeros(batch, dtype=torch.int64, device=device)
        while active.any():
            for _ in range(4):
                draws = torch.rand(step.avail.shape, device=device).add_(1)
                step = battles.step(draws.mul_(step.avail).argmax(dim=-1), active)
                lengths += active
                active = active & ~(step.terminated | step.truncated)
        battles.check()
        return int(lengths.sum())

    return rollout() / median_seconds(rollout, time.perf_counter, seconds)


def battles(
    name: str, batches: list[int], device: str, threads: int, seconds: float
) -> list[float]:
    """Steps/s at each batch size: on the host with `threads`, or without any on the device."""
    if threads:
        return [steps_per_second(name, b, threads, time.perf_counter, seconds) for b in batches]
    return [device_battles(name, batch, device, seconds) for batch in batches]


def training(settings: dict[str, Any], seconds: float) -> float:
    """Steps/s of playing and learning, after a first rollout and without evaluations."""
    with tempfile.TemporaryDirectory() as root:
        plan = plan_run(settings, root=root)
    device = torch.device(plan.run.device)
    with plan.make_env() as env, repeatable(device):
        algorithm, (collector,) = place(plan, [env], device, lambda: None)
        runner = Runner(plan.run, Playing(plan.run, algorithm, collector), collector)
        runner.train_on_rollout()
        before, start = runner.steps, time.perf_counter()
        while runner.steps == before or time.perf_counter() - start < seconds:
            runner.train_on_rollout()  # which ends by waiting for the device
        return (runner.steps - before) / (time.perf_counter() - start)


def winning(settings: dict[str, Any], seeds: list[int]) -> list[dict[str, Any]]:
    """Train each seed to a confirmed 90%, after a brief run that loads CUDA's libraries."""
    found = []
    with tempfile.TemporaryDirectory() as root:
        marl.train(settings=settings | {"steps": 1}, out=Path(root, "first"), quiet=True)
        for seed in seeds:
            start, out = time.perf_counter(), Path(root, str(seed))
            run = marl.train(
                settings=settings, seed=seed, stop_at_win_rate=0.9, out=out, quiet=True
            )
            times = {"call": time.perf_counter() - start, "run": run_seconds(out)}
            found.append(times | {"steps": run.steps, "reached": run.reached_target})
    return found


def run_seconds(folder: Path) -> float:
    with open(folder / "metrics.csv") as file:
        return float(list(csv.DictReader(file))[-1]["seconds"])


if __name__ == "__main__":
    keep_freed_memory()
    with isolated_torch(1):
        print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
