"""HARL's runs: `ENV/TASK/ALG/EXPERIMENT/seed-00001-DATE/progress.txt`, which has no header."""

import os
import re
from pathlib import Path

from marl.analysis.readers.places import task_name
from marl.analysis.readers.series import Series, add_log
from marl.analysis.readers.spreadsheet import read_sheet
from marl.analysis.readers.values import mapping, read_config
from marl.analysis.runs import Request, Run
from marl.common.errors import UserError
from marl.common.settings import flattened

_FOLDER = re.compile(r"seed-(\d{1,18})-\d{4}(-\d\d){5}")
_OFF_POLICY = ("haddpg", "hatd3", "hasac", "had3qn", "maddpg", "matd3")
_INCIDENTAL = ("seed", "device", "logger", "render", "eval")


def is_run(folder: Path, files: set[str]) -> bool:
    return "progress.txt" in files and bool(_FOLDER.fullmatch(Path(os.path.abspath(folder)).name))


def read_harl(folder: Path, request: Request) -> Run:
    place = Path(os.path.abspath(folder))
    family, task, alg, experiment, name = (("unknown",) * 4 + place.parts)[-5:]
    run = Run(str(folder), "HARL", task_name(family, task), alg, seed=int(name.split("-")[1]))
    run.settings = {"experiment": experiment}
    if (folder / "config.json").is_file():
        config = read_config(folder / "config.json")
        sections = [v for k, v in mapping(config.get("algo_args")).items() if k not in _INCIDENTAL]
        run.settings = {k: v for section in sections for k, v in mapping(section).items()}
        run.settings |= flattened(mapping(config.get("env_args")), "env.")
        for key in "log_interval", "eval_interval":
            run.settings.pop(key, None)

    sheet = read_sheet(folder / "progress.txt", lambda title: False, whole_rows=True)
    if not len(sheet.lines):
        raise UserError("It has no evaluation yet.")
    x, *columns = map(sheet.numbers, sheet.columns)
    names = _columns(family, alg, len(columns))
    return add_log(run, {n: Series(x, y) for n, y in zip(names, columns, strict=False)}, request)


def _columns(family: str, alg: str, count: int) -> list[str]:
    """What follows the step, which depends on the runner and the environment."""
    rate = "win_rate" if "smac" in family else "score_rate"
    if count == 1:  # DexHands, and off-policy runs without evaluations, log training episodes
        return ["train_return" if family == "dexhands" or alg in _OFF_POLICY else "return"]
    if count == 2 and ("smac" in family or "football" in family):
        return ["return", rate]
    return ["return", "length", rate]
