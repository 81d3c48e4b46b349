"""Checks that a user's algorithm can be put through, and those that come before training."""

import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from marl.algorithms import ALGORITHMS, find_recipe
from marl.algorithms.base import Algorithm, AlgorithmConfig, is_built_in
from marl.algorithms.recipe import Recipe
from marl.common.errors import UserError
from marl.common.settings import flattened, nested, validate
from marl.common.spec import ActionKind, ActionSpec, EnvSpec, TargetLayout
from marl.common.user_code.classes import name_of_class, plugin_arguments, users_errors
from marl.networks.agents import check as agents
from marl.networks.agents import find_agent
from marl.networks.checking import Fault, checking, gradient_leaves
from marl.networks.mixers import check as mixers
from marl.rl.optimiser import Optimiser
from marl.runs import sections, trial
from marl.runs.held_out import check_held_out
from marl.runs.method import load_method
from marl.runs.naming import field_defaults
from marl.runs.plan import Plan
from marl.runs.request import Request, plain
from marl.store.storage import read_state, write_state
from marl.training.history import check_column
from marl.training.process import isolated_torch

CPU = torch.device("cpu")
_ACTIONS: dict[ActionKind, ActionSpec] = {
    "discrete": ActionSpec((7,)),
    "multi_discrete": ActionSpec((2, 5)),
    "continuous": ActionSpec(n_continuous=7),
    "parameterised": ActionSpec((2,), 5),
}


def check_algorithm(
    algorithm: type[Algorithm],
    settings: Mapping[str, Any] | None = None,
    *,
    spec: EnvSpec | None = None,
) -> None:
    """Raise a UserError that describes the first fault found in an algorithm class.

    It trains briefly with `settings`, on a made-up task for each of its kinds of action or on one
    of `spec`'s sizes, and again with a resume in the middle, which must change nothing.

    As before every run, it is checked for misspelt overrides, shapes, illegal actions, figures that
    are not finite, losses without a gradient or an optimiser, and inexact resume. Only this check
    also requires that the agents' weights move.
    """
    if not (isinstance(algorithm, type) and issubclass(algorithm, Algorithm)):
        raise UserError(f"An algorithm must extend marl.Algorithm, and {algorithm!r} does not.")
    values = nested(sections.names_spelt_out(settings or {}))
    recipe = load_method(name_of_class(algorithm), algorithm, values)[0]
    del values["callbacks"]
    config = validate(recipe.config, values)
    entities = TargetLayout(2, 4, 3, first_action=3, teammate_width=3).groups(3, obs_dim=22)
    made_up = EnvSpec(3, 13, 22, horizon=trial.STEPS, has_agent_rewards=True, entities=entities)
    with isolated_torch(1):
        for task in (
            [spec] if spec else [replace(made_up, actions=_ACTIONS[k]) for k in recipe.action_kinds]
        ):
            _check_training(algorithm.__name__, recipe, config, task, strict=True)


def with_agent_checked(request: Request, spec: EnvSpec) -> Request:
    """Try out the agent that a request names, which also tells whether it has a memory."""
    if not (section := request.values.get("agent")):
        return request
    kind = find_agent(section["name"])
    built = agents.check_trainable(kind, section, spec)
    if built.autoregressive and not _allows_turns(request.recipe):
        able = (name for name in ALGORITHMS if _allows_turns(find_recipe(name)))
        raise UserError(
            f"{request.alg} cannot train agents that choose in turn, as {section['name']} does. "
            f"These can: {', '.join(able)}."
        )
    own = getattr(request.recipe.build, "agent_class", None)
    configs = plugin_arguments(kind, section, "agent.")
    given = {key: None for key in section if key != "name"}  # for those without a default
    defaults = sections.completed(kind, section, "agent.") | given
    defaults["name"] = own if isinstance(own, str) else None
    defaults |= plain(field_defaults(configs[0])) if configs else {}
    return replace(request, agent={"agent": defaults, "recurrent": built.memory_dim > 0})


def _allows_turns(recipe: Recipe) -> bool:
    return getattr(recipe.build, "allows_autoregressive", False)


def check_plugins(plan: Plan) -> None:
    """Refuse only the faults with which training would go on and be silently wrong."""
    learner: Any = plan.recipe.build
    mixer = getattr(learner, "mixer_class", None)
    if mixer is not None and not is_built_in(mixer):
        mixers.check_trainable(mixer, vars(plan.config)["mixer"], plan.spec)
    ranks = vars(plan.config).get("priority")  # which not every shipped learner can
    if ranks or not is_built_in(learner):
        _check_training(learner.__name__, plan.recipe, plan.config, plan.spec, strict=False)
    with users_errors("A callback"):
        sections.build_callbacks(plan.run.callbacks)
    check_held_out(plan)


