"""The actor-critic methods as `--alg` names them."""

from collections.abc import Mapping
from typing import Any

from marl.algorithms.actor_critic import presets
from marl.algorithms.actor_critic.core import ActorCritic, ActorCriticConfig
from marl.algorithms.actor_critic.maddpg import MADDPG, MATD3, MADDPGConfig, MATD3Config
from marl.algorithms.actor_critic.masac import MASAC, MASACConfig
from marl.algorithms.actor_critic.pddpg import PDDPG, PDDPGConfig
from marl.algorithms.base import Preset, Recipe
from marl.common.spec import ActionKind

# A trained team would be forgotten under random play, or under critics that know nothing yet.
FINE_TUNING = {"epsilon_start": 0.05, "critic_head_start": 500}


def _recipe(
    summary: str,
    learner: type[ActorCritic],
    config: type[ActorCriticConfig],
    paper: Preset,
    kinds: tuple[ActionKind, ...] = ("discrete", "multi_discrete", "continuous"),
) -> Recipe:
    def own(settings: Mapping[str, Any]) -> dict[str, Any]:
        """Drop what only other members of the family have."""
        foreign = {*MADDPGConfig.model_fields, *MASACConfig.model_fields} - {*config.model_fields}
        return {key: value for key, value in settings.items() if key not in foreign}

    def fitted(preset: Preset) -> Preset:
        return lambda spec: own(preset(spec))

    shared = (presets.fast, presets.general, presets.sample_efficient)
    rules = {preset.__name__: fitted(preset) for preset in shared} | {"paper": paper}
    return Recipe(summary, config, learner, rules, kinds, own(FINE_TUNING))


maddpg = _recipe("Local actors with central critics", MADDPG, MADDPGConfig, presets.maddpg_paper)
matd3 = _recipe("MADDPG with twin critics", MATD3, MATD3Config, presets.maddpg_paper)
masac = _recipe("Soft actor-critic with central critics", MASAC, MASACConfig, presets.masac_paper)
pddpg = _recipe(
    "DDPG for a choice with continuous parameters",
    PDDPG,
    PDDPGConfig,
    presets.pddpg_paper,
    ("parameterised",),
)
