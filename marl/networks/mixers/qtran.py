"""QTRAN's joint value networks (Son et al., 2019). They read the agents' features."""

import torch
from pydantic import Field
from torch import Tensor, nn

from marl.common.settings import Config
from marl.common.spec import EnvSpec
from marl.networks.mixers.layers import mlp, scale_last_layer
from marl.rl.choices import one_hot


class QtranConfig(Config):
    hidden: int = Field(64, ge=1, le=4096, description="Width of the joint and state values.")
    opt_weight: float = Field(1.0, ge=0, description="Weight of the greedy action's constraint.")
    nopt_weight: float = Field(0.1, ge=0, description="Weight of the other actions' constraint.")


class JointValue(nn.Module):
    """QTRAN-base. `state_value` is V(s), which closes the gap to the sum of utilities."""

    def __init__(self, config: QtranConfig, spec: EnvSpec, n_features: int) -> None:
        super().__init__()
        self.config, self.n_actions = config, spec.n_actions
        width = n_features + spec.n_actions
        self.encode, self.project = nn.Linear(width, width), nn.Linear(width, width)
        self.head = self.build_head(spec, n_features)
        self.state_value = mlp(spec.state_dim, config.hidden, config.hidden, 1)

    def build_head(self, spec: EnvSpec, n_features: int) -> nn.Module:
        inputs = spec.state_dim + n_features + spec.n_actions
        return mlp(inputs, self.config.hidden, self.config.hidden, 1)

    def forward(self, state: Tensor, features: Tensor, actions: Tensor, present: Tensor) -> Tensor:
        """Q_jt [F] for state [F, S], features [F, N, H], and actions and present, both [F, N]."""
        everyone = features.new_ones(1, actions.shape[1])
        pooled = self.pool(features, actions, present, everyone)[:, 0]
        return self.head(torch.cat([state, pooled], dim=-1))[:, 0]

    def rescale(self, ratio: float) -> float:
        scale_last_layer(self.head, ratio)
        scale_last_layer(self.state_value, ratio)
        return ratio

    def pool(self, features: Tensor, actions: Tensor, present: Tensor, groups: Tensor) -> Tensor:
        """Sum the encodings of the agents that each row of groups [K, N] marks: [F, K, width]."""
        taken = one_hot(actions, self.n_actions).to(features.dtype)
        encoded = self.encode(torch.cat([features, taken], dim=-1)).relu()
        members = groups * present[:, None]
        # The second layer is linear, so it can act once on a sum rather than once per agent.
        summed = nn.functional.linear(members @ encoded, self.project.weight)
        return summed + members.sum(dim=-1, keepdim=True) * self.project.bias


class CounterfactualValues(JointValue):
    """QTRAN-alt: for each agent, Q_jt of all its actions while the others keep theirs."""

    def build_head(self, spec: EnvSpec, n_features: int) -> nn.Module:
        inputs = spec.state_dim + 2 * n_features + spec.n_actions
        return mlp(inputs, self.config.hidden, self.config.hidden, spec.n_actions)

    def forward(self, state: Tensor, features: Tensor, actions: Tensor, present: Tensor) -> Tensor:
        """Return [F, N, A]. Row i does not depend on agent i's own action."""
        agents = actions.shape[1]
        others = self.pool(features, actions, present, 1 - torch.eye(agents, device=state.device))
        return self.head(torch.cat([state[:, None].expand(-1, agents, -1), features, others], -1))
