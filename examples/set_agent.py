"""An agent for any number of units: marl train ... --set agent=py:examples/set_agent.py:SetAgent"""

import torch
from torch import nn

import marl
from marl import rl


class SetAgent(marl.Agent):
    """Pools each group of entities, as Deep Sets do (Zaheer et al., 2017), and scores each enemy.

    It is for battles without healers, whose actions aim at allies.
    """

    memory_dim = 64

    def __init__(self, config: marl.Config, spec: marl.EnvSpec, n_outputs: int):
        super().__init__()
        groups = {group.name: group for group in spec.entities}
        if "enemies" not in groups or spec.healer_flag >= 0:
            raise marl.UserError("SetAgent needs a battle without healers.")
        self.embed = nn.ModuleDict({name: nn.Linear(g.width, 64) for name, g in groups.items()})
        self.gru = rl.GRU(64, 64)
        self.untargeted = nn.Linear(64, groups["enemies"].first_action)
        self.query = nn.Linear(64, groups["enemies"].width)

    def encode(self, inputs, memory):
        views = [(layer, *inputs.entities(name)) for name, layer in self.embed.items()]
        pooled = sum((layer(x).relu() * seen[..., None]).sum(-2) for layer, x, seen in views)
        return self.gru(pooled, memory)

    def decode(self, features, inputs):
        scores = (inputs.entities("enemies")[0] * self.query(features)[..., None, :]).sum(-1)
        return torch.cat([self.untargeted(features), scores], dim=-1)


if __name__ == "__main__":
    marl.check_agent(SetAgent)
