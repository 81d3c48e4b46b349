"""`marl.train`: start or continue a run."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from marl.common.credentials import errors_redacted, leaves, redact, variables_in
from marl.common.errors import DISK_FULL, RunError, UserError, write_failure
from marl.common.revisions import describe_changes
from marl.common.settings import flattened
from marl.common.user_code import trust
from marl.common.user_code.classes import at_users_line
from marl.common.user_code.objects import side_effects_ignored
from marl.envs import EnvName, describe_env
from marl.runs import sections
from marl.runs.continuing import check_continues
from marl.runs.datasets import introduce
from marl.runs.device import place, repeatable
from marl.runs.held_out import held_out
from marl.runs.plan import Plan
from marl.runs.planning import plan_run
from marl.runs.recorder import Recorder
from marl.runs.sources import make_source
from marl.store.folder import RunFolder
from marl.store.policies import load_policy
from marl.training.callbacks import Callback, Reporter
from marl.training.loggers import make_loggers
from marl.training.process import (
    choose_device,
    isolated_torch,
    keep_freed_memory,
)
from marl.training.progress import console_reporter, describe
from marl.training.runner import Runner
from marl.training.signals import Interrupted, Signals


@dataclass(frozen=True)
class TrainResult:
    """A finished run."""

    path: Path
    steps: int
    """Updates, in a run on a data set. So are `evaluate_itr`."""
    win_rate: float | None
    """At the last evaluation; None if the task has no wins."""
    mean_return: float
    reached_target: bool
    evaluate_itr: np.ndarray
    win_rates: np.ndarray | None
    episodes_rewards: np.ndarray

    def __repr__(self) -> str:
        wins = "" if self.win_rate is None else f"win_rate={self.win_rate:.3g}, "
        return (
            f"TrainResult(path={str(self.path)!r}, steps={self.steps}, {wins}"
            f"mean_return={self.mean_return:.4g}, reached_target={self.reached_target})"
        )

    def __fspath__(self) -> str:
        """A result may stand for its folder, as in `marl.evaluate(result)`."""
        return str(self.path)


def train(
    env: EnvName | None = None,
    alg: str | type | None = None,
    *,
    seed: int | None = None,
    steps: int | str | None = None,
    out: str | os.PathLike[str] | None = None,
    preset: str | None = None,
    config: str | os.PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    her: int | None = None,
    stop_at_win_rate: float | None = None,
    stop_at_return: float | None = None,
    threads: int | None = None,
    device: str | None = None,
    init_from: str | os.PathLike[str] | None = None,
    dataset: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None,
    callbacks: Sequence[Callback] = (),
    quiet: bool = False,
) -> TrainResult:
    """Train `alg` on `env`, or continue that run if its folder exists.

    The arguments are the options of `marl train`. `settings` stands for `--set`, as in
    `{"lr": 1e-3, "env.size": 6}`, and `env` may also be a function that builds an environment.
    Classes may stand in for the names of plug-ins. `callbacks` are objects, which are not recorded.
    """
    named = {
        "env.name": env,  # not "env", which would replace a section of options in `settings`
        "alg": alg,
        "seed": seed,
        "steps": steps,
        "preset": preset,
        "her": her,
        "stop_at_win_rate": stop_at_win_rate,
        "stop_at_return": stop_at_return,
        "threads": threads,
        "device": device,
        "init_from": None if init_from is None else os.fspath(init_from),
        "dataset": dataset,
    }
    if env is not None and (settings or {}).get("env.name", env) != env:
        raise UserError(
            "env.name is the environment itself, which is already given. "
            "To pass `name` to a constructor, write env.kwargs.name."
        )
    given = {key: value for key, value in named.items() if value is not None}
    if not isinstance(callbacks, list | tuple) or not all(
        isinstance(c, Callback) for c in callbacks
    ):
        raise UserError("callbacks must be a list of objects whose class extends marl.Callback.")
    plan = plan_run({**(settings or {}), **given}, config, out)
    return execute(plan, [] if quiet else [console_reporter(plan.run.steps)], callbacks)


def execute(
    plan: Plan, reporters: Sequence[Reporter] = (), live: Sequence[Callback] = ()
) -> TrainResult:
    """Carry out a plan. A signal to stop saves the run, and then takes its usual course."""
    folder = RunFolder(plan.out)
    signals = Signals(folder.record)
    # Users' callbacks come first, so that the loggers get what they add to a row.
    unnamed = [*live, *reporters, *make_loggers(plan.run, plan.out, plan.settings())]
    callbacks = sections.build_callbacks(plan.run.callbacks)
    callbacks |= {f"#{number}": callback for number, callback in enumerate(unnamed)}

    def keep_up() -> None:
        with signals.saving():
            recorder.keep_up()
        signals.check()

    keep_freed_memory()
    with signals.deferred(), isolated_torch(plan.run.threads), ExitStack() as stack:
        stack.enter_context(errors_redacted())
        stack.enter_context(side_effects_ignored(plan.env))
        envs = [stack.enter_context(plan.make_env()) for _ in ("collection", "evaluation")]
        others = {
            f"#_{k}": stack.enter_context(held_out(plan, k, envs[0])) for k in plan.run.held_out
        }
        callbacks = others | callbacks  # first, so that the rest see their columns
        device = choose_device(plan.run.device)
        stack.enter_context(repeatable(device))
        algorithm, (collector, evaluator) = place(plan, envs, device, signals.check)
        source = make_source(plan, algorithm, collector)
        runner = Runner(plan.run, source, evaluator, callbacks, plan.out)
        say = runner.say
        recorder = Recorder(plan, runner)
        if plan.run.init_from and not folder.has_checkpoint:
            agent = (plan.config.agent or {}).get("name")
            algorithm.adopt(load_policy(plan.run.init_from, plan.spec, agent=agent))

        stack.enter_context(folder.locked())
        stack.enter_context(signals.owning_folder())
        check_continues(plan)  # again, now that no one else writes
        _vouch_for_plugins(plan)
        for line in [*_introduction(plan), *introduce(plan, envs[0])]:
            say(line)
        for env in envs:
            env.keep_files_in(plan.out)
        for note in envs[0].notes:
            say(note)
        if algorithm.on_device and not algorithm.static:
            say("Updates take packed batches, without CUDA graphs: see docs/gpu.md.")
        if folder.has_checkpoint:
            recorder.restore()
            if folder.stored_record().get("status") == "finished" and runner.is_over:
                say(f"Already finished, at {runner.position}. A larger --steps extends it.")
                with signals.saving():
                    if restored := recorder.restore_outputs():
                        say(f"Restored {', '.join(restored)} from the checkpoint.")
                if changes := _drift(recorder):
                    say(f"Since it ran, {changes}. Choose another --out to train afresh.")
                return _result(plan, runner)
            say(f"Continuing from {runner.position}.")
            if plan.refitted:
                span = f"{plan.run.steps:,} {runner.unit}"
                say(f"Its schedules now span {span}, as a fresh run's would.")
            if changes := _drift(recorder):
                say(f"It may differ from an unbroken run: {changes}.")

        stack.enter_context(runner.following())
        try:
            status = "interrupted"
            with signals.saving():
                recorder.begin()
            with suppress(Interrupted):
                runner.run(keep_up)
                status = "finished"
            with signals.saving():
                recorder.save(status)
        except Exception as error:
            failure = _failure(error, recorder)
            raise failure from failure.__cause__ or error.__cause__
        runner.view.status = status
        if status == "interrupted":
            say(f"Saved at {runner.position}. Repeat the command to continue.")
        else:
            result = _result(plan, runner)
            ending = "Finished" if runner.steps >= plan.run.steps else "Stopped by a callback"
            ending = "Reached the target" if result.reached_target else ending
            confirmed = {f"eval_{name}": value for name, value in runner.confirmation.items()}
            figures = describe(confirmed or runner.history.rows[-1])
            over = f", over {confirmed['eval_episodes']} fresh episodes" if confirmed else ""
            say(f"{ending} at {runner.position}: {figures}{over}")
    return result


def _introduction(plan: Plan) -> Iterator[str]:
    yield f"{plan.alg} on {describe_env(plan.env_name)}, preset {plan.preset}, in {plan.out}"
    if plan.config.lr_final_share < 1 and plan.run.schedule_steps != plan.run.steps:
        yield (
            f"The learning rate decays over schedule_steps={plan.run.schedule_steps:,}, "
            f"not over this run's {plan.run.steps:,} steps."
        )
    for key, value in leaves(plan.env_options):
        for variable in variables_in(value):
            yield (
                f"env.{key} holds a secret, which is not stored and does not tell runs apart. "
                f"Later commands read it from the environment variable {variable}."
            )


def _vouch_for_plugins(plan: Plan) -> None:
    """The user has trained with this code, so their stored files may name it."""
    trust.vouch(plan.env_name, trust.ENVIRONMENT)
    for _, name, kind in sections.named_code(flattened(plan.settings())):
        trust.vouch(name, kind)
    trust.vouch_for_options(plan.env_options)


def _drift(recorder: Recorder) -> str:
    """Say what has changed under the run, since then it is no longer exactly reproducible."""
    record = recorder.folder.stored_record()
    before = {**record.get("versions", {}), **{k: record.get(k) for k in ("device", "threads")}}
    now = {"device": recorder.runner.algorithm.device.type, "threads": recorder.plan.run.threads}
    changes = describe_changes(recorder.revisions_before, recorder.revisions_now)
    changes += [
        f"{key} was {before[key]} and is {value}"
        for key, value in (recorder.versions() | now).items()
        if before.get(key) not in (None, value) and key not in recorder.revisions_now
    ]
    return ", ".join(changes)


def _failure(error: Exception, recorder: Recorder) -> Exception:
    """Mark the run as failed, leaving the checkpoint alone, and return the error to raise."""
    plan, callbacks = recorder.plan, recorder.runner.callbacks.values()
    has_callbacks = any(not isinstance(callback, Reporter) for callback in callbacks)
    if has_callbacks or plan.alg.startswith("py:") or plan.config.agent:
        worded = at_users_line(error)
        worded.__cause__, error = error.__cause__ if worded is error else error, worded
    redact(error)
    if isinstance(error, OSError) and error.errno in DISK_FULL:
        error = write_failure(error, recorder.folder.path)
    if recorder.folder.has_checkpoint:
        with suppress(OSError):
            recorder.write_record("failed", error=str(error))
        if isinstance(error, RunError):
            saved = f"{recorder.runner.unit.removesuffix('s')} {recorder.saved_steps:,}"
            return RunError(f"{error}\nThe checkpoint from {saved} is kept.")
    return error


def _result(plan: Plan, runner: Runner) -> TrainResult:
    last, arrays = runner.history.rows[-1], runner.history.arrays()
    return TrainResult(
        path=plan.out,
        steps=runner.steps,
        win_rate=last.get("eval_win_rate"),
        mean_return=last["eval_return"],
        reached_target=runner.reached_target(),
        evaluate_itr=arrays["evaluate_itr"],
        win_rates=arrays.get("win_rates"),
        episodes_rewards=arrays["episodes_rewards"],
    )
