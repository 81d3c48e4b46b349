"""Train the runs of a study that have no result yet, and record each as it ends.

python -m benchmarks.measure NAME [--only TEXT ...] [--seeds N ...] [--jobs N] [--again]

See study.py for a study's file. `python docs/generate.py` then rewrites the manual's tables.
An interrupted run is continued from its folder, under results/studies.

Where the shell holds OpenBLAS to older kernels than the processor's, products take twice as long.
Put `env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE` before a benchmark; results name the kernels.
"""

import argparse
import hashlib
import json
import re
import shutil
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

import marl
from benchmarks.common import hardware
from benchmarks.reference import keep
from benchmarks.study import Case, Row, Study
from marl.envs import make_env
from marl.tools.fresh import fresh_score

RUNS = Path(__file__).parents[1] / "results" / "studies"


class Stopwatch(marl.Callback):
    """Counts a run's CPU seconds, from its process's start, and ends it at a limit."""

    def __init__(self, limit: float | None) -> None:
        self.limit, self.before = limit, 0.0

    @property
    def seconds(self) -> float:
        return self.before + time.process_time()

    def on_evaluation(self, run: marl.RunView, row: Any) -> None:
        if self.limit is not None and self.seconds >= self.limit:
            run.stop()

    def state_dict(self) -> dict[str, float]:
        return {"seconds": self.seconds}

    def load_state_dict(self, state: dict[str, float]) -> None:
        self.before = state["seconds"]


def folder_of(study: str, case: Case, seed: int, root: Path = RUNS) -> Path:
    digest = hashlib.sha256(json.dumps(case.key, sort_keys=True).encode()).hexdigest()[:6]
    task, method = (re.sub(r"[^\w.]+", "-", str(name)) for name in (case.env, case.alg))
    return root / study / task / f"{method}-{digest}" / f"seed-{seed}"


def earlier_folder(folder: Path) -> Path:
    """Where the run goes that a case with `after` starts from."""
    return folder.with_name(f"before-{folder.name}")


def fresh(policy: Any, case: Case, seed: int, env: str | None = None) -> Row:
    options = {k: v for k, v in case.settings.items() if env and k.startswith("env.")}
    played = marl.evaluate(policy, env, settings=options, episodes=case.episodes, seed=seed)
    return {"win_rate": played.win_rate, "return": round(played.mean_return, 4)}


def zero_actions(case: Case) -> Any:
    options = {key[4:]: v for key, v in case.settings.items() if key.startswith("env.")}
    with make_env(case.env, options) as env:
        shape = env.spec.actions.shape
    return lambda agent, observation: np.zeros(shape, np.float32)


def measure(case: Case, seed: int, folder: Path) -> Row:
    row = case.key | {"seed": seed, "episodes": case.episodes}
    if case.play:
        rule = zero_actions(case) if case.play == "zero" else case.play
        return row | {"final": fresh(rule, case, seed, case.env)}
    settings = case.settings
    if case.after:
        earlier = {"env": case.env, "alg": case.alg} | settings | case.after
        out = earlier_folder(folder)
        policy = marl.train(settings=earlier, seed=seed, out=out, quiet=True).path
        row["before"] = fresh(policy / "final.safetensors", case, seed, case.env)
        settings = settings | {"init_from": str(policy / "final.safetensors")}
    watch = Stopwatch(case.cpu_seconds)
    marl.train(
        case.env,
        case.alg,
        seed=seed,
        out=folder,
        settings=settings,
        callbacks=[watch],
        quiet=True,
    )
    row["cpu_seconds"] = round(watch.seconds, 1)
    record, curve = (
        json.loads((folder / "run.json").read_text()),
        pd.read_csv(folder / "metrics.csv").rename(columns={"updates": "steps"}),
    )
    score = fresh_score(folder, case.episodes).figures
    final = {"win_rate": score.get("win_rate"), "return": round(score["return"], 4)}
    row |= {"steps": record["steps"], "seconds": round(curve.seconds.iloc[-1], 1), "final": final}
    if case.keep:
        keep(folder, case, seed)
    is_final = record["best_steps"] == record["steps"]
    row["best"] = final if is_final else fresh(folder / "best.safetensors", case, seed)
    for metric, mark in case.target.items():
        reached = curve.steps[(curve[f"eval_{metric}"] >= mark) & (curve.steps > 0)]
        row["steps_to_target"] = int(reached.iloc[0]) if len(reached) else None
    late = curve[curve.steps >= 0.8 * curve.steps.max()]
    row |= {name: round(float(late[name].mean()), 4) for name in case.means}
    trained = curve[curve.steps > 0]
    fifths = trained.groupby(np.ceil(5 * trained.steps / trained.steps.max()))
    row |= {name: fifths[name].mean().round(4).tolist() for name in case.curves}
    scores = fifths["eval_return" if final["win_rate"] is None else "eval_win_rate"].mean()
    if len(scores) > 1:
        row["rise"] = round(float(scores.diff().iloc[-1]), 4)
    card = f"{torch.cuda.get_device_name()}; " if record["device"] == "cuda" else ""
    return row | {"revisions": record["revisions"], "hardware": card + hardware()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", metavar="NAME")
    parser.add_argument("--only", nargs="+", default=[], help="words that a case must all contain")
    parser.add_argument("--seeds", nargs="+", type=int, help="those of each case's seeds to run")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time, on a core each")
    parser.add_argument("--again", action="store_true", help="discard their results and folders")
    parser.add_argument("--out", type=Path, default=RUNS, help="where run folders go")
    given = parser.parse_args()
    study, due = Study(given.study), []
    for case in study.cases:
        if all(word in repr(case) for word in given.only):
            done = [] if given.again else [row["seed"] for row in study.rows(case)]
            seeds = [s for s in case.wanted_seeds if s in (given.seeds or [s]) and s not in done]
            due += [(case, s, folder_of(study.name, case, s, given.out)) for s in seeds]
    due.sort(key=lambda run: run[0].seeds.index(run[1]))  # every case gets a first result early
    for _, _, folder in due if given.again else ():
        for each in folder, earlier_folder(folder):
            shutil.rmtree(each, ignore_errors=True)
    with ProcessPoolExecutor(given.jobs, get_context("spawn"), max_tasks_per_child=1) as pool:
        runs = [pool.submit(measure, *run) for run in due]
        for run in as_completed(runs):
            if error := run.exception():
                print(f"failed: {error!r}", flush=True)
            else:
                study.record(run.result())
                print(json.dumps(run.result()), flush=True)
    raise SystemExit(any(run.exception() for run in runs))


if __name__ == "__main__":
    main()
