"""QPLEX's duplex dueling mixers (Wang et al., 2021): Q_tot = sum_i Q_i + (lambda_i(s, u) - 1) A_i.

Advantages are never positive and their weights always are, so the agents' own best actions
are best for the team, whatever the parameters. As in the authors' code, the advantages A_i carry
no gradient, and the state stands in for the joint history.

The target is the whole target mixer at the online greedy action, with maxima over the target's
available utilities.
"""

import torch
from pydantic import Field
from torch import Tensor, nn

from marl.common.settings import Config
from marl.common.spec import EnvSpec
from marl.networks.mixers.base import MixerContext
from marl.networks.mixers.layers import ParallelMLPs, mlp, scale_last_layer
from marl.networks.mixers.qatten import Qatten, QattenConfig
from marl.rl.choices import one_hot

_POSITIVE = 1e-10


class DmaqConfig(Config):
    hidden: int = Field(64, ge=1, le=4096, description="Width of the networks on the state.")
    kernels: int = Field(4, ge=1, le=64, description="Terms in each advantage weight.")
    kernel_layers: int = Field(1, ge=1, le=8, description="Linear layers in each term's factors.")


class DmaqQattenConfig(DmaqConfig, QattenConfig):
    pass


class AdvantageWeights(nn.Module):
    """The positive weights lambda_i(s, u), [B, T, N]."""

    def __init__(self, config: DmaqConfig, spec: EnvSpec) -> None:
        super().__init__()
        self.n_actions = spec.n_actions
        state, agents = spec.state_dim, spec.n_agents
        inner = [config.hidden] * (config.kernel_layers - 1)
        self.scales = ParallelMLPs(config.kernels, [state, *inner, 1])
        self.state_gates = ParallelMLPs(config.kernels, [state, *inner, agents])
        joint = state + agents * spec.n_actions
        self.action_gates = ParallelMLPs(config.kernels, [joint, *inner, agents])

    def forward(self, context: MixerContext) -> Tensor:
        assert context.actions is not None
        state = context.state.flatten(0, 1)
        actions = one_hot(context.actions.flatten(0, 1), self.n_actions).flatten(1).to(state.dtype)
        terms = (self.scales(state).abs() + _POSITIVE) * self.state_gates(state).sigmoid()
        terms = terms * self.action_gates(torch.cat([state, actions], dim=1)).sigmoid()
        return terms.sum(dim=0).view(context.actions.shape)

    def correction(self, q: Tensor, weights: Tensor, context: MixerContext) -> Tensor:
        """What turns the sum of q [B, T, N] under `weights` into the team's value, [B, T]."""
        assert context.greedy_q is not None
        advantages = (weights * (q - context.greedy_q)).detach()
        return ((self(context) - 1) * advantages).sum(dim=-1)


class Dmaq(nn.Module):
    """Each utility is first scaled and shifted by plain networks on the state."""

    def __init__(self, config: DmaqConfig, spec: EnvSpec) -> None:
        super().__init__()
        self.weights = mlp(spec.state_dim, config.hidden, spec.n_agents)
        self.biases = mlp(spec.state_dim, config.hidden, spec.n_agents)
        self.advantage_weights = AdvantageWeights(config, spec)

    def forward(self, q: Tensor, context: MixerContext) -> Tensor:
        weights = self.weights(context.state).abs() + _POSITIVE
        total = (weights * q + self.biases(context.state)).sum(dim=-1)
        return total + self.advantage_weights.correction(q, weights, context)

    def rescale(self, ratio: float) -> float:
        scale_last_layer(self.biases, ratio)
        return ratio


class DmaqQatten(Qatten):
    """The scales, the shift and the regulariser are Qatten's."""

    def __init__(self, config: DmaqQattenConfig, spec: EnvSpec) -> None:
        super().__init__(config, spec)
        self.advantage_weights = AdvantageWeights(config, spec)

    def mix(self, q: Tensor, context: MixerContext, logits: Tensor) -> Tensor:
        weights = self.agent_weights(context, logits) + _POSITIVE
        total = (weights * q).sum(dim=-1) + self.constant(context.state).squeeze(-1)
        return total + self.advantage_weights.correction(q, weights, context)
