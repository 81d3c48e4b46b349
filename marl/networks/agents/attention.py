"""An agent that attends to the entities in sight, as in REFIL (Iqbal et al., 2021).

Unlike REFIL's, it aims its actions at entities, and has no loss on imagined groups.
"""

import torch
from pydantic import Field
from torch import Tensor, nn

from marl.common.spec import EnvSpec
from marl.networks.agents.base import AgentInputs
from marl.networks.agents.entity import EntityAgent, EntityConfig


class AttentionConfig(EntityConfig):
    heads: int = Field(4, gt=0, le=64, description="Attention heads for each group.")


class Attention(EntityAgent):
    """Each head reads softmax(q . z_j / sqrt(d)) z_j (Vaswani et al., 2017, eq. 1) in each group.

    The query comes from the agent's own features. Keys and values are linear in the embeddings z,
    so their matrices act once, before and after the sum. A blank entity of logit 0 is always in
    sight: the weights then also tell how many others are, and an empty group gives zeros.
    """

    def __init__(self, config: AttentionConfig, spec: EnvSpec, n_outputs: int) -> None:
        super().__init__(config, spec, n_outputs)
        self.heads, size = config.heads, config.heads * config.entity_hidden
        self.query = nn.ModuleDict({name: nn.Linear(config.hidden, size) for name in self.sets})
        self.value = nn.ModuleDict({name: nn.Linear(size, config.hidden) for name in self.sets})

    def pool(self, own: Tensor, inputs: AgentInputs) -> Tensor:
        total = torch.zeros_like(own)
        for name in self.sets:
            rows, visible = inputs.entities(name)
            embedded = self.embed[name](rows).relu()
            queries = self.query[name](own.relu()).unflatten(-1, (self.heads, -1))
            logits = queries @ embedded.mT * embedded.shape[-1] ** -0.5
            logits = logits.where(visible[..., None, :], -torch.inf)
            weights = nn.functional.pad(logits, (0, 1)).softmax(dim=-1)[..., :-1]
            total = total + self.value[name]((weights @ embedded).flatten(-2))
        return total
