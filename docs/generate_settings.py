"""Write settings.md from the configs: python docs/generate_settings.py"""

import json
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel

from marl.algorithms import ALGORITHMS, find_recipe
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


def rows(model: type[BaseModel], prefix: str = "") -> dict[str, str]:
    table = {}
    for name, field in model.model_fields.items():
        kind = field.annotation
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            table |= rows(kind, f"{prefix}{name}.")
            continue
        if field.is_required():  # a section's `name`, which the section's own row describes
            continue
        assert field.description, f"{model.__name__}.{name} has no description"
        text = field.description.replace("|", "\\|")
        if get_origin(kind) is Literal:
            text += " One of " + ", ".join(f"`{choice}`" for choice in get_args(kind)) + "."
        value = json.dumps(field.get_default(call_default_factory=True)).strip('"')
        table[prefix + name] = f"| `{prefix}{name}` | `{value}` | {text} |"
    return table


def section(title: str, lines: list[str]) -> str:
    return "\n".join([f"## {title}\n", "| Key | Default | Meaning |", "|---|---|---|", *lines, ""])


def page() -> str:
    users: dict[str, list[str]] = {}
    for alg in ALGORITHMS:
        for line in rows(find_recipe(alg).config).values():
            users.setdefault(line, []).append(alg)
    groups: dict[tuple[str, ...], list[str]] = {}
    for line, algs in users.items():
        groups.setdefault(tuple(algs), []).append(line)

    adjustable = ", ".join(f"`{key}`" for key in sorted(ADJUSTABLE))
    parts = [INTRODUCTION, section("The run", list(rows(RunConfig).values()))]
    parts.append(f"Only these may change when a run is continued: {adjustable}.\n")
    parts.append(section("A learned model", list(rows(EnsembleConfig, "model.").values())))
    for algs in sorted(groups, key=len, reverse=True):
        title = "Every algorithm" if len(algs) == len(ALGORITHMS) else ", ".join(algs)
        parts.append(section(title, groups[algs]))
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("settings.md").write_text(page())
