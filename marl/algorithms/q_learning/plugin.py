"""A user's own mixer as an algorithm: `--alg py:FILE_OR_MODULE:CLASS`."""

from typing import Any

from torch import nn

from marl.algorithms.base import Recipe
from marl.algorithms.q_learning.core import QLearner
from marl.algorithms.q_learning.recipes import mixer_recipe
from marl.mixers.check import check_trainable, config_class
from marl.plugins import load_object


class PluginLearner(QLearner):
    mixer_class: Any

    def build_networks(self) -> dict[str, nn.Module]:
        check_trainable(self.mixer_class, vars(self.config)["mixer"], self.spec)
        return super().build_networks()


def recipe(reference: str) -> Recipe:
    mixer = load_object(reference)
    config_class(mixer)  # explains what is wrong with anything that is not a mixer
    return mixer_recipe(f"Q-learning with the mixer {mixer.__name__}", mixer, learner=PluginLearner)
