"""The actor-critic methods as `--alg` names them."""

from marl.algorithms.actor_critic import presets
from marl.algorithms.actor_critic.core import ActorCritic, ActorCriticConfig
from marl.algorithms.actor_critic.maddpg import MADDPG, MATD3, MADDPGConfig, MATD3Config
from marl.algorithms.actor_critic.masac import MASAC, MASACConfig
from marl.algorithms.actor_critic.pddpg import PDDPG, PDDPGConfig
from marl.algorithms.presets import Preset
from marl.algorithms.recipe import Recipe


def _recipe(
    summary: str, learner: type[ActorCritic], config: type[ActorCriticConfig], paper: Preset
) -> Recipe:
    rules, fine_tuning = presets.for_config(config, paper), presets.own(config, presets.FINE_TUNING)
    changes = {"paper": presets.maddpg_on_particles} if issubclass(learner, MADDPG) else {}
    kinds = learner.action_kinds
    return Recipe(summary, config, learner, rules, kinds, fine_tuning, per_benchmark=changes)


maddpg = _recipe("Local actors with central critics", MADDPG, MADDPGConfig, presets.maddpg_paper)
matd3 = _recipe("MADDPG with twin critics", MATD3, MATD3Config, presets.maddpg_paper)
masac = _recipe("Soft actor-critic with central critics", MASAC, MASACConfig, presets.masac_paper)
pddpg = _recipe(
    "DDPG for a choice with continuous parameters",
    PDDPG,
    PDDPGConfig,
    presets.pddpg_paper,
)
