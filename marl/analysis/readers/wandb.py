"""A chart that Weights & Biases exported: x, then "RUN - METRIC" with its __MIN and __MAX.

A run's history is a free table, of which `columns` knows `_step` and `_runtime`.
"""

import re
from collections import defaultdict
from pathlib import Path

from marl.analysis.readers.columns import LOG_CALLS, x_unit
from marl.analysis.readers.places import method_and_seed, place_of_file
from marl.analysis.readers.series import Series, add_log
from marl.analysis.readers.spreadsheet import Sheet
from marl.analysis.runs import UNKNOWN_UNIT, Request, Run


def is_chart(sheet: Sheet) -> bool:
    bounds = (" - " in title and title.upper().endswith("__MIN") for title in sheet.columns)
    return any(bounds) and any(" - " not in title for title in sheet.columns)


def read_chart(path: Path, sheet: Sheet, request: Request) -> list[Run]:
    titles = [title for title in sheet.columns if " - " in title]
    others = [title for title in sheet.columns if " - " not in title]
    x_title = next(filter(x_unit, others), others[0])
    unit = x_unit(LOG_CALLS if x_title.title() == "Step" else x_title) or UNKNOWN_UNIT
    x = sheet.numbers(x_title)
    logs: dict[str, dict[str, Series]] = defaultdict(dict)
    averaged = set()
    for title in titles:
        name, _, metric = title.rpartition(" - ")
        if not metric.upper().endswith(("__MIN", "__MAX")) and not x_unit(metric):
            logs[name][metric] = Series(x, sheet.numbers(title))
            low = f"{title}__MIN"
            if (
                ": " in name
                and low in sheet.columns
                and (sheet.numbers(low) < sheet.numbers(title)).any()
            ):
                averaged.add(name)
    place, runs = place_of_file(path), []
    for name, log in logs.items():
        alg, seed = method_and_seed(re.sub(r"^(Group|Name|algo?|algorithm): ", "", name))
        run = Run(
            path=f"{path}#{name}",
            format="W&B",
            env=place.env,
            alg=(alg or name) + " (mean of a group)" * (name in averaged),
            seed=seed,
            unit=request.unit or unit if unit == UNKNOWN_UNIT else unit,
            settings={"export": path.name},  # two exports may be two tasks, or overlap
        )
        runs.append(add_log(run, log, request))
    return runs
