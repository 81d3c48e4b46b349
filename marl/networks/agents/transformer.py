"""The Multi-Agent Transformer's network (Wen et al., 2022, figure 2). Its tokens are the agents."""

import math

import torch
from pydantic import Field
from torch import Tensor, nn

from marl.common.errors import UserError
from marl.common.settings import Config
from marl.common.spec import EnvSpec
from marl.networks.agents.base import Agent, AgentInputs
from marl.networks.encoders import ImageEncoder
from marl.networks.layers import Linear


class TransformerConfig(Config):
    hidden: int = Field(64, gt=0, le=4096, description="Width of a token.")
    blocks: int = Field(1, gt=0, le=16, description="Blocks in the encoder, and in the decoder.")
    heads: int = Field(1, gt=0, le=64, description="Attention heads.")


def linear(inputs: int, outputs: int, gain: float = 0.01) -> nn.Linear:
    layer = Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def activated(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(linear(inputs, outputs, math.sqrt(2)), nn.GELU())


class Attend(nn.Module):
    """norm(x + attention), where x asks and `source` answers. Both are [R * N, H]."""

    def __init__(self, config: TransformerConfig, n_agents: int, causal: bool) -> None:
        super().__init__()
        width = config.hidden
        self.query, self.key, self.value, self.out = (linear(width, width) for _ in range(4))
        self.norm = nn.LayerNorm(width)
        self.shape = (-1, n_agents, config.heads, width // config.heads)
        later = torch.full((n_agents, n_agents), -torch.inf if causal else 0.0).triu(1)
        self.register_buffer("later", later, persistent=False)

    def forward(self, x: Tensor, source: Tensor) -> Tensor:
        projected = self.query(x), self.key(source), self.value(source)
        q, k, v = (each.view(self.shape).transpose(1, 2) for each in projected)
        # Written out, since torch's fused attention has no second derivative for TRPO.
        weights = (q @ k.mT * self.shape[-1] ** -0.5 + self.get_buffer("later")).softmax(dim=-1)
        return self.norm(x + self.out((weights @ v).transpose(1, 2).reshape(x.shape)))


class Block(nn.Module):
    """Self-attention, in the decoder attention from the encoder's tokens, and a dense layer."""

    def __init__(self, config: TransformerConfig, n_agents: int, decodes: bool) -> None:
        super().__init__()
        width = config.hidden
        self.own = Attend(config, n_agents, causal=decodes)
        self.asked = Attend(config, n_agents, causal=True) if decodes else None
        self.feed = nn.Sequential(activated(width, width), linear(width, width))
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, encoded: Tensor | None = None) -> Tensor:
        x = self.own(x, x)
        x = self.asked(encoded, x) if self.asked else x
        return self.norm(x + self.feed(x))


class Transformer(Agent):
    """Gives pi(u_i | all observations, u_1 ... u_i-1), with no memory over time.

    Each agent's token holds its observation, its number and, in battles, its previous action.
    """

    reads_team = True
    autoregressive = True

    def __init__(self, config: TransformerConfig, spec: EnvSpec, n_outputs: int) -> None:
        super().__init__()
        width, team = config.hidden, spec.n_agents
        if width % config.heads:
            raise UserError(f"agent.heads={config.heads} must divide agent.hidden={width}.")
        self.image = ImageEncoder(spec.image, width) if spec.image else nn.Identity()
        self.sees_previous = spec.targets is not None
        seen = (width if spec.image else spec.obs_dim) + team + spec.n_actions * self.sees_previous
        self.embed = nn.Sequential(nn.LayerNorm(seen), activated(seen, width), nn.LayerNorm(width))
        self.embed_action = nn.Sequential(activated(spec.n_actions + 1, width), nn.LayerNorm(width))
        self.encoder, self.decoder = (
            nn.ModuleList(Block(config, team, decodes) for _ in range(config.blocks))
            for decodes in (False, True)
        )
        self.head = nn.Sequential(
            activated(width, width), nn.LayerNorm(width), linear(width, n_outputs)
        )
        self.register_buffer("ids", torch.eye(team), persistent=False)

    def encode(self, inputs: AgentInputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        frames = inputs.alive.shape
        seen = [inputs.obs, self.get_buffer("ids").expand(*frames, -1)]
        seen += [inputs.previous_action] if self.sees_previous else []
        x = self.embed(self.image(torch.cat(seen, dim=-1).flatten(0, 2)))
        for block in self.encoder:
            x = block(x)
        return x.unflatten(0, frames), memory

    def decode(self, features: Tensor, inputs: AgentInputs) -> Tensor:
        assert inputs.action is not None
        # Token i is the action of agent i - 1, and the first is a mark of its own.
        earlier = nn.functional.pad(inputs.action[:, :, :-1], (0, 0, 1, 0))
        first = self.get_buffer("ids")[:, :1].expand(*earlier.shape[:3], 1)
        x = self.embed_action(torch.cat([first, earlier], dim=-1).flatten(0, 2))
        for block in self.decoder:
            x = block(x, features.flatten(0, 2))
        return self.head(x).unflatten(0, features.shape[:3])
