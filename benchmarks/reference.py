"""Redraw the figures of the reference results: python benchmarks/reference.py

`benchmarks.measure` puts the runs into marl/reference, for the cases that a study marks `keep`.
"""

import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # run as a script, from any folder

import marl
from benchmarks.study import STUDIES, Case, Study
from marl.analysis.figure import render
from marl.analysis.reference import FOLDER
from marl.runs.plan import Plan
from marl.runs.planning import plan_run

IMAGES = Path(__file__).parents[1] / "docs" / "images"
KEPT = ("config.yaml", "run.json", "fresh.json", "metrics.csv", "*.npy")
# Each figure's tables, and its options. Unsmoothed, eight methods cannot be told apart.
FIGURES = {
    "hard": (["strong.hard"], {"show_seeds": False}),
    "battles": (["reference.battle"], {"smooth": 5}),
    "others": (["reference.others", "sports."], {}),
    "published": (["published.smac", "published.outside"], {"smooth": 3}),
}


def planned(case: Case) -> tuple[Plan, Path]:
    """What the case would train today, and the folder that holds its seeds."""
    with tempfile.TemporaryDirectory() as empty:
        plan = plan_run({"env": case.env, "alg": case.alg} | case.settings, root=Path(empty))
        return plan, FOLDER / plan.out.parent.relative_to(empty)


def keep(run: Path, case: Case, seed: int) -> None:
    copy = planned(case)[1] / f"seed-{seed}"
    shutil.rmtree(copy, ignore_errors=True)
    copy.mkdir(parents=True)
    for file in (file for pattern in KEPT for file in run.glob(pattern)):
        shutil.copyfile(file, copy / file.name)


def kept_cases(table: str | None = None) -> list[tuple[Case, list[int]]]:
    """Each case that has reference runs, with their seeds: all, or those of one STUDY.TABLE."""
    rows = [
        (case, study.rows(case))
        for study in (Study(file.stem) for file in sorted(STUDIES.glob("*.yaml")))
        for case in study.cases
        if case.keep and table in (None, f"{study.name}.{case.table}")
    ]
    return [(case, [row["seed"] for row in done]) for case, done in rows if done and case.alg]


def main() -> None:
    for name, (tables, options) in FIGURES.items():
        cases = [case for table in tables for case, _ in kept_cases(table)]
        figure = marl.compare(*(planned(case)[1] for case in cases), **options).figure()
        for case in (case for case in cases if case.starcraft):
            (axes,) = (axes for axes in figure.axes if case.env in axes.get_title())
            points = zip(*case.starcraft.items(), strict=True)
            stars = axes.plot(*points, "k*", markersize=5, zorder=5, scalex=False)
            if min(case.starcraft) < axes.get_xlim()[1]:
                axes.legend(stars, ["StarCraft II"], fontsize=6, handletextpad=0)
        (IMAGES / f"reference-{name}.png").write_bytes(render(figure, "png"))


if __name__ == "__main__":
    main()
