"""A study: the runs behind a table of the manual, and what they gave.

`benchmarks/studies/NAME.yaml` declares it:

    seeds: [1, 2, 3]            # any key of a case may stand here, as its default
    cases:
      - env: [battle:3m, battle:2s3z]    # a list in `env`, `alg` or `play`: a case for each
        alg: qmix                        # or `play: random`, `heuristic` or `zero`, untrained
        settings: {steps: 200000}        # as `--set`; `preset` too
        task: 3m                         # what tables call `env`, if not that
        method: QMIX, no memory          # the same for `alg`
        episodes: 500                    # fresh ones, for the final and the best policy
        cpu_seconds: 600                 # the run ends here at the latest
        target: {win_rate: 0.9}          # or `return`, for the column `steps_to_target`
        means: [value_estimate]          # columns of metrics.csv, averaged over the last fifth
        curves: [value_earned]           # the same, over each fifth in turn
        notes: {Published: 90%}          # further columns, as text
        starcraft: {500000: 0.15}        # published wins by step, for tables and figures
        after: {env: battle:8m}          # start from a run with these settings changed, and add
                                         # the column `before`: how its policy plays here
        keep: true                       # its curves become reference results, in marl/reference
        table: maps                      # docs name it as NAME.maps
    columns: [final, best, steps, cpu_seconds]    # or {maps: [...]} for each table; `rise` is the
                                                  # last fifth's score less the fifth's before
    sweep: configs/reference.yaml                 # further cases, from a sweep's file

`benchmarks/results/NAME.json` holds a row for each case and seed that has been run.
"""

import json
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from filelock import FileLock

from marl.common.files import read_yaml, write_atomic
from marl.sweeps.grid import read_sweep

STUDIES = Path(__file__).with_name("studies")
RESULTS = Path(__file__).with_name("results")
AXES = ("env", "alg", "play")
UNNAMED = ("steps", "eval_every", "stop_at_win_rate")  # settings that are no part of a method
Row = dict[str, Any]


@dataclass(frozen=True)
class Case:
    env: str
    alg: str | None = None
    play: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    seeds: list[int] = field(default_factory=lambda: [1, 2, 3])
    task: str | None = None
    method: str | None = None
    episodes: int = 500
    cpu_seconds: float | None = None
    target: dict[str, float] = field(default_factory=dict)
    means: list[str] = field(default_factory=list)
    curves: list[str] = field(default_factory=list)
    notes: dict[str, Any] = field(default_factory=dict)
    starcraft: dict[int, float] = field(default_factory=dict)
    after: dict[str, Any] = field(default_factory=dict)
    table: str = ""
    keep: bool = False

    @property
    def key(self) -> Row:
        """What a row must share with the case to be one of its results."""
        settings = self.settings | ({"after": self.after} if self.after else {})
        return {"env": self.env, "alg": self.alg or self.play, "settings": settings}

    @property
    def wanted_seeds(self) -> list[int]:
        return self.seeds[:1] if self.play else self.seeds


class Study:
    def __init__(self, name: str) -> None:
        self.name, self.file = name, RESULTS / f"{name}.json"
        defaults = dict(read_yaml(STUDIES / f"{name}.yaml"))
        self.columns = defaults.pop("columns", ["final", "steps", "cpu_seconds"])
        self.cases = []
        swept = _swept(defaults.pop("sweep")) if "sweep" in defaults else []
        for given in swept + defaults.pop("cases", []):
            settings = defaults.get("settings", {}) | given.get("settings", {})
            case = defaults | given | {"settings": settings}
            for env, alg, play in product(*(_listed(case.get(key)) for key in AXES)):
                self.cases.append(Case(**case | {"env": env, "alg": alg, "play": play}))

    def rows(self, case: Case | None = None) -> list[Row]:
        rows = json.loads(self.file.read_text()) if self.file.exists() else []
        found = [row for row in rows if case is None or case.key.items() <= row.items()]
        return sorted(found, key=lambda row: row["seed"]) if case else found

    def record(self, row: Row) -> None:
        """Add `row` in place of that of its case and seed, and drop those of no case."""
        with FileLock(RESULTS / ".lock"):
            rows = {
                (index, each["seed"]): each
                for each in [*self.rows(), row]
                for index, case in enumerate(self.cases)
                if case.key.items() <= each.items()
            }
            lines = dict.fromkeys(json.dumps(rows[place]) for place in sorted(rows))
            write_atomic(self.file, ("[\n" + ",\n".join(lines) + "\n]\n").encode())


def _swept(file: str) -> list[Row]:
    cases: dict[str, Row] = {}
    for settings in read_sweep(Path(__file__).parents[1] / file, {})[0]:
        env, alg, seed = (settings.pop(key) for key in ("env", "alg", "seed"))
        case = {"env": env, "alg": alg, "settings": settings}
        options = [f"`{key}={json.dumps(v)}`" for key, v in settings.items() if key not in UNNAMED]
        table = "battle" if env.startswith("battle:") else "others"
        named = {"method": ", ".join([f"`{alg}`", *options]), "table": table}
        cases.setdefault(repr(case), case | named | {"seeds": []})["seeds"].append(seed)
    return list(cases.values())


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
