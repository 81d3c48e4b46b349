"""An intrinsic reward on any mixer: marl train ... --alg py:examples/rnd.py:Curious"""

from torch import nn

import marl
from marl import rl


class CuriousConfig(marl.QConfig):
    curiosity: float = 0.1


class Curious(marl.QLearner):
    """Random network distillation (Burda et al., 2019), without its running normalisation.

    It rewards the states on which a predictor still misses a fixed random network.
    """

    config: CuriousConfig

    def build_networks(self):
        fixed, predictor = (
            nn.Sequential(nn.Linear(self.spec.state_dim, 64), nn.ReLU(), nn.Linear(64, 16))
            for _ in range(2)
        )
        own = {"fixed": fixed.requires_grad_(False), "predictor": predictor}
        return super().build_networks() | own

    def surprise(self, batch):
        """[F], at the state that each step leads to."""
        error = self.online["predictor"](batch.state) - self.online["fixed"](batch.state)
        return rl.following(error.square().mean(-1))

    def rewards(self, batch):
        return super().rewards(batch) + self.config.curiosity * self.surprise(batch)

    def losses(self, batch):
        return super().losses(batch) | {"prediction": batch.mean(self.surprise(batch))}


if __name__ == "__main__":
    marl.check_algorithm(Curious)
