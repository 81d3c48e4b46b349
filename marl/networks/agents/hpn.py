"""The hyper policy network, HPN (Hao et al., 2023), with one head.

Unlike the paper's, it has a layer norm and no agent ids by default.
"""

import torch
from torch import Tensor, nn

from marl.common.spec import EnvSpec
from marl.networks.agents.base import AgentInputs
from marl.networks.agents.entity import EntityAgent, EntityConfig


class HPN(EntityAgent):
    """Each entity x_j generates its own matrix W(x_j), and the GRU reads sum_j x_j W(x_j).

    W is linear in [z_j, 1], the generator's hidden layer, so it is never built: the outer products
    of [z_j, 1] and x_j are summed over entities first, and then pass through one linear layer.
    """

    def __init__(self, config: EntityConfig, spec: EnvSpec, n_outputs: int) -> None:
        super().__init__(config, spec, n_outputs)
        sizes = {name: (config.entity_hidden + 1) * g.width for name, g in self.sets.items()}
        self.generate = nn.ModuleDict(
            {name: nn.Linear(size, config.hidden, bias=False) for name, size in sizes.items()}
        )

    def pool(self, own: Tensor, inputs: AgentInputs) -> Tensor:
        total = torch.zeros_like(own)
        for name, generate in self.generate.items():
            rows, visible = inputs.entities(name)
            embedded = nn.functional.pad(self.embed[name](rows).relu(), (0, 1), value=1.0)
            total = total + generate((embedded.mT @ (rows * visible[..., None])).flatten(-2))
        return total
