"""Write settings.md from the configs: python docs/generate_settings.py"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel

from marl.algorithms import ALGORITHMS, find_recipe
from marl.algorithms.guide import GUIDE
from marl.algorithms.off_policy import OffPolicyConfig
from marl.algorithms.q_learning.core import QConfig
from marl.networks.models.config import EnsembleConfig
from marl.training.run_config import ADJUSTABLE, RunConfig

INTRODUCTION = """\
# Settings

[Training](training.md#settings) says how to give these. Presets override the defaults shown here,
and a run's `config.yaml` holds what it really used. [Environments](environments.md) list their own
options. An empty "For" means the whole family. `python docs/generate_settings.py` writes this page.
"""


def on_page(name: str) -> list[str]:
    return [alg for row in GUIDE if row.page.startswith(name) for alg in row.names]


def with_config(base: type) -> list[str]:
    return [alg for alg in ALGORITHMS if issubclass(find_recipe(alg).config, base)]


FAMILIES = {
    "Q-learners": with_config(QConfig),
    "PPO family": on_page("ppo.md"),
    "DDPG family": on_page("actor-critic.md"),
}
# Tables for the settings that exactly these algorithms have, which need no column to name them.
EXACTLY = {"Every algorithm": list(ALGORITHMS), "Off-policy": with_config(OffPolicyConfig)}
GROUPS = FAMILIES | {"QMIX family": [alg for alg in ALGORITHMS if alg.endswith("qmix")]}


def fields(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, str, str]]:
    """Each setting's key, default and meaning, as cells."""
    for name, field in model.model_fields.items():
        kind = field.annotation
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            yield from fields(kind, f"{prefix}{name}.")
        elif not field.is_required():  # else a section's `name`, which its own row describes
            assert field.description, f"{model.__name__}.{name} has no description"
            text = field.description.replace("|", "\\|")
            if get_origin(kind) is Literal:
                text += " One of " + ", ".join(f"`{choice}`" for choice in get_args(kind)) + "."
            value = json.dumps(field.get_default(call_default_factory=True)).strip('"')
            yield f"`{prefix}{name}`", f"`{value}`", text


def named(algs: list[str]) -> str:
    """List algorithms, with a whole family under its name."""
    whole, rest = [], algs
    for name, members in GROUPS.items():
        if set(members) <= set(rest):
            whole.append(name)
            rest = [alg for alg in rest if alg not in members]
    return ", ".join(whole + rest)


def section(title: str, rows: list[tuple[str, ...]], introduction: str = "") -> str:
    header = ("Key", "Default", "Meaning", "For")[: len(rows[0])]
    lines = [f"| {' | '.join(row)} |" for row in [header, ("---",) * len(header), *rows]]
    return "\n\n".join(filter(None, [f"## {title}", introduction, "\n".join(lines)])) + "\n"


def algorithms() -> Iterator[str]:
    """One row for each key and meaning, under the family that has it to itself."""
    settings: dict[tuple[str, str], dict[str, list[str]]] = {}
    for alg in ALGORITHMS:
        for key, default, text in fields(find_recipe(alg).config):
            settings.setdefault((key, text), {}).setdefault(default, []).append(alg)

    shared, others = "Shared between families", "Other algorithms"
    titles = [*EXACTLY, shared, *FAMILIES, others]
    tables: dict[str, list[tuple[str, ...]]] = {title: [] for title in titles}
    family = {alg: name for name, members in FAMILIES.items() for alg in members}
    for (key, text), defaults in settings.items():
        usual, *rarer = sorted(defaults, key=lambda value: -len(defaults[value]))
        default = "; ".join([usual, *(f"{value} for {named(defaults[value])}" for value in rarer)])
        algs = [alg for users in defaults.values() for alg in users]
        title, *more = {family.get(alg, others) for alg in algs}
        if exact := [name for name, members in EXACTLY.items() if set(members) == set(algs)]:
            tables[exact[0]].append((key, default, text))
        else:
            users = "" if named(algs) == title else named(algs)
            tables[shared if more else title].append((key, default, text, users))
    notes = {name: f"These are {', '.join(members)}." for name, members in FAMILIES.items()}
    notes["Off-policy"] = f"These are {named(EXACTLY['Off-policy'])}."
    notes[shared] = f"The QMIX family is {', '.join(GROUPS['QMIX family'])}."
    for title, rows in tables.items():
        yield section(title, rows, notes.get(title, ""))


def page() -> str:
    adjustable = ", ".join(f"`{key}`" for key in sorted(ADJUSTABLE))
    parts = [INTRODUCTION, section("The run", list(fields(RunConfig)))]
    parts.append(f"Only these may change when a run is continued: {adjustable}.\n")
    parts.append(section("A learned model", list(fields(EnsembleConfig, "model."))))
    return "\n".join([*parts, *algorithms()])


if __name__ == "__main__":
    Path(__file__).with_name("settings.md").write_text(page())
