"""From what the user asked for to a complete, validated run, without starting it."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
import torch

from marl.algorithms import ALGORITHMS, find_recipe
from marl.common.errors import UserError
from marl.common.settings import merged
from marl.common.spec import ActionKind, EnvSpec, Task
from marl.envs import make_env
from marl.envs.base import BatchedEnv
from marl.runs.continuing import check_continues, differences, kept_values
from marl.runs.naming import changed_options, changed_settings, default_folder, earlier_folders
from marl.runs.plan import Plan
from marl.runs.request import Request, Settings, read_request, validated
from marl.store.folder import RunFolder
from marl.store.policies import load_policy
from marl.training.loggers import require_loggers
from marl.training.process import choose_device, isolated_torch, memory_limit


def plan_run(
    settings: Settings,
    config: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    root: str | os.PathLike[str] = "results",
) -> Plan:
    """Resolve and check a run, touching no file. Every mistake raises a UserError.

    `settings` has dotted or nested keys, `env` and `alg` among them. It overrides the YAML file
    `config`, which overrides the values of a run that has begun, or else the preset. Without
    `out`, the folder is named under `root`.
    """
    request = read_request(settings, config)
    # One thread, since once torch has used more, it hangs in a fork that does so too.
    with isolated_torch(1), make_env(request.env, request.options) as probe:
        kind = probe.spec.actions.kind
        if kind not in request.recipe.action_kinds:
            raise UserError(
                f"{request.alg} cannot handle this task's {kind.replace('_', '-')} actions. "
                f"These can: {', '.join(algorithms_for(kind))}."
            )
        if out is None:
            plan = _in_default_folder(request, probe, Path(root))
        else:
            plan = _resolved(request, probe, RunFolder(Path(out).expanduser()))
        check_continues(plan)
        if plan.run.stop_at_win_rate is not None and not probe.spec.has_wins:
            raise UserError("This task has no wins to stop at. Use --stop-at-return.")
        choose_device(plan.run.device)
        require_loggers(plan.run)
        return _with_memory_checked(plan, probe.task)


def algorithms_for(kind: ActionKind) -> list[str]:
    return [name for name in ALGORITHMS if kind in find_recipe(name).action_kinds]


def _in_default_folder(request: Request, probe: BatchedEnv, root: Path) -> Plan:
    """Continue the run that this request began, under whatever presets, or name a new folder."""
    for folder in earlier_folders(root, request, probe):
        with suppress(UserError):
            plan = _resolved(request, probe, folder)
            if not differences(folder.stored_settings() or {}, plan):
                return plan

    plan = _resolved(request, probe, None)
    folder = default_folder(root, request, plan.changed)
    if folder.stored_record() and (stored := folder.stored_settings()):
        # A value that is the default today still needs a tag beside a run that began with another.
        tags = {k: here for k, (_, here) in differences(stored, plan).items() if k in request.given}
        plan = replace(plan, changed={**plan.changed, **tags})
        folder = default_folder(root, request, plan.changed)
    if folder.config.is_file():
        return _resolved(request, probe, folder)
    return replace(plan, out=folder.path)


def _resolved(request: Request, probe: BatchedEnv, folder: RunFolder | None) -> Plan:
    """Give every setting its value. Without `folder`, that is for a new run, yet to be placed."""
    kept = kept_values(folder, request) if folder else {}
    usual_preset = kept.pop("preset", probe.default_preset)
    preset = request.preset or usual_preset
    defaults = request.recipe.presets[preset](probe.spec)
    changed = folder.stored_changes() if folder else None
    if changed is None:  # a run that has begun does not need the policy, which may be gone
        defaults = merged(defaults, _from_initial_policy(request, probe.spec))
    run, config = validated(merged(defaults, kept, request.values), request.recipe)

    if changed is None:
        changed = {} if preset == probe.default_preset else {"preset": preset}
        changed |= changed_options(request, probe)
        changed |= changed_settings(request, defaults, run, config)
    return Plan(
        env=request.env,
        env_name=request.env_name,
        env_options=dict(probe.options),
        spec=probe.spec,
        alg=request.alg,
        preset=preset,
        recipe=request.recipe,
        run=run.model_copy(update={"schedule_steps": run.schedule_steps or run.steps}),
        config=config,
        changed=changed,
        out=folder.path if folder else Path(),
    )


def _from_initial_policy(request: Request, spec: EnvSpec) -> Settings:
    """The defaults that come with `init_from`: its network must be kept."""
    if not (source := request.values.get("init_from")):
        return {}
    network = load_policy(str(source), spec).network.config.model_dump()
    for key, value in network.items():
        if (asked := request.values.get(key, value)) != value:
            raise UserError(f"{source} has {key}={value}, so {key}={asked} cannot be used.")
    return merged(request.recipe.fine_tuning, network)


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