def _check_training(
    name: str, recipe: Recipe, config: AlgorithmConfig, spec: EnvSpec, strict: bool
) -> None:
    with checking(name):
        unbroken = _watched(trial.brief(recipe.build, config, spec, CPU))
        start = [weight.clone() for weight in unbroken.online["agents"].parameters()]
        for number in range(2):
            _check_figures(trial.rollout(unbroken, number))
        resumed = _through_a_checkpoint(unbroken, trial.brief(recipe.build, config, spec, CPU))
        ends = []
        for algorithm in (unbroken, resumed):
            figures = [trial.rollout(algorithm, number) for number in (2, 3)]
            ends.append(
                dict(_attributes(algorithm)) | flattened(algorithm.state_dict()) | figures[-1]
            )
        for key, value in ends[0].items():
            if not _same(value, ends[1].get(key)):
                raise Fault(
                    f"has another {key} after a resume than in an unbroken run. Keep counters and "
                    "statistics in a module's buffer or in state_dict, and draw random numbers "
                    "with torch or self.rng."
                )
        if strict and all(map(torch.equal, start, unbroken.online["agents"].parameters())):
            raise Fault("never changes the weights of online['agents'], with which the team acts.")


def _check_figures(figures: Mapping[str, float]) -> None:
    for name, value in figures.items():
        check_column(name)
        if not np.isfinite(value):
            raise Fault(
                f"gives {name} = {value} on ordinary data. An unavailable action has the "
                "log-probability -inf, and a sequence's last frame has no step: use batch.mean."
            )


def _watched(algorithm: Algorithm) -> Algorithm:
    """Check whatever `rewards` and `losses` return, while the algorithm trains."""
    kind: Any = type(algorithm)

    def rewards(batch: Any) -> Any:
        before, found = batch.reward.clone(), kind.rewards(algorithm, batch)
        if not isinstance(found, Tensor) or found.shape != before.shape:
            got = tuple(found.shape) if isinstance(found, Tensor) else type(found).__name__
            raise Fault(f"must return rewards of shape [F], here {tuple(before.shape)}, not {got}.")
        if not torch.equal(batch.reward, before):
            raise Fault("changes batch.reward in place. Return a new tensor instead.")
        return found

    def losses(batch: Any) -> Any:
        found = kind.losses(algorithm, batch)
        if not isinstance(found, Mapping):
            raise Fault("must return a dict from losses, such as super().losses(batch) | {...}.")
        optimisers = [
            each for each in algorithm.parts().values() if not isinstance(each, nn.Module)
        ]
        trained = {id(weight) for each in optimisers for weight in _weights_of(each)}
        for name, loss in found.items():
            if isinstance(loss, Tensor) and not loss.requires_grad:
                raise Fault(f"gives the loss {name!r} no gradient. To only log it, use self.log.")
            if isinstance(loss, Tensor) and gradient_leaves(loss, nn.Parameter) - trained:
                raise Fault(
                    f"computes the loss {name!r} with weights that no optimiser holds. Return "
                    "their network from build_networks, or call requires_grad_(False) on it."
                )
        return found

    vars(algorithm)["rewards"] = rewards
    if algorithm.capturable:  # a family, whose `losses` has this meaning
        vars(algorithm)["losses"] = losses
    return algorithm


def _weights_of(optimiser: Any) -> list[Tensor]:
    if isinstance(optimiser, Optimiser):
        return optimiser.parameters
    return [
        weight for group in getattr(optimiser, "param_groups", ()) for weight in group["params"]
    ]


def _through_a_checkpoint(saved: Algorithm, fresh: Algorithm) -> Algorithm:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "state.safetensors")
        replay = saved.replay.state_dict() if saved.replay is not None else None
        try:
            write_state(file, {"algorithm": saved.state_dict(), "replay": replay})
        except TypeError as error:
            raise Fault(f"has state that is not tensors, arrays or plain data: {error}.") from None
        state = read_state(file)
    fresh.load_state_dict(state["algorithm"])
    if fresh.replay is not None:
        fresh.replay.load_state_dict(state["replay"])
    return fresh


def _attributes(algorithm: Algorithm) -> Iterator[tuple[str, Any]]:
    """The numbers that it keeps. One that is lost may not matter until long after a brief trial."""
    owners = {"self": algorithm, **dict(algorithm.online.named_modules(prefix="self.online"))}
    for prefix, owner in owners.items():
        for name, value in vars(owner).items():
            if isinstance(value, int | float | np.generic | np.ndarray | Tensor):
                yield f"{prefix}.{name}", value


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, Tensor):
        first, second = (torch.as_tensor(each).detach().numpy() for each in (first, second))
    try:
        np.testing.assert_equal(first, second)
    except AssertionError:
        return False
    return True
