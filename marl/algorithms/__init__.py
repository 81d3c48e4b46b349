"""Algorithms by name. An entry is "MODULE:CLASS", or a module with a `Recipe` of that name."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from marl.algorithms.published import benchmark_of
from marl.common.errors import unknown
from marl.common.spec import EnvSpec
from marl.common.user_code.classes import load_class

if TYPE_CHECKING:
    from marl.algorithms.recipe import Recipe

ALGORITHMS = {
    "iql": "marl.algorithms.q_learning.recipes",
    "vdn": "marl.algorithms.q_learning.recipes",
    "qmix": "marl.algorithms.q_learning.recipes",
    "qatten": "marl.algorithms.q_learning.attention",
    "dmaq": "marl.algorithms.q_learning.attention",
    "dmaq_qatten": "marl.algorithms.q_learning.attention",
    "qtran_base": "marl.algorithms.q_learning.qtran",
    "qtran_alt": "marl.algorithms.q_learning.qtran",
    "cwqmix": "marl.algorithms.q_learning.weighted_qmix",
    "owqmix": "marl.algorithms.q_learning.weighted_qmix",
    "ensemble_qmix": "marl.algorithms.baselines.ensemble_qmix:EnsembleQMIX",
    "averaged_qmix": "marl.algorithms.baselines.averaged_qmix:AveragedQMIX",
    "res_qmix": "marl.algorithms.baselines.res_qmix:RESQMIX",
    "mappo": "marl.algorithms.ppo.recipes",
    "ippo": "marl.algorithms.ppo.recipes",
    "happo": "marl.algorithms.baselines.happo:HAPPO",
    "trpo": "marl.algorithms.baselines.trpo:TRPO",
    "hatrpo": "marl.algorithms.baselines.hatrpo:HATRPO",
    "mat": "marl.algorithms.baselines.mat:MAT",
    "maddpg": "marl.algorithms.actor_critic.recipes",
    "matd3": "marl.algorithms.actor_critic.recipes",
    "masac": "marl.algorithms.actor_critic.recipes",
    "pddpg": "marl.algorithms.actor_critic.recipes",
    "coma": "marl.algorithms.baselines.coma:COMA",
    "ia2c": "marl.algorithms.baselines.a2c:IA2C",
    "maa2c": "marl.algorithms.baselines.a2c:MAA2C",
    "facmac": "marl.algorithms.baselines.facmac:FACMAC",
    "bc": "marl.algorithms.baselines.bc:BC",
    "cql": "marl.algorithms.baselines.cql:CQL",
    "icq": "marl.algorithms.baselines.icq:ICQ",
}
ALIASES = {"dqn": "iql", "qplex": "dmaq", "qtran": "qtran_base"}


def canonical_name(name: str, preset: object = None, env: str = "") -> str:
    """Resolve an alias, or raise a UserError that offers the nearest name.

    On SMAC, the QPLEX of its authors is `dmaq_qatten`.
    """
    if (name, preset) == ("qplex", "paper") and benchmark_of(env).suite in ("smac", "smacv2"):
        return "dmaq_qatten"
    if name not in ALGORITHMS and name not in ALIASES and not name.startswith("py:"):
        raise unknown("algorithm", name, [*ALGORITHMS, *ALIASES])
    return ALIASES.get(name, name)


def recommended(spec: EnvSpec) -> str:
    """The algorithm to try first: one that replays, where the task allows it."""
    if spec.actions.kind == "discrete":
        return "iql" if spec.own_rewards or spec.n_agents == 1 else "qmix"
    return "maddpg" if spec.actions.kind == "continuous" else "mappo"


def find_recipe(name: str, mixer: str | None = None) -> "Recipe":
    """Return a shipped algorithm, or for `py:FILE:CLASS` the user's. `mixer` is `mixer.name`."""
    name = canonical_name(name)
    if name.startswith("py:"):
        found = load_class(name)
    else:
        module, _, member = ALGORITHMS[name].partition(":")
        found = getattr(import_module(module), member or name)
        if not isinstance(found, type):
            return found
        if mixer is None:
            return _baseline(found)
    return import_module("marl.algorithms.plugin").recipe(found, mixer)


@cache
def _baseline(found: type) -> "Recipe":
    """Building its classes of settings is slow, and unlike a user's code it never changes."""
    return import_module("marl.algorithms.plugin").recipe(found)
