"""Print the table of docs/reference.md, and redraw its figures.

python benchmarks/reference.py [--replace-with FOLDER]

FOLDER is the output of `marl sweep configs/reference.yaml`. Its configs and curves then replace
those in marl/reference.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))  # run as a script, from any folder

import marl
from benchmarks.common import print_table, with_median

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "marl" / "reference"
KEPT = ("config.yaml", "run.json", "fresh.json", "metrics.csv", "*.npy")
# Each figure's folders, and its options. Unsmoothed, eight methods on one map cannot be told apart.
FIGURES = {
    "battles": (["battle-*"], {"smooth": 5}),
    "others": (["game-*", "sport-*"], {}),
}


def replace_with(sweep: Path) -> None:
    records = list(sweep.rglob("run.json"))
    if sweep.resolve().is_relative_to(REFERENCE.resolve()):
        raise SystemExit(f"{sweep} is part of what would be replaced.")
    if {json.loads(record.read_text())["status"] for record in records} != {"finished"}:
        raise SystemExit(f"{sweep} must hold runs, all of them finished.")
    shutil.rmtree(REFERENCE, ignore_errors=True)
    for record in records:
        copy = REFERENCE / record.parent.relative_to(sweep)
        copy.mkdir(parents=True)
        for file in (file for pattern in KEPT for file in record.parent.glob(pattern)):
            shutil.copyfile(file, copy / file.name)


def mean_between(run, start: float, stop: float) -> float:
    """The mean of one run's evaluations between two shares of its budget."""
    share = run.x / run.x.max()
    return run.value[(share > start) & (share <= stop)].mean()


def rows(frame):
    for (env, label), line in frame.groupby(["env", "label"], sort=False):
        runs = [run for _, run in line.groupby("seed")]
        scale, digits = (100, 0) if line.metric.iloc[0] == "win_rate" else (1, 2)
        last, before = (
            np.array([scale * mean_between(run, *span) for run in runs])
            for span in ((0.8, 1.0), (0.6, 0.8))
        )
        gain = round((last - before).mean(), digits) + 0.0
        yield [env, label, with_median(last, f"{{:.{digits}f}}"), f"{gain:+.{digits}f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replace-with", type=Path, metavar="FOLDER")
    if sweep := parser.parse_args().replace_with:
        replace_with(sweep)
    table = []
    for name, (patterns, options) in FIGURES.items():
        folders = sorted(folder for pattern in patterns for folder in REFERENCE.glob(pattern))
        comparison = marl.compare(*folders, **options)
        with tempfile.TemporaryDirectory() as scratch:  # `save` would not replace a checkout's file
            comparison.save(figure := Path(scratch, f"reference-{name}.png"))
            shutil.copy(figure, ROOT / "docs" / "images")
        table += rows(comparison.frame)
    print_table(["Task", "Method", "Last fifth", "Gain"], table)


if __name__ == "__main__":
    main()
