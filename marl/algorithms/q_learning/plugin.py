"""A user's own mixer as an algorithm: `--alg py:FILE_OR_MODULE:CLASS`."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from marl.algorithms.q_learning.core import QLearner
from marl.algorithms.q_learning.recipes import mixer_recipe
from marl.algorithms.recipe import Recipe
from marl.common.errors import UserError
from marl.common.plugins import load_object
from marl.networks.mixers.check import check_trainable, config_class


class PluginLearner(QLearner):
    mixer_class: Any

    def build_networks(self) -> dict[str, nn.Module]:
        check_trainable(self.mixer_class, vars(self.config)["mixer"], self.spec)
        return super().build_networks()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        saved, now = (
            {name: tensor.shape for name, tensor in weights.items()}
            for weights in (state["online"], self.online.state_dict())
        )
        if saved != now:
            raise UserError(
                f"The layers of {self.mixer_class.__name__} have changed since this run was "
                "saved. Restore its file, or train in another --out."
            )
        super().load_state_dict(state)


def recipe(reference: str) -> Recipe:
    mixer = load_object(reference)
    config_class(mixer)  # explains what is wrong with anything that is not a mixer
    return mixer_recipe(f"Q-learning with the mixer {mixer.__name__}", mixer, learner=PluginLearner)
