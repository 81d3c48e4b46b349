"""Write settings.md from the configs: python docs/generate_settings.py"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel

from marl.algorithms import ALGORITHMS, find_recipe
from marl.algorithms.guide import GUIDE
from marl.algorithms.q_learning.core import QConfig
from marl.networks.models.config import EnsembleConfig
from marl.training.run_config import ADJUSTABLE, RunConfig

INTRODUCTION = """\
# Settings

Generated from the configs by `python docs/generate_settings.py`.

Set any of these with `--set KEY=VALUE`, in a `--config` file, or in `settings={...}` from Python.
Flags override the file, which overrides the preset, which overrides the default shown here.
A run's `config.yaml` holds what it really used. Environment options (`env.KEY`) are on each
[environment's page](environments.md).
"""


def on_page(name: str) -> list[str]:
    return [alg for row in GUIDE if row.page.startswith(name) for alg in row.names]


FAMILIES = {
    "Q-learners": [alg for alg in ALGORITHMS if issubclass(find_recipe(alg).config, QConfig)],
    "PPO family": on_page("ppo.md"),
    "DDPG family": on_page("actor-critic.md"),
}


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
    whole = [name for name, members in FAMILIES.items() if set(members) <= set(algs)]
    rest = [alg for alg in algs if not any(alg in FAMILIES[name] for name in whole)]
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

    common, shared, others = "Every algorithm", "Shared between families", "Other algorithms"
    tables: dict[str, list[tuple[str, ...]]] = {t: [] for t in [common, shared, *FAMILIES, others]}
    family = {alg: name for name, members in FAMILIES.items() for alg in members}
    for (key, text), defaults in settings.items():
        usual, *rarer = sorted(defaults, key=lambda value: -len(defaults[value]))
        default = "; ".join([usual, *(f"{value} for {named(defaults[value])}" for value in rarer)])
        algs = [alg for users in defaults.values() for alg in users]
        title, *more = {family.get(alg, others) for alg in algs}
        if len(algs) == len(ALGORITHMS):
            tables[common].append((key, default, text))
        else:
            users = "all" if named(algs) == title else named(algs)
            tables[shared if more else title].append((key, default, text, users))
    for title, rows in tables.items():
        members = ", ".join(FAMILIES.get(title, []))
        yield section(title, rows, members and f"These are {members}.")


def page() -> str:
    adjustable = ", ".join(f"`{key}`" for key in sorted(ADJUSTABLE))
    parts = [INTRODUCTION, section("The run", list(fields(RunConfig)))]
    parts.append(f"Only these may change when a run is continued: {adjustable}.\n")
    parts.append(section("A learned model", list(fields(EnsembleConfig, "model."))))
    return "\n".join([*parts, *algorithms()])


if __name__ == "__main__":
    Path(__file__).with_name("settings.md").write_text(page())
