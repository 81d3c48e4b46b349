"""TarMAC, targeted multi-agent communication (Das et al., 2019), with one round at each step."""

import torch
from pydantic import Field
from torch import Tensor, nn

from marl.common.settings import Config
from marl.common.spec import EnvSpec
from marl.networks.agents.base import Agent, AgentInputs
from marl.networks.encoders import ImageEncoder
from marl.networks.gru import GRU


class TarMACConfig(Config):
    hidden: int = Field(64, gt=0, le=4096, description="Width of the encoder and the GRU.")
    key: int = Field(16, gt=0, le=1024, description="Width of a query, and of a message's key.")
    value: int = Field(32, gt=0, le=1024, description="Width of a message's content.")
    messages: bool = Field(True, description="False cuts them: each agent hears only itself.")
    layer_norm: bool = Field(True, description="Normalise the encoded observation.")
    agent_id: bool = Field(True, description="Embed each agent's number, which ties it to one N.")


class TarMAC(Agent):
    """Beside its observation, agent i's GRU reads c_i = sum_j softmax_j(q_i . k_j / sqrt(d)) v_j.

    Queries, keys and values come from the GRUs' previous states, so a message takes one step.
    """

    itself: Tensor

    def __init__(self, config: TarMACConfig, spec: EnvSpec, n_outputs: int) -> None:
        super().__init__()
        self.memory_dim = hidden = config.hidden
        self.messages, self.widths = config.messages, [config.key, config.key, config.value]
        self.reads_team = config.messages and spec.n_agents > 1
        self.image = ImageEncoder(spec.image, hidden) if spec.image else nn.Identity()
        self.embed = nn.Linear((hidden if spec.image else spec.obs_dim) + spec.n_actions, hidden)
        ids = (2 * torch.rand(spec.n_agents, hidden) - 1) * self.embed.in_features**-0.5
        self.ids = nn.Parameter(ids) if config.agent_id else None  # as a one-hot's columns start
        self.norm = nn.LayerNorm(hidden) if config.layer_norm else nn.Identity()
        self.speak = nn.Linear(hidden, sum(self.widths))
        self.gru = GRU(hidden + config.value, hidden)
        self.head = nn.Linear(hidden, n_outputs)
        self.register_buffer("itself", torch.eye(spec.n_agents, dtype=torch.bool), persistent=False)

    def hear(self, memory: Tensor, alive: Tensor) -> Tensor:
        """c [B, N, V], from the states [B, N, H] of an agent itself and of those `alive` [B, N]."""
        query, key, value = self.speak(memory).split(self.widths, dim=-1)
        audible = self.itself | alive[:, None] if self.messages else self.itself
        logits = (query @ key.mT * key.shape[-1] ** -0.5).where(audible, -torch.inf)
        return logits.softmax(dim=-1) @ value

    def encode(self, inputs: AgentInputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        seen = torch.cat([inputs.obs, inputs.previous_action], dim=-1)
        own = self.embed(self.image(seen.flatten(0, 2))).unflatten(0, seen.shape[:3])
        own = self.norm(own if self.ids is None else own + self.ids).relu()
        states = []
        for step, alive in zip(own.unbind(1), inputs.alive.unbind(1), strict=True):
            both = torch.cat([step, self.hear(memory, alive)], dim=-1)
            memory = self.gru(both[:, None], memory)[1]
            states.append(memory)
        return torch.stack(states, dim=1), memory

    def decode(self, features: Tensor, inputs: AgentInputs) -> Tensor:
        return self.head(features)
