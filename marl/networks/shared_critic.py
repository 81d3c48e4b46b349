"""A feed-forward critic whose weights the team shares, for any kind of observation."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from marl.common.spec import EnvSpec
from marl.data.batch import Batch
from marl.networks.encoders import ImageEncoder, hidden_layers
from marl.networks.layers import Linear
from marl.networks.scaling import Standardiser


class SharedCritic(nn.Module):
    """Maps each agent's `obs`, the `state`, its id and `extra` further features to K outputs."""

    ids: Tensor

    def __init__(
        self,
        spec: EnvSpec,
        sizes: Sequence[int],
        n_outputs: int = 1,
        *,
        obs: bool = True,
        state: bool = False,
        agent_id: bool = True,
        extra: int = 0,
        layer_norm: bool = False,
        standardise: bool = False,
    ) -> None:
        super().__init__()
        self.spec, image = spec, spec.image if obs else None
        self.team_image = bool(spec.image and state and spec.state_is_obs)
        if spec.image and self.team_image:  # the agents' images become channels of one
            image, obs, state = (*spec.image[:2], spec.n_agents * spec.image[2]), False, False
        self.image = ImageEncoder(image, sizes[0]) if image else None
        self.views = nn.ModuleDict()
        if obs:
            scaled = standardise and not image
            scaling = Standardiser("obs", spec.obs_dim, spec.entities) if scaled else nn.Identity()
            self.views["obs"] = scaling
        if state:
            scaling = Standardiser("state", spec.state_dim) if standardise else nn.Identity()
            self.views["state"] = scaling
        ids = torch.eye(spec.n_agents)[:, : spec.n_agents * agent_id]
        self.register_buffer("ids", ids, persistent=False)
        seen = (sizes[0] if image else obs * spec.obs_dim) + state * spec.state_dim
        self.layers = hidden_layers([seen + ids.shape[1] + extra, *sizes], layer_norm)
        self.head = Linear(sizes[-1], n_outputs)

    def inputs(self, batch: Batch, extra: Tensor | None = None) -> Tensor:
        """Join what it sees, and `extra` [F, N, X], into [F, N, I]. No weight is used."""
        agents = self.spec.n_agents
        parts = [scale(getattr(batch, name)) for name, scale in self.views.items()]
        if self.spec.image and self.team_image:
            parts = [batch.obs.unflatten(2, (-1, self.spec.image[2])).transpose(1, 2).flatten(1)]
        parts = [x if x.ndim == 3 else x[:, None].expand(-1, agents, -1) for x in parts]
        parts.append(self.ids.expand(len(batch.obs), -1, -1))
        return torch.cat(parts if extra is None else [*parts, extra], dim=-1)

    def forward(self, inputs: Tensor) -> Tensor:
        """Map any rows [..., I] of `inputs` to [..., K]."""
        rows = inputs.flatten(0, -2)
        outputs = self.head(self.layers(self.image(rows) if self.image else rows))
        return outputs.unflatten(0, inputs.shape[:-1])
