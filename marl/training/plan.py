"""From what the user asked for to a complete, validated run, without starting it."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil
import torch

from marl.algorithms import ALGORITHMS, canonical_name, find_recipe
from marl.algorithms.base import Algorithm, AlgorithmConfig, Recipe
from marl.envs import EnvName, make_env
from marl.envs.base import BatchedEnv
from marl.errors import UserError, unknown
from marl.files import read_yaml
from marl.networks.agent import NetworkConfig
from marl.settings import flattened, merged, nested, refuse_unknown, validate
from marl.spec import EnvSpec, Task
from marl.training.factories import name_of
from marl.training.folder import RunFolder
from marl.training.loggers import require_loggers
from marl.training.policies import check_fit, load_policy
from marl.training.process import choose_device, memory_limit
from marl.training.run_config import ADJUSTABLE, RunConfig
from marl.training.streams import Stream, start_stream

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Plan:
    """Everything that a run needs."""

    env: EnvName
    env_name: str
    env_options: Settings
    spec: EnvSpec
    alg: str
    preset: str
    recipe: Recipe
    run: RunConfig
    config: AlgorithmConfig
    changed: Settings
    """What differs from the defaults and affects the result, by dotted key."""
    out: Path
    replay_bytes: int = 0

    def settings(self) -> dict[str, Any]:
        """The content of config.yaml."""
        head = {"env": {"name": self.env_name, **self.env_options}}
        rest = self.run.model_dump(mode="json") | self.config.model_dump(mode="json")
        return _plain(head | {"alg": self.alg, "preset": self.preset} | rest)

    def make_env(self) -> BatchedEnv:
        return make_env(self.env, self.env_options)

    def make_algorithm(self, task: Task, device: torch.device) -> Algorithm:
        start_stream(self.run.seed, Stream.INITIALISE)
        return self.recipe.build(self.config, task, device)


def plan_run(
    settings: Settings,
    config: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    root: str | os.PathLike[str] = "results",
) -> Plan:
    """Resolve and check a run, touching no file. Every mistake raises a UserError.

    `settings` has dotted or nested keys, `env` and `alg` among them, and overrides the YAML
    file `config`, which overrides the preset. Without `out`, the folder is named under `root`.
    """
    from_file = _with_env_section(read_yaml(Path(config).expanduser())) if config else {}
    asked = merged(from_file, _with_env_section(settings))
    if asked.get("mixer", {}) is None:  # a heading whose lines are all commented out
        del asked["mixer"]
    options = dict(asked.pop("env", {}))
    env, alg, preset = options.pop("name", None), asked.pop("alg", None), asked.pop("preset", None)
    if not (isinstance(env, str) or callable(env)):
        raise UserError("Name an environment, such as --env battle:3m. `marl list` shows them.")
    if not isinstance(alg, str):
        raise UserError("Name an algorithm, such as --alg qmix. `marl list` shows them.")
    name, alg = name_of(env), canonical_name(alg)
    recipe = find_recipe(alg)
    _check_keys(asked, alg, recipe)
    if preset is not None and str(preset) not in recipe.presets:
        raise unknown(f"preset of {alg}:", preset, recipe.presets)
    chosen = None if out is None else Path(out).expanduser()

    with make_env(env, options) as probe, torch.random.fork_rng(devices=[]):
        _check_actions(alg, recipe, probe.spec)
        preset = preset or probe.default_preset
        defaults = recipe.presets[preset](probe.spec)
        if from_file.get("preset", preset) != preset and set(defaults) <= set(from_file):
            raise UserError(f"{config} sets every value, so the preset {preset} would do nothing.")
        defaults = merged(defaults, _inherited(asked, recipe, probe.spec, chosen))
        run, algorithm_config = _validated(merged(defaults, asked), recipe)
        if run.stop_at_win_rate is not None and not probe.spec.has_wins:
            raise UserError("This task has no wins to stop at. Use --stop-at-return.")
        choose_device(run.device)
        require_loggers(run)

        changed = {} if preset == probe.default_preset else {"preset": preset}
        changed |= _changed_options(env, options, probe)
        changed |= _changed_settings(asked, defaults, run, algorithm_config)

        def folder(changes: Settings) -> Path:
            variant = _variant(alg, changes)
            return chosen or Path(root, legal_name(name), variant, f"seed-{run.seed}")

        unscheduled = {key: value for key, value in changed.items() if key != "schedule_steps"}
        if changed != unscheduled and _is_usual_schedule(run, RunFolder(folder(unscheduled))):
            changed = unscheduled
        plan = Plan(
            env=env,
            env_name=name,
            env_options=dict(probe.options),
            spec=probe.spec,
            alg=alg,
            preset=preset,
            recipe=recipe,
            run=run,
            config=algorithm_config,
            changed=changed,
            out=folder(changed),
        )
        return _fitted_to_folder(_with_memory_checked(plan, probe.task))


def legal_name(text: str) -> str:
    """Return a folder name that is legal on Windows, and differs for different texts."""
    name = text.replace(":", "-", 1)
    legal = re.sub(r"[^A-Za-z0-9_.=+-]+", "_", name).strip(".")
    if legal == name and len(name) <= 60:
        return name
    return f"{legal[:50]}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def _with_env_section(settings: Settings) -> dict[str, Any]:
    """Nest dotted keys, reading `env: NAME` as `env.name`."""
    return nested(
        {
            "env.name" if key == "env" and not isinstance(value, Mapping) else key: value
            for key, value in settings.items()
        }
    )


def _plain(values: Any) -> Any:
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


def _check_keys(asked: dict[str, Any], alg: str, recipe: Recipe) -> None:
    if "her" not in recipe.config.model_fields and asked.pop("her", 0):
        raise UserError(f"--her needs an off-policy algorithm, and {alg} keeps no replay.")
    refuse_unknown(asked, [RunConfig, recipe.config])


def _check_actions(alg: str, recipe: Recipe, spec: EnvSpec) -> None:
    kind = spec.actions.kind
    if kind not in recipe.action_kinds:
        able = [name for name in ALGORITHMS if kind in find_recipe(name).action_kinds]
        raise UserError(
            f"{alg} cannot handle this task's {kind.replace('_', '-')} actions. "
            f"These can: {', '.join(able)}."
        )


def _inherited(asked: Settings, recipe: Recipe, spec: EnvSpec, out: Path | None) -> Settings:
    """The defaults that come from the policy in `init_from`: its network must be kept."""
    if not (source := asked.get("init_from")):
        return {}
    stored = RunFolder(out).stored_settings() if out and RunFolder(out).has_checkpoint else None
    if stored and stored.get("init_from") == source:
        network = {key: stored.get(key) for key in NetworkConfig.model_fields}  # it may be gone
    else:
        policy = load_policy(str(source), spec)
        check_fit(policy, spec, str(source))
        network = policy.network.config.model_dump()
    for key, value in network.items():
        if asked.get(key, value) != value:
            raise UserError(f"{source} has {key}={value}, so {key}={asked[key]} cannot be used.")
    return merged(recipe.fine_tuning, network)


def _validated(values: Settings, recipe: Recipe) -> tuple[RunConfig, AlgorithmConfig]:
    own = {key: value for key, value in values.items() if key in RunConfig.model_fields}
    rest = {key: value for key, value in values.items() if key not in own}
    return validate(RunConfig, own), validate(recipe.config, rest)


def _changed_options(env: EnvName, options: Settings, probe: BatchedEnv) -> dict[str, Any]:
    given = {key for key in flattened(options) if f"env.{key}" not in ADJUSTABLE}
    if not given:
        return {}
    try:
        with make_env(env) as default:
            usual = flattened(_plain(default.options))
    except (UserError, RuntimeError):  # the task cannot do without some option
        usual = {}
    actual = flattened(_plain(probe.options))
    return {f"env.{k}": v for k, v in actual.items() if k in given and v != usual.get(k)}


def _changed_settings(
    asked: Settings, defaults: Settings, run: RunConfig, config: AlgorithmConfig
) -> dict[str, Any]:
    usual = flattened(_plain(merged(_defaults_of(run), _defaults_of(config), defaults)))
    usual["schedule_steps"] = run.steps
    actual = flattened(run.model_dump(mode="json") | config.model_dump(mode="json"))
    keys = sorted(set(flattened(asked)) - ADJUSTABLE - {"seed"})
    return {key: actual[key] for key in keys if key in actual and actual[key] != usual.get(key)}


def _is_usual_schedule(run: RunConfig, folder: RunFolder) -> bool:
    """Whether `schedule_steps` is just what the run in `folder` began with by default.

    Its config.yaml spells the value out, and with more steps must still extend that run.
    """
    if run.schedule_steps is None:
        return True
    same = (folder.stored_settings() or {}).get("schedule_steps") == run.schedule_steps
    return same and "schedule_steps" not in folder.stored_record().get("changed", {})


def _defaults_of(model: Any) -> dict[str, Any]:
    return {
        name: _defaults_of(value) if hasattr(value, "model_dump") else info.default
        for name, info in type(model).model_fields.items()
        for value in [getattr(model, name)]
        if not info.is_required() and (hasattr(value, "model_dump") or not info.default_factory)
    }


def _variant(alg: str, changed: Settings) -> str:
    """Name the algorithm's folder, such as `qmix-her4`."""
    short = {"preset": "{}", "her": "her{}"}
    tags = [short.get(key, key + "={}").format(value) for key, value in changed.items()]
    return legal_name("-".join([alg, *tags]))


def _with_memory_checked(plan: Plan, task: Task) -> Plan:
    """Build the algorithm once, so that its own objections come before any work."""
    algorithm = plan.make_algorithm(task, torch.device("cpu"))
    needed = algorithm.replay_bytes(plan.run.steps + plan.run.n_envs * plan.spec.horizon)
    limit = memory_limit() - psutil.Process().memory_info().rss
    if needed > limit:
        raise UserError(
            f"The replay buffer may need {needed / 1e9:,.1f} GB, and this machine can give "
            f"{limit / 1e9:,.1f} GB. Set a smaller buffer_episodes, or a limit in buffer_steps."
        )
    return replace(plan, replay_bytes=needed)


def _fitted_to_folder(plan: Plan) -> Plan:
    """Pin the schedule, keeping an existing run's, and refuse a folder that holds another run."""
    folder = RunFolder(plan.out)
    if plan.run.schedule_steps is None:
        pinned = (folder.stored_settings() or {}).get("schedule_steps", plan.run.steps)
        plan = replace(plan, run=plan.run.model_copy(update={"schedule_steps": pinned}))
    folder.check_continues(plan.settings(), plan.spec)
    return plan
