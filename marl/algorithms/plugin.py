"""A user's class as `--alg`: an algorithm, or a mixer for the Q-learner."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, get_type_hints

from pydantic import create_model

from marl.algorithms import ALIASES, find_recipe
from marl.algorithms.actor_critic.maddpg import MADDPG
from marl.algorithms.base import Algorithm, AlgorithmConfig, is_built_in
from marl.algorithms.off_policy import OffPolicy
from marl.algorithms.ppo.core import PPO
from marl.algorithms.presets import Preset
from marl.algorithms.published import Benchmark, PerBenchmark
from marl.algorithms.q_learning.core import QLearner
from marl.algorithms.q_learning.recipes import mixer_recipe, with_mixer
from marl.algorithms.recipe import Recipe
from marl.common.errors import UserError, unknown
from marl.common.plugins import config_argument
from marl.common.settings import Config, merged
from marl.common.spec import EnvSpec
from marl.common.user_code.classes import load_class
from marl.networks.mixers import MIXERS
from marl.networks.mixers.check import config_class

FAMILIES = (QLearner, PPO, MADDPG, OffPolicy, Algorithm)


def recipe(found: Any, mixer: str | None = None) -> Recipe:
    """`mixer` names the mixer of a subclass of `QLearner`."""
    if not (isinstance(found, type) and issubclass(found, Algorithm)):
        config_class(found)  # explains what is wrong with anything that is not a mixer either
        return mixer_recipe(f"Q-learning with the mixer {found.__name__}", found)
    if inspect.isabstract(found):
        missing = ", ".join(sorted(found.__abstractmethods__))
        raise UserError(f"{found.__name__} must define the method {missing}.")
    family = next(base for base in found.__mro__ if base in FAMILIES)
    assert issubclass(family, Algorithm)
    config, presets = _config_of(found, family), family.presets
    # A default that the subclass has written down is meant, whatever its family's presets say.
    added = [base for base in config.__mro__ if base not in _config_of(family, family).__mro__]
    declared = {name for base in added for name in vars(base).get("__annotations__", ())}
    summary = (found.__doc__ or found.__name__).splitlines()[0].rstrip(".")
    made = Recipe(summary, config, found, presets, found.action_kinds, found.fine_tuning)
    if family in (PPO, MADDPG):
        usual = find_recipe("mappo" if family is PPO else "maddpg")
        made = replace(made, per_benchmark=usual.per_benchmark)
    if issubclass(found, QLearner):
        made = _with_mixer(made, found, mixer)
    own = [base for base in reversed(found.__mro__) if base not in family.__mro__]
    layers = [vars(base)["presets"] for base in own if "presets" in vars(base)]
    names = dict.fromkeys([*made.presets, *(name for layer in layers for name in layer)])
    rules: dict[str, Preset] = {
        name: partial(_layered, made.presets.get(name), declared, [x.get(name, {}) for x in layers])
        for name in names
    }
    changes = {
        name: partial(_unless_own, inherited, declared, [x.get(name, {}) for x in layers])
        for name, inherited in made.per_benchmark.items()
    }
    additions = frozenset(names.keys() - made.presets.keys())
    return replace(made, presets=rules, additions=additions, per_benchmark=changes)


def _unless_own(
    inherited: PerBenchmark,
    declared: set[str],
    layers: list[Any],
    task: Benchmark,
    spec: EnvSpec,
    decided: Mapping[str, Any],
) -> Mapping[str, Any]:
    return _layered(lambda spec: inherited(task, spec, decided), declared, layers, spec)


def _layered(
    inherited: Preset | None, declared: set[str], layers: list[Any], spec: EnvSpec
) -> Mapping[str, Any]:
    base = {k: v for k, v in inherited(spec).items() if k not in declared} if inherited else {}
    return merged(base, *(layer(spec) if callable(layer) else layer for layer in layers))


def _config_of(algorithm: type, family: type) -> type[AlgorithmConfig]:
    """The class that annotates the attribute `config`, or else the constructor's argument."""
    try:
        needed, found = (get_type_hints(each)["config"] for each in (family, algorithm))
        arguments = get_type_hints(algorithm.__init__)  # type: ignore[misc]
    except NameError as error:
        raise UserError(
            f"The annotations of {algorithm.__name__} cannot be read: {error}."
        ) from None
    if found is needed and not is_built_in(algorithm.__init__):  # type: ignore[misc]
        found = arguments.get("config", found)
    if not (isinstance(found, type) and issubclass(found, needed)):
        raise UserError(
            f"The config of {algorithm.__name__} must extend marl.{needed.__name__}, which holds "
            f"the settings of marl.{family.__name__}."
        )
    return found


def _with_mixer(made: Recipe, learner: type[QLearner], name: str | None) -> Recipe:
    """Add the `mixer.` settings, and take the presets that suit that mixer."""
    mixer: Any = learner.mixer_class
    if mixer is None or name is not None:
        name = ALIASES.get(name or "", name or "qmix")
        if not (name.startswith("py:") or name in (*MIXERS, "iql")):
            raise unknown("mixer", name, [*MIXERS, "iql", "py:FILE:CLASS"])
        base = recipe(load_class(name)) if name.startswith("py:") else find_recipe(name)
        mixer = getattr(base.build, "mixer_class", None)
    else:
        base = recipe(mixer)
    settings = (mixer and config_argument(mixer)) or Config
    section = create_model(settings.__name__, __base__=settings, name=(str | None, name))
    config = mixer_recipe("", mixer, config=made.config, settings=section).config
    build = with_mixer(learner, mixer)
    made = replace(made, presets=base.presets, per_benchmark=base.per_benchmark)
    return replace(made, config=config, build=build, with_memory=base.with_memory)
