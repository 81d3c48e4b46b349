"""Action-value critics, one or more per agent, evaluated together as batched matrix products."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from marl.common.spec import EnvSpec
from marl.networks.encoders import ImageEncoder
from marl.networks.scaling import Standardiser


class StackedMLP(nn.Module):
    """K perceptrons of one shape that share no weights."""

    def __init__(self, count: int, sizes: list[int], layer_norm: bool) -> None:
        super().__init__()
        self.layer_norm, self.depth = layer_norm, len(sizes) - 1
        for layer, (inputs, outputs) in enumerate(pairwise(sizes)):
            # As in nn.Linear, but values start near zero, where sparse rewards can be seen.
            bound = inputs**-0.5 * (0.1 if layer == self.depth - 1 else 1.0)
            for name, rows in (("weight", inputs), ("bias", 1)):
                values = torch.empty(count, rows, outputs).uniform_(-bound, bound)
                self.register_parameter(f"{name}{layer}", nn.Parameter(values))

    def forward(self, values: Tensor) -> Tensor:
        """Map [k, R, I] to [k, R, O] with the first k perceptrons."""
        for layer in range(self.depth):
            weight, bias = getattr(self, f"weight{layer}"), getattr(self, f"bias{layer}")
            if len(values) < len(weight):
                weight, bias = weight[: len(values)], bias[: len(values)]
            values = torch.baddbmm(bias, values, weight)
            if layer < self.depth - 1:
                if self.layer_norm:
                    values = nn.functional.layer_norm(values, values.shape[-1:])
                values = values.relu_()
        return values


class Critics(nn.Module):
    """C independent estimates of each agent's Q_i.

    Q_i sees the agent's observation and action, and if `central`, the state and its teammates'
    actions. A single discrete choice selects an output instead of entering as an input. Q_i is
    then linear in its one-hot, so the gradient of a relaxed choice means what it should.
    """

    teammates: Tensor

    def __init__(
        self,
        spec: EnvSpec,
        sizes: list[int],
        copies: int = 1,
        central: bool = True,
        layer_norm: bool = False,
        standardise: bool = False,
    ) -> None:
        super().__init__()
        self.spec, self.copies, self.central = spec, copies, central
        self.by_output = spec.actions.kind == "discrete"
        self.image = ImageEncoder(spec.image, sizes[0]) if spec.image else None
        self.scale_obs = Standardiser("obs", spec.obs_dim, spec.entities) if standardise else None
        self.scale_state = Standardiser("state", spec.state_dim) if standardise else None
        agents, seen = spec.n_agents, sizes[0] if spec.image else spec.obs_dim
        inputs = seen + (0 if self.by_output else spec.n_actions)
        if central:
            inputs += (agents - 1) * (spec.n_actions + seen * spec.state_is_obs)
            inputs += 0 if spec.state_is_obs else spec.state_dim
        outputs = 1 + spec.n_actions * self.by_output
        self.layers = StackedMLP(copies * agents, [inputs, *sizes, outputs], layer_norm)
        others = (torch.arange(agents)[:, None] + torch.arange(1, agents)) % agents
        self.register_buffer("teammates", others, persistent=False)

    def forward(
        self, obs: Tensor, state: Tensor, joint: Tensor, own: Tensor, copies: int | None = None
    ) -> Tensor:
        """Return [C, R, N]: each agent's value of its `own` action beside teammates' `joint` ones.

        obs is [R, N, O], state [R, S], and both actions [R, N, A], with choices as one-hots.
        `copies` limits C.
        """
        outputs = self._outputs(obs, state, joint, None if self.by_output else own, copies)
        if self.by_output:
            return outputs[..., 0] + (outputs[..., 1:] * own).sum(dim=-1)
        return outputs[..., 0]

    def per_choice(self, obs: Tensor, state: Tensor, joint: Tensor, alive: Tensor) -> Tensor:
        """Return [C, R, N, A]: the value of each own discrete action, all alike for the dead."""
        outputs = self._outputs(obs, state, joint, None, None)
        return outputs[..., :1] + outputs[..., 1:] * alive[..., None]

    @torch.no_grad()
    def scale_outputs(self, gain: float) -> None:
        """Multiply every value by `gain`."""
        for parameter in list(self.layers.parameters())[-2:]:
            parameter.mul_(gain)

    def _outputs(
        self, obs: Tensor, state: Tensor, joint: Tensor, own: Tensor | None, copies: int | None
    ) -> Tensor:
        rows, agents = obs.shape[:2]
        if self.image:
            obs = self.image(obs.flatten(0, 1)).view(rows, agents, -1)
        elif self.scale_obs:
            obs = self.scale_obs(obs)
        parts = [obs] if own is None else [obs, own]
        if self.central:
            if agents > 1:
                shown = torch.cat([obs, joint], dim=-1) if self.spec.state_is_obs else joint
                parts.append(shown.index_select(1, self.teammates.view(-1)).view(rows, agents, -1))
            if not self.spec.state_is_obs:
                state = self.scale_state(state) if self.scale_state else state
                parts.append(state[:, None].expand(-1, agents, -1))
        inputs = torch.cat(parts, dim=-1).transpose(0, 1)
        copies = copies or self.copies
        outputs = self.layers(torch.cat([inputs] * copies) if copies > 1 else inputs)
        return outputs.view(copies, agents, rows, -1).transpose(1, 2)
