"""Which algorithm suits which task, for `marl list` and the manual's table."""

from dataclasses import dataclass
from typing import get_args

from marl.algorithms import ALIASES, find_recipe
from marl.algorithms.off_policy import OffPolicyConfig
from marl.common.spec import ActionKind


@dataclass(frozen=True)
class Advice:
    """Algorithms that take the same actions, learn from the same source, and suit one task."""

    names: tuple[str, ...]
    page: str
    suits: str

    @property
    def actions(self) -> str:
        kinds = find_recipe(self.names[0]).action_kinds
        return (
            "any" if len(kinds) == len(get_args(ActionKind)) else ", ".join(kinds).replace("_", "-")
        )

    @property
    def learns_from(self) -> str:
        recipe = find_recipe(self.names[0])
        if recipe.needs_dataset:
            return "a data set"
        return "replay" if issubclass(recipe.config, OffPolicyConfig) else "fresh play"


def aliases(name: str) -> list[str]:
    return [alias for alias, target in ALIASES.items() if target == name]


_ROWS = {
    "qmix vdn qatten": ("mixers.md", "A team with one reward, as in SMAC. Start with QMIX"),
    "iql": ("#q-learning", "A single agent, as in Atari, or agents with their own rewards"),
    "dmaq dmaq_qatten qtran_base qtran_alt cwqmix owqmix": (
        "mixers.md",
        "Payoffs that punish miscoordination, which QMIX cannot represent",
    ),
    "ensemble_qmix averaged_qmix res_qmix": (
        "mixers.md#less-error-in-qmixs-values",
        "Tasks on which QMIX estimates more than it earns",
    ),
    "maddpg matd3 masac": (
        "actor-critic.md",
        "Continuous control where steps are costly, with shared or separate rewards",
    ),
    "facmac": ("#coma-a2c-and-facmac", "Continuous control by a larger team with one reward"),
    "pddpg": ("actor-critic.md", "Choices that take parameters, as in half-field offence"),
    "mappo ippo": (
        "ppo.md",
        "Any task whose steps are cheap, with shared or separate rewards",
    ),
    "happo hatrpo": (
        "ppo.md#trust-regions-and-turns",
        "One reward and agents that differ, such as a robot's limbs",
    ),
    "trpo": ("ppo.md#trust-regions-and-turns", "Updates that must keep to a KL bound"),
    "mat": (
        "ppo.md#trust-regions-and-turns",
        "A team with one controller that sees everything: its execution is centralised",
    ),
    "coma": ("#coma-a2c-and-facmac", "A classic baseline for credit assignment in a small team"),
    "ia2c maa2c": (
        "#coma-a2c-and-facmac",
        "Plain policy-gradient baselines, as in EPyMARL's foraging tables",
    ),
    "bc": ("without-env.md", "Recorded play that is good throughout"),
    "icq": ("without-env.md", "Recorded play of mixed quality"),
    "cql": ("without-env.md", "The same, once --dataset fills its replay"),
}
GUIDE = [Advice(tuple(names.split()), *rest) for names, rest in _ROWS.items()]
