"""What the user asked for, from flags and a config file, before any default is applied."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from marl.algorithms import canonical_name, find_recipe
from marl.algorithms.base import AlgorithmConfig
from marl.algorithms.recipe import Recipe
from marl.common.credentials import concealed, masked
from marl.common.errors import UserError, unknown
from marl.common.files import read_yaml
from marl.common.formats import is_recorded, upgrade_settings
from marl.common.revisions import Revisions
from marl.common.settings import flattened, given_twice, merged, nested, refuse_unknown, validate
from marl.common.user_code import trust
from marl.common.user_code.identity import Plugins, refresh
from marl.common.user_code.names import same_name, tidy
from marl.envs import EnvName
from marl.runs.factories import name_of
from marl.runs.pymarl_settings import refuse_pymarl_keys
from marl.store.folder import RunFolder
from marl.training.run_config import RunConfig

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Repeated:
    """The run whose config.yaml is the request's `--config`."""

    steps: int
    changed: Settings | None
    """From the run.json beside it, if there is one."""
    overridden: frozenset[str]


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
    out: str | None
    repeats: Repeated | None
    code: Revisions = field(default_factory=dict)
    """The hashes of `plugins`, once they have been loaded."""

    @property
    def plugins(self) -> Plugins:
        return _plugins(self.env, self.options, self.alg)

    @property
    def given(self) -> dict[str, Any]:
        """Every choice that can set one run of this task and seed apart, by dotted key."""
        preset = {} if self.preset is None else {"preset": self.preset}
        given = preset | flattened({"env": masked(self.options), **self.values})
        return {key: value for key, value in given.items() if key != "seed"}


def read_request(settings: Settings, config: str | os.PathLike[str] | None) -> Request:
    """`settings` has dotted or nested keys, and overrides the YAML file `config`."""
    from_file = _with_env_section(read_yaml(Path(config).expanduser())) if config else {}
    from_file = upgrade_settings(from_file, config)
    typed = upgrade_settings(_with_env_section(settings), "The config")
    in_a_run = config and Path(config).name == "config.yaml" and _folder_of(config).record.is_file()
    if "format" in from_file or in_a_run:
        check_stored_names(from_file, config or "", but=typed)
    elif "format" in typed:  # as a sweep hands it on
        check_stored_names(typed, "The run's config.yaml")
    values = merged(from_file, typed)
    values.pop("format", None)
    if values.get("mixer", {}) is None:  # a heading whose lines are all commented out
        del values["mixer"]
    options = dict(values.pop("env", {}))
    env, alg = tidy(options.pop("name", None)), tidy(values.pop("alg", None))
    preset, out = values.pop("preset", None), values.pop("out", None)
    if not (env and alg):
        refuse_pymarl_keys(values)
    if not (isinstance(env, str) or callable(env)):
        raise UserError("Name an environment, such as --env battle:3m. `marl list` shows them.")
    if not isinstance(alg, str):
        raise UserError("Name an algorithm, such as --alg qmix. `marl list` shows them.")
    if not isinstance(out, str | os.PathLike | None):
        raise UserError("out must be the name of a folder. Put it in quotes.")
    alg, options = canonical_name(alg), concealed(_with_usual_names(env, options))
    refresh(_plugins(env, options, alg))
    recipe = find_recipe(alg)

    refuse_pymarl_keys(values, recipe.config.model_fields)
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
    repeats = _repeated(Path(config), from_file, typed) if config else None
    folder = None if out is None else os.fspath(out)
    return Request(env, name_of(env), options, alg, recipe, preset, seed, values, folder, repeats)


def check_stored_names(
    stored: Settings, file: str | os.PathLike[str], but: Settings | None = None
) -> None:
    """Refuse code that a run's config names and may not run, `but` for what the user has given."""
    values = flattened(_with_env_section(stored))
    values = {key: value for key, value in values.items() if key not in flattened(but or {})}
    trust.check_stored(values.pop("env.name", None), trust.ENVIRONMENT, file)
    trust.check_stored(values.get("alg"), trust.MIXER, file)
    trust.check_stored_options({k[4:]: v for k, v in values.items() if k.startswith("env.")}, file)


def _plugins(env: EnvName, options: Settings, alg: str) -> Plugins:
    """Whatever may be the user's own code, and is part of the run's identity."""
    return {"env": env, "opponents": options.get("opponents"), "mixer": alg}


def _folder_of(config: str | os.PathLike[str]) -> RunFolder:
    return RunFolder(Path(config).expanduser().parent)


def _repeated(config: Path, stored: Settings, typed: Settings) -> Repeated | None:
    if not is_recorded(stored):
        return None
    folder, changed = _folder_of(config), None
    with suppress(UserError):
        changed = folder.stored_changes() if config.name == folder.config.name else None
    return Repeated(
        validate(RunConfig, {"steps": stored["steps"]}).steps, changed, frozenset(typed)
    )


def _with_usual_names(env: EnvName, options: dict[str, Any]) -> dict[str, Any]:
    """An option is part of a run's name only under the key that the environment records."""
    if (
        str(env).startswith("vmas:")
        and options.get("time_limit") is None
        and "max_steps" in options
    ):
        options["time_limit"] = options.pop("max_steps")
    return options | ({"opponents": tidy(options["opponents"])} if "opponents" in options else {})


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
    name = settings.get("env")
    if isinstance(name, str) and not same_name(settings.get("env.name", name), name):
        raise given_twice("env")
    return nested(
        {
            "env.name" if key == "env" and not isinstance(value, Mapping) else key: value
            for key, value in settings.items()
        }
    )
