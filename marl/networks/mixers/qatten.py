"""Qatten (Yang et al., 2020): Q_tot = c(s) + sum_h w_h sum_i lambda_ih Q_i.

Each head h has attention weights lambda over the agents. The head weights w are optional, and
so are keys that see Q_i. The options and the regulariser follow wjh720/QPLEX.

The regulariser is on the squared, unscaled logits of the online mixer, over real steps only.
"""

from dataclasses import replace

import torch
from pydantic import Field
from torch import Tensor, nn

from marl.common.settings import Config
from marl.common.spec import EnvSpec
from marl.networks.mixers.base import MixerContext, unit_dim, unit_features
from marl.networks.mixers.layers import ParallelMLPs, mlp, scale_last_layer


class QattenConfig(Config):
    heads: int = Field(4, ge=1, le=64, description="Attention heads.")
    embed: int = Field(32, ge=1, le=4096, description="Width of queries and keys.")
    hidden: int = Field(64, ge=1, le=4096, description="Width of the networks on the state.")
    weighted: bool = Field(False, description="Give each head a weight that depends on the state.")
    nonlinear: bool = Field(
        False, description="Let keys see the utilities. The mixer need then not be monotonic."
    )
    query_bias: bool = Field(False, description="Give the queries' last layer a bias.")
    regulariser: float = Field(0.001, ge=0, description="Penalty on squared attention logits.")


class Qatten(nn.Module):
    def __init__(self, config: QattenConfig, spec: EnvSpec) -> None:
        super().__init__()
        self.config, self.spec = config, spec
        state, units = spec.state_dim, unit_dim(spec) + config.nonlinear
        widths = [state, config.hidden, config.embed]
        self.queries = ParallelMLPs(config.heads, widths, config.query_bias)
        keys = torch.empty(config.heads, config.embed, units)
        self.keys = nn.Parameter(keys.uniform_(-(units**-0.5), units**-0.5))
        self.head_weights = mlp(state, config.hidden, config.heads) if config.weighted else None
        self.constant = mlp(state, config.embed, 1)

    def forward(self, q: Tensor, context: MixerContext) -> Tensor:
        return self.mix(q, context, self.logits(replace(context, q=q)))

    def penalty(self, context: MixerContext) -> Tensor:
        return self.regulariser(self.logits(context))

    def step_penalty(self, context: MixerContext) -> Tensor:
        squares = self.logits(context).square().mean(dim=(-2, -1))
        return self.config.regulariser * self.config.heads * squares

    def rescale(self, ratio: float) -> float:
        scale_last_layer(self.constant, ratio)
        if self.config.nonlinear:
            self.keys.detach()[..., -1] /= ratio
        return ratio

    def logits(self, context: MixerContext) -> Tensor:
        """Query times key, unscaled: [B, T, heads, N]."""
        queries = self.queries(context.state.flatten(0, 1))
        # Keys are linear in the unit features, so one product per head serves all agents.
        probes = torch.bmm(queries, self.keys).transpose(0, 1).unflatten(0, context.state.shape[:2])
        units = unit_features(context, self.spec)
        if self.config.nonlinear:
            assert context.q is not None
            units = torch.cat([units, context.q[..., None]], dim=-1)
        return probes @ units.transpose(-1, -2)

    def attention(self, logits: Tensor) -> Tensor:
        """Each head's shares of the agents, [B, T, heads, N]."""
        return (logits * self.config.embed**-0.5).softmax(dim=-1)

    def agent_weights(self, context: MixerContext, logits: Tensor) -> Tensor:
        """The slope of the team's value in each utility, [B, T, N]."""
        attention = self.attention(logits)
        if self.head_weights is not None:
            attention = attention * self.head_weights(context.state).abs().unsqueeze(-1)
        return attention.sum(dim=-2)

    def mix(self, q: Tensor, context: MixerContext, logits: Tensor) -> Tensor:
        weighted = self.agent_weights(context, logits) * q
        return weighted.sum(dim=-1) + self.constant(context.state).squeeze(-1)

    def regulariser(self, logits: Tensor) -> Tensor:
        """The sum over heads of the mean squared logit, scaled."""
        return self.config.regulariser * self.config.heads * logits.square().mean()
