"""Putting a run on its device: what is played there, and which work becomes CUDA graphs."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, wraps
from typing import Any

import torch

from marl.algorithms.base import Algorithm, is_built_in
from marl.common.errors import RunError
from marl.envs.base import BatchedEnv
from marl.rl import graphs
from marl.runs import trial
from marl.runs.plan import Plan
from marl.training.collect import Collector, ResidentCollector

HOST_STATE = ("tally", "return_size", "progress", "rng")
"""What changes from update to update on the host, and so cannot be read inside a graph."""


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """On a GPU, have its libraries always round alike, and word a lack of memory."""
    if device.type != "cuda":
        yield
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    before = torch.are_deterministic_algorithms_enabled()
    try:
        with (
            torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
            torch.random.fork_rng(devices=[device]),
        ):
            yield
    except torch.OutOfMemoryError as error:
        raise RunError(
            "The GPU ran out of memory. Free it and repeat the command, or start a run with a "
            "smaller n_envs, batch_size or buffer_episodes."
        ) from error
    finally:
        if torch.are_deterministic_algorithms_enabled() != before:  # by `place`
            torch.use_deterministic_algorithms(before)


def place(
    plan: Plan, envs: Sequence[BatchedEnv], device: torch.device, on_step: Callable[[], None]
) -> tuple[Algorithm, list[Collector]]:
    """Build the algorithm, and a collector for each environment."""
    run, task = plan.run, envs[0].task
    collectors = [Collector(env, on_step) for env in envs]
    if device.type == "cpu" and not run.static:
        return plan.make_algorithm(task, device), collectors
    if envs[0].has_resident:
        twins = [env.resident(str(device)) for env in envs]
        task = replace(task, codec=twins[0], resident=True)
        for i, (env, twin) in enumerate(zip(envs, twins, strict=True)):
            on_device = ResidentCollector(env, twin, on_step)
            collectors[i].max_batch = on_device.max_batch  # the same batches draw the same noise
            collectors[i] = on_device if run.simulate_on == "device" else collectors[i]
    captured = run.cuda_graphs and graphs.available(device)
    algorithm = plan.make_algorithm(task, device)
    ours = _is_all_ours(algorithm)
    if device.type == "cuda" and (plan.spec.image or not ours):
        _order_sums()
    static = algorithm.capturable and (ours or _agrees(plan, device, captured))
    algorithm.stay_on_device(static, captured)
    return algorithm, collectors


def _order_sums() -> None:
    """Make a card add up, in a fixed order, what several threads write to one place.

    That turns every scatter, and every gather's gradient, into a sort. Our own networks are spared,
    since they have no such sums, except where central critics share the features of images.
    """
    if not torch.are_deterministic_algorithms_enabled():
        torch.use_deterministic_algorithms(True, warn_only=True)


def _is_all_ours(algorithm: Algorithm) -> bool:
    kinds = {type(algorithm), *map(type, algorithm.online.modules())}
    return all(is_built_in(kind) or kind.__module__.startswith("torch.") for kind in kinds)


def _agrees(plan: Plan, device: torch.device, captured: bool) -> bool:
    """Whether a user's code learns from static batches, captured, just as from packed ones.

    It does not if it counts padding, or if a graph has frozen a number that should have changed.
    """
    seen: list[dict[str, float]] = []
    for static in (False, True):
        algorithm = trial.brief(plan.recipe.build, plan.config, plan.spec, device)
        algorithm.stay_on_device(static, captured)
        if static:
            _hide_host_state(algorithm)
        try:
            figures = [trial.rollout(algorithm, number) for number in range(3)]
        except Exception:  # its plain form has passed the checks before training
            return False
        found = {
            f"{i} {name}": value for i, row in enumerate(figures) for name, value in row.items()
        }
        owners = [algorithm, *algorithm.online.modules()]
        numbers = ((f"{i}.{k}", v) for i, each in enumerate(owners) for k, v in vars(each).items())
        seen.append(found | {name: value for name, value in numbers if type(value) in (int, float)})
    plain, replayed = seen
    return plain.keys() == replayed.keys() and all(
        math.isclose(value, replayed[name], rel_tol=1e-3, abs_tol=1e-6)
        for name, value in plain.items()
    )


def _hide_host_state(algorithm: Algorithm) -> None:
    """Make a step fail if it reads any, which a brief trial might not notice otherwise."""
    run_step, attributes = algorithm.run_step, vars(algorithm)

    def blind(step: Callable[..., Any], *arguments: Any) -> Any:
        hidden = {name: attributes.pop(name) for name in HOST_STATE if name in attributes}
        try:
            return step(*arguments)
        finally:
            attributes.update(hidden)

    attributes["run_step"] = lambda step, *rest: run_step(wraps(step)(partial(blind, step)), *rest)
