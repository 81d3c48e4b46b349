"""What the user asked for, from flags and a config file, before any default is applied."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from marl.algorithms import canonical_name
from marl.algorithms.base import AlgorithmConfig
from marl.algorithms.recipe import Recipe
from marl.common.credentials import concealed, masked
from marl.common.errors import UserError, unknown
from marl.common.files import read_yaml
from marl.common.formats import is_recorded, upgrade_settings
from marl.common.revisions import Revisions
from marl.common.settings import flattened, merged, nested, refuse_unknown, validate
from marl.common.user_code import trust
from marl.common.user_code.classes import name_of_class
from marl.common.user_code.identity import Plugins, refresh
from marl.common.user_code.names import tidy
from marl.data.recorded.dataset import DataSet
from marl.envs import EnvName
from marl.networks.models.config import model_section
from marl.runs import sections
from marl.runs.factories import name_of
from marl.runs.method import load_method, settle_agent
from marl.runs.pymarl_settings import refuse_pymarl_keys
from marl.store.folder import RunFolder
from marl.store.policies import stored_agent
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
    plugins: Plugins
    """Whatever may be the user's own code, and is part of the run's identity."""
    agent: Settings = field(default_factory=dict)
    """The defaults that come with another agent, once it has been checked."""
    code: Revisions = field(default_factory=dict)
    """The hashes of `plugins`, once they have been loaded."""
    dataset: DataSet | None = None
    """What `dataset` names, once it has been checked."""

    @property
    def given(self) -> dict[str, Any]:
        """Every choice that can set one run of this task and seed apart, by dotted key."""
        preset = {} if self.preset is None else {"preset": self.preset}
        given = preset | flattened({"env": masked(self.options), **self.values})
        return {
            key: value
            for key, value in given.items()
            if key.partition(".")[0] not in ("seed", "callbacks")
        }


def read_request(settings: Settings, config: str | os.PathLike[str] | None) -> Request:
    """`settings` has dotted or nested keys, and overrides the YAML file `config`."""
    from_file, typed = _read_layers(settings, config)
    values = _with_initial_agent(merged(sections.without_replaced(from_file, typed), typed))
    values.pop("format", None)
    options = dict(values.pop("env", {}))
    env, own_alg = tidy(options.pop("name", None)), values.pop("alg", None)
    preset, out = values.pop("preset", None), values.pop("out", None)
    alg = _algorithm_name(env, own_alg, preset, values)
    if not isinstance(out, str | os.PathLike | None):
        raise UserError("out must be the name of a folder. Put it in quotes.")
    options = concealed(_with_usual_names(env, options))
    task_code = {"env": env, "opponents": options.get("opponents")}
    refresh(task_code)
    recipe, method_code = load_method(alg, own_alg, values)

    if model := model_section(values.pop("model", {})):
        values["model"] = model
    chosen = [key for layer in (from_file, typed) if not is_recorded(layer) for key in layer]
    settle_agent(values, chosen, recipe)
    _check_keys(values, alg, preset, recipe)
    if is_recorded(from_file):
        _refuse_other_defaults(config, from_file, preset, values)
    if values.get("schedule_steps", 0) is None:  # which asks for the default
        del values["schedule_steps"]
    if "dataset" in values:
        values["dataset"] = validate(RunConfig, {"dataset": values["dataset"]}).dataset
    seed = validate(RunConfig, {"seed": values.get("seed", 0)}).seed
    repeats = _repeated(Path(config), from_file, typed) if config else None
    folder, plugins = None if out is None else os.fspath(out), task_code | method_code
    return Request(
        env, name_of(env), options, alg, recipe, preset, seed, values, folder, repeats, plugins
    )


def _read_layers(
    settings: Settings, config: str | os.PathLike[str] | None
) -> tuple[Settings, Settings]:
    """The file's settings and the typed ones, in today's format, and naming only trusted code."""
    from_file = _with_sections(read_yaml(Path(config).expanduser())) if config else {}
    from_file = _with_sections(upgrade_settings(from_file, config))
    typed = _with_sections(upgrade_settings(_with_sections(settings), "The config"))
    in_a_run = config and Path(config).name == "config.yaml" and _folder_of(config).record.is_file()
    if "format" in from_file or in_a_run:
        check_stored_names(from_file, config or "", but=typed)
    elif "format" in typed:  # as a sweep hands it on
        check_stored_names(typed, "The run's config.yaml")
    return from_file, typed


def _algorithm_name(env: Any, alg: Any, preset: str | None, others: Settings) -> str:
    name = name_of_class(alg)
    if not (env and name):
        refuse_pymarl_keys(others)
    if not (isinstance(env, str) or callable(env)):
        raise UserError("Name an environment, such as --env battle:3m. `marl list` shows them.")
    if not isinstance(name, str):
        raise UserError("Name an algorithm, such as --alg qmix. `marl list` shows them.")
    return canonical_name(name, preset, env if isinstance(env, str) else "")


def _check_keys(values: dict[str, Any], alg: str, preset: str | None, recipe: Recipe) -> None:
    refuse_pymarl_keys(values, recipe.config.model_fields)
    if "her" not in recipe.config.model_fields and values.pop("her", 0):
        raise UserError(f"--her needs an off-policy algorithm, and {alg} keeps no replay.")
    refuse_unknown(values, [RunConfig, recipe.config])
    if preset is not None and str(preset) not in recipe.presets:
        raise unknown(f"preset of {alg}:", preset, recipe.presets)


def _refuse_other_defaults(
    config: object, recorded: Settings, preset: str | None, values: Settings
) -> None:
    if recorded["preset"] != preset:
        raise UserError(f"{config} sets every value, so the preset {preset} would do nothing.")
    if recorded.get("agent", {}).get("name") and "agent" not in values:
        raise UserError(
            f"{config} sets every value, but not as its preset would for the built-in agent. "
            "Train that baseline without --config."
        )


def check_stored_names(
    stored: Settings, file: str | os.PathLike[str], but: Settings | None = None
) -> None:
    """Refuse code that a run's config names and may not run, `but` for what the user has given."""
    values = flattened(_with_sections(stored))
    values = {key: value for key, value in values.items() if key not in flattened(but or {})}
    trust.check_stored(values.pop("env.name", None), trust.ENVIRONMENT, file)
    for _, name, kind in sections.named_code(values):
        trust.check_stored(name, kind, file)
    trust.check_stored_options({k[4:]: v for k, v in values.items() if k.startswith("env.")}, file)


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


def _with_sections(settings: Settings) -> dict[str, Any]:
    return nested(sections.names_spelt_out(settings))


def _with_initial_agent(values: dict[str, Any]) -> dict[str, Any]:
    """With `init_from`, the agent is the policy's, as if the user had named it."""
    source, given = values.get("init_from"), values.get("agent", {}).get("name")
    if not (source and Path(source).expanduser().exists()) or not (stored := stored_agent(source)):
        return values
    if given is None:
        trust.check_stored(stored["name"], trust.AGENT, source)
    return merged({"agent": stored}, values, {"agent": {"name": given or stored["name"]}})
