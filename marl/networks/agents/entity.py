"""What the entity agents share: a GRU over pooled entities, and actions that aim at them."""

import torch
from pydantic import Field
from torch import Tensor, nn

from marl.common.errors import UserError
from marl.common.settings import Config
from marl.common.spec import EnvSpec
from marl.networks.agents.base import Agent, AgentInputs
from marl.networks.gru import GRU

SINGLE = ("move", "own")
"""The groups that describe the agent itself, and so are not sets."""


class EntityConfig(Config):
    hidden: int = Field(64, gt=0, le=4096, description="Width of the GRU.")
    entity_hidden: int = Field(64, gt=0, le=4096, description="Width of an entity's embedding.")
    layer_norm: bool = Field(True, description="Normalise the GRU's input.")
    agent_id: bool = Field(False, description="Embed each agent's number, which ties it to one N.")


class EntityAgent(Agent):
    """Subclasses say how entities are pooled. No output depends on the order of a group's rows.

    Aiming at entity j is worth u(h) . [z_j, 1], for the GRU's state h and j's embedding z_j.
    """

    own_entries: Tensor
    heal_rows: Tensor

    def __init__(self, config: EntityConfig, spec: EnvSpec, n_outputs: int) -> None:
        super().__init__()
        self.sets = {g.name: g for g in spec.entities if g.name not in SINGLE and g.width}
        if not self.sets:
            raise UserError(
                f"{type(self).__name__} needs a task with groups of entities, such as a battle. "
                "Your own environment can declare them in its attribute `entities`."
            )
        self.memory_dim, self.n_outputs, self.healer_flag = (
            config.hidden,
            n_outputs,
            spec.healer_flag,
        )
        self.aimed = {k: g.first_action for k, g in self.sets.items() if g.first_action is not None}
        self.n_plain = min(self.aimed.values(), default=n_outputs)
        if (
            self.healer_flag < 0
            and self.n_plain + sum(self.sets[k].count for k in self.aimed) != n_outputs
        ):
            raise UserError(f"{type(self).__name__} needs the actions that aim to come last.")

        in_sets = {i for group in self.sets.values() for i in range(group.start, group.end)}
        own = [i for i in range(spec.obs_dim) if i not in in_sets]
        self.register_buffer("own_entries", torch.tensor(own, dtype=torch.int64), persistent=False)
        # Agent i's row for agent j is j, or j - 1 beyond itself, and for itself a row of zeros.
        j = torch.arange(spec.n_agents)
        rows = (j - (j > j[:, None]).long()).where(j != j[:, None], spec.n_agents - 1)
        self.register_buffer("heal_rows", rows, persistent=False)

        hidden, width = config.hidden, config.entity_hidden
        self.own = nn.Linear(len(own), hidden)
        self.ids = nn.Parameter(torch.randn(spec.n_agents, hidden)) if config.agent_id else None
        self.embed = nn.ModuleDict({k: nn.Linear(g.width, width) for k, g in self.sets.items()})
        self.norm = nn.LayerNorm(hidden) if config.layer_norm else nn.Identity()
        self.gru = GRU(hidden, hidden)
        self.plain = nn.Linear(hidden, self.n_plain)
        scored = [*self.aimed, *["allies"] * (self.healer_flag >= 0)]
        self.aim = nn.ModuleDict({name: nn.Linear(hidden, width + 1) for name in scored})

    def pool(self, own: Tensor, inputs: AgentInputs) -> Tensor:
        """Summarise the entities as [B, T, N, H], given the agent's own features of that shape."""
        raise NotImplementedError

    def encode(self, inputs: AgentInputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        own = self.own(inputs.obs.index_select(-1, self.own_entries))
        own = own if self.ids is None else own + self.ids
        return self.gru(self.norm(own + self.pool(own, inputs)).relu(), memory)

    def decode(self, features: Tensor, inputs: AgentInputs) -> Tensor:
        outputs = self._placed(self.plain(features), 0)
        aimed = [
            self._placed(self._scores(k, features, inputs), at) for k, at in self.aimed.items()
        ]
        if self.healer_flag >= 0:
            heals = nn.functional.pad(self._scores("allies", features, inputs), (0, 1))
            heals = self._placed(heals.gather(-1, self.heal_rows.expand_as(heals)), self.n_plain)
            aimed = [heals.where(inputs.unscaled[..., self.healer_flag, None] > 0, aimed[0])]
        return sum(aimed, outputs)

    def _scores(self, name: str, features: Tensor, inputs: AgentInputs) -> Tensor:
        """[B, T, N, E]."""
        wanted, embedded = (
            self.aim[name](features),
            self.embed[name](inputs.entities(name)[0]).relu(),
        )
        return (embedded * wanted[..., None, :-1]).sum(dim=-1) + wanted[..., -1:]

    def _placed(self, values: Tensor, first: int) -> Tensor:
        return nn.functional.pad(values, (first, self.n_outputs - first - values.shape[-1]))
