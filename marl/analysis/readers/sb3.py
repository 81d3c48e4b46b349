"""The progress.csv of Stable-Baselines3, which names neither task nor algorithm."""

from pathlib import Path

from marl.analysis.readers.places import place_of_file, place_of_folder
from marl.analysis.readers.series import Series, add_log
from marl.analysis.readers.spreadsheet import Sheet
from marl.analysis.runs import Request, Run

STEPS, CLOCK = "time/total_timesteps", "time/time_elapsed"


def is_progress(sheet: Sheet) -> bool:
    """One to which someone has added a column such as `seed` is a free table."""
    return STEPS in sheet.columns and not {"seed", "alg", "run", "env"} & sheet.columns.keys()


def read_progress(path: Path, sheet: Sheet, request: Request) -> Run:
    place = place_of_folder(path.parent) if path.stem == "progress" else place_of_file(path)
    run = Run(str(path), "Stable-Baselines3", place.env, place.alg, seed=place.seed)
    run.settings = place.settings
    sheet = sheet.select(sheet.columns[STEPS] != "")  # a last dump of losses may have no steps
    x, clock = sheet.numbers(STEPS), sheet.numbers(CLOCK) if CLOCK in sheet.columns else None
    titles = [title for title in sheet.numeric if title not in (STEPS, CLOCK)]
    return add_log(
        run, {title: Series(x, sheet.numbers(title), clock) for title in titles}, request
    )
