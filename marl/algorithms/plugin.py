"""A class as `--alg`, ours or a user's: an algorithm, or a mixer for the Q-learner."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from typing import Any, get_type_hints

from pydantic import Field, create_model

from marl.algorithms import ALIASES, find_recipe
from marl.algorithms.actor_critic.maddpg import MADDPG
from marl.algorithms.base import Algorithm, AlgorithmConfig, is_built_in
from marl.algorithms.off_policy import OffPolicy
from marl.algorithms.ppo.core import PPO
from marl.algorithms.presets import Preset
from marl.algorithms.published import Benchmark, PerBenchmark
from marl.algorithms.q_learning.core import QLearner
from marl.algorithms.q_learning.presets import with_memory
from marl.algorithms.q_learning.recipes import mixer_recipe, with_mixer
from marl.algorithms.recipe import Recipe
from marl.common.errors import UserError, unknown
from marl.common.plugins import config_argument
from marl.common.settings import Config, flattened, merged, nested
from marl.common.spec import EnvSpec
from marl.common.user_code.classes import load_class
from marl.networks.mixers import MIXERS
from marl.networks.mixers.check import config_class

FAMILIES = (QLearner, PPO, MADDPG, OffPolicy, Algorithm)
_HOOKS = (
    *("build_networks", "rewards", "losses", "next_values", "td_targets", "explore"),
    *("presets", "action_kinds", "agent_class", "mixer_class"),
)
_HOW_TO_CHOOSE = (
    "An algorithm chooses its agent with agent_class, whose config holds the agent's defaults, "
    "and a Q-learner its mixer with mixer_class."
)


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
    own = [base for base in reversed(found.__mro__) if base not in family.__mro__]
    _refuse_misspelt(found.__name__, own, family)
    config, presets = _config_of(found, family), family.presets
    # A default that the subclass has written down is meant, whatever its family's presets say.
    added = [base for base in config.__mro__ if base not in _config_of(family, family).__mro__]
    declared = {name for base in added for name in vars(base).get("__annotations__", ())}
    _refuse_plugin_fields(found, config, declared)
    summary = (found.__doc__ or found.__name__).splitlines()[0].rstrip(".")
    made = Recipe(summary, config, found, presets, found.action_kinds, found.fine_tuning)
    if family in (PPO, MADDPG):
        usual = find_recipe("mappo" if family is PPO else "maddpg")
        made = replace(made, per_benchmark=usual.per_benchmark)
    if family is OffPolicy:
        made = replace(made, with_memory=with_memory)
    if issubclass(found, QLearner):
        made = _with_mixer(made, found, mixer)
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
    if found.paper_by_task is not None:
        changes["paper"] = partial(_for_task, found.paper_by_task)
    additions = frozenset(names.keys() - made.presets.keys() - {"paper"})
    return replace(made, presets=rules, additions=additions, per_benchmark=changes)


def _for_task(
    table: Mapping[str, Mapping[str, Any]], task: Benchmark, spec: EnvSpec, decided: object
) -> Mapping[str, Any]:
    return merged({}, *(nested(table.get(name, {})) for name in (task.suite, task.task)))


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
    own = [nested(layer(spec) if callable(layer) else layer) for layer in layers]
    for key in flattened(merged({}, *own)):
        if key in ("mixer", "mixer.name") or key.partition(".")[0] in ("agent", "callbacks"):
            raise UserError(f"A preset cannot set {key}. {_HOW_TO_CHOOSE}")
        if key in ("seed", "init_from", "dataset"):
            raise UserError(f"A preset cannot set {key}. Give it with the command.")
    return merged(nested(base), *own)


def _refuse_misspelt(name: str, own: list[type], family: type) -> None:
    """What misses the name of a member would leave the family's method under the user's label."""
    members = {key: value for base in own for key, value in vars(base).items()}
    code = [inspect.unwrap(each).__code__ for each in members.values() if inspect.isfunction(each)]
    for each in code:  # which grows, by comprehensions and inner functions
        code += filter(inspect.iscode, each.co_consts)
    used = {word for each in code for word in each.co_names}
    if "config" in members:
        raise UserError(f"In {name}, write `config: MyConfig`, with a colon.")
    hooks = [hook for hook in _HOOKS if hasattr(family, hook) and hook not in members]
    for key in sorted(members.keys() - used - {*dir(family)}):
        spelt = f"{key}_class" if key in ("agent", "mixer") else key
        for meant in get_close_matches(spelt, hooks, 1, 0.8):
            raise UserError(f"Nothing uses {name}.{key}. Did you mean {meant}?")


def _refuse_plugin_fields(algorithm: type, config: type[Config], declared: set[str]) -> None:
    """Only a new algorithm may have a `mixer`, as a section of settings."""
    for key in sorted(declared & {"agent", "mixer"} & config.model_fields.keys()):
        is_section = hasattr(config.model_fields[key].annotation, "model_fields")
        if key == "agent" or issubclass(algorithm, QLearner) or not is_section:
            raise UserError(
                f"{config.__name__} cannot declare {key}, which names a plug-in. Rename it. "
                + _HOW_TO_CHOOSE
            )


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
    if isinstance(mixer, str) and mixer.startswith("py:"):  # whose edits would go unnoticed
        raise UserError(f"Import the mixer of {learner.__name__}, and give mixer_class the class.")
    default = mixer if isinstance(mixer, str) else None if mixer else "qmix"
    if name := name or default:
        name = ALIASES.get(name, name)
        if not (name.startswith("py:") or name in (*MIXERS, "iql")):
            raise unknown("mixer", name, [*MIXERS, "iql", "py:FILE:CLASS"])
        base = recipe(load_class(name)) if name.startswith("py:") else find_recipe(name)
        mixer = getattr(base.build, "mixer_class", None)
    else:
        base = recipe(mixer)
    settings = (mixer and config_argument(mixer)) or Config
    named = Field(default, description="The mixer, as `--set mixer=` names it; `iql` for none.")
    section = create_model(settings.__name__, __base__=settings, name=(str | None, named))
    config = mixer_recipe("", mixer, config=made.config, settings=section).config
    build = with_mixer(learner, mixer)
    made = replace(made, presets=base.presets, per_benchmark=base.per_benchmark)
    return replace(made, config=config, build=build, with_memory=base.with_memory)
