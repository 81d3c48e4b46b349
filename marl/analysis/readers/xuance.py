"""XuanCe's benchmark folders, usually `TASK/ALG/results/seed_N`.

learning_curve.csv holds the means of the rows of test_scores.csv. config.json comes at the end.
"""

import re
from pathlib import Path

import numpy as np

from marl.analysis.readers.places import place_of_folder, task_name
from marl.analysis.readers.series import Series, add_log
from marl.analysis.readers.spreadsheet import read_sheet
from marl.analysis.readers.values import read_config, seed_of
from marl.analysis.runs import Request, Run
from marl.common.errors import UserError
from marl.common.settings import flattened

CURVE, SCORES = "learning_curve.csv", "test_scores.csv"
_INCIDENTAL = re.compile(
    r".*(dir|path|seed).*|agent|env_id|device|rank|logger|wandb.*|project_name|render.*|fps"
    r"|eval_interval|test_.*|benchmark"
)


def read_xuance(folder: Path, request: Request) -> Run:
    place = place_of_folder(folder)
    run = Run(str(folder), "XuanCe", place.env, place.alg.lower(), seed=place.seed)
    run.settings, run.complete = place.settings, (folder / "config.json").is_file()
    # An unfinished run belongs with the other seeds in its folder.
    configs = folder.glob("config.json" if run.complete else "../seed_*/config.json")
    for config in map(read_config, sorted(configs)[:1]):
        run.alg, run.env = (
            str(config.get("agent", run.alg)).lower(),
            str(config.get("env_id", run.env)),
        )
        if (battle := task_name(str(config.get("env_name")), run.env)).startswith("smac"):
            run.env = battle
        run.seed = seed_of(config.get("seed", run.seed)) if run.complete else run.seed
        run.settings = {k: v for k, v in flattened(config).items() if not _INCIDENTAL.fullmatch(k)}

    name = CURVE if (folder / CURVE).is_file() else SCORES
    sheet = read_sheet(folder / name, lambda title: title == "step", whole_rows=True)
    if "step" not in sheet.columns or len(sheet.columns) < 2:
        raise UserError(f"{name} has no steps and returns.")
    returns = np.mean([sheet.numbers(title) for title in sheet.columns if title != "step"], axis=0)
    return add_log(run, {"return": Series(sheet.numbers("step"), returns)}, request)
