"""What the user asked for, from flags and a config file, before any default is applied."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from marl.algorithms import canonical_name, find_recipe
from marl.algorithms.base import AlgorithmConfig, Recipe
from marl.common.errors import UserError, unknown
from marl.common.files import read_yaml
from marl.common.formats import is_recorded, upgrade_settings
from marl.common.settings import flattened, merged, nested, refuse_unknown, validate
from marl.envs import EnvName
from marl.runs.factories import name_of
from marl.training.run_config import RunConfig

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Request:
    env: EnvName
    env_name: str
    options: Settings
    alg: str
    recipe: Recipe
    preset: str | None
    seed: int
    values: Settings
    """The Runner's and the algorithm's settings."""

    @property
    def given(self) -> dict[str, Any]:
        """Every choice that can set one run of this task and seed apart, by dotted key."""
        preset = {} if self.preset is None else {"preset": self.preset}
        given = preset | flattened({"env": self.options, **self.values})
        return {key: value for key, value in given.items() if key != "seed"}


def read_request(settings: Settings, config: str | os.PathLike[str] | None) -> Request:
    """`settings` has dotted or nested keys, and overrides the YAML file `config`."""
    from_file = _with_env_section(read_yaml(Path(config).expanduser())) if config else {}
    from_file = upgrade_settings(from_file, config)
    values = merged(from_file, upgrade_settings(_with_env_section(settings), "The config"))
    values.pop("format", None)
    if values.get("mixer", {}) is None:  # a heading whose lines are all commented out
        del values["mixer"]
    options = dict(values.pop("env", {}))
    env, alg = options.pop("name", None), values.pop("alg", None)
    preset = values.pop("preset", None)
    if not (isinstance(env, str) or callable(env)):
        raise UserError("Name an environment, such as --env battle:3m. `marl list` shows them.")
    if not isinstance(alg, str):
        raise UserError("Name an algorithm, such as --alg qmix. `marl list` shows them.")
    alg = canonical_name(alg)
    recipe = find_recipe(alg)

    if "her" not in recipe.config.model_fields and values.pop("her", 0):
        raise UserError(f"--her needs an off-policy algorithm, and {alg} keeps no replay.")
    refuse_unknown(values, [RunConfig, recipe.config])
    if preset is not None and str(preset) not in recipe.presets:
        raise unknown(f"preset of {alg}:", preset, recipe.presets)
    if is_recorded(from_file) and from_file["preset"] != preset:
        raise UserError(f"{config} sets every value, so the preset {preset} would do nothing.")

    if values.get("schedule_steps", 0) is None:  # which asks for the default
        del values["schedule_steps"]
    seed = validate(RunConfig, {"seed": values.get("seed", 0)}).seed
    return Request(env, name_of(env), options, alg, recipe, preset, seed, values)


def validated(values: Settings, recipe: Recipe) -> tuple[RunConfig, AlgorithmConfig]:
    own = {key: value for key, value in values.items() if key in RunConfig.model_fields}
    rest = {key: value for key, value in values.items() if key not in own}
    return validate(RunConfig, own), validate(recipe.config, rest)


def dumped(run: RunConfig, config: AlgorithmConfig) -> dict[str, Any]:
    """The inverse of `validated`."""
    return run.model_dump(mode="json") | config.model_dump(mode="json")


def plain(values: Any) -> Any:
    """Return `values` as they will read back from a file."""

    def simplify(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if hasattr(value, "tolist"):
            return value.tolist()
        if isinstance(value, Mapping):
            return dict(value)
        raise UserError(f"Settings must be plain data, so that they can be saved: got {value!r}.")

    return json.loads(json.dumps(values, default=simplify))


def _with_env_section(settings: Settings) -> dict[str, Any]:
    """Nest dotted keys, reading `env: NAME` as `env.name`."""
    return nested(
        {
            "env.name" if key == "env" and not isinstance(value, Mapping) else key: value
            for key, value in settings.items()
        }
    )
