"""The network that every agent acts with, whatever the algorithm."""

from typing import Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from marl.common.errors import UserError
from marl.common.settings import Config
from marl.common.spec import EnvSpec
from marl.data.batch import Batch, to_tensor
from marl.networks.encoders import ImageEncoder, hidden_layers
from marl.networks.gru import GRU
from marl.networks.layers import Linear, add_target_scores
from marl.networks.packing import pack
from marl.networks.scaling import Standardiser
from marl.networks.sorting import sort_units


class NetworkConfig(Config):
    hidden: int = Field(64, gt=0, le=4096, description="Width of the agent network.")
    layers: int = Field(1, gt=0, le=16, description="Feed-forward layers before the GRU or head.")
    recurrent: bool = Field(True, description="Give agents a GRU.")
    layer_norm: bool = Field(False, description="Normalise each feed-forward layer.")
    standardise: bool = Field(
        False,
        description="Centre and shrink observations and mixers' states, by the first rollout.",
    )
    sharing: Literal["all", "role", "none"] = Field(
        "all", description="Which agents share weights: all, those of one role, or none."
    )
    previous_action: bool = Field(True, description="Show each agent its previous action.")
    agent_id: bool = Field(True, description="Show each agent its own number, as a one-hot.")
    score_targets: bool = Field(
        False, description="Score each enemy from its own features, with weights shared by all."
    )

    sort_units: bool = Field(
        False, description="Show enemies and teammates from nearest to farthest, not by slot."
    )

    def network_settings(self) -> "NetworkConfig":
        """Return these settings alone, without a subclass's."""
        return NetworkConfig(**{name: getattr(self, name) for name in NetworkConfig.model_fields})


class Tower(nn.Module):
    """One set of weights: encoder, optional GRU, and head."""

    def __init__(self, config: NetworkConfig, spec: EnvSpec, n_outputs: int) -> None:
        super().__init__()
        extras = spec.n_actions * config.previous_action + spec.n_agents * config.agent_id
        self.image = ImageEncoder(spec.image, config.hidden) if spec.image else None
        inputs = (config.hidden if spec.image else spec.obs_dim) + extras
        self.encoder = hidden_layers([inputs] + [config.hidden] * config.layers, config.layer_norm)
        self.gru = GRU(config.hidden, config.hidden) if config.recurrent else None
        self.targets = spec.targets if config.score_targets else None
        self.n_outputs = n_outputs
        self.head = Linear(config.hidden, n_outputs)
        if self.targets:
            self.target_weights = Linear(config.hidden, self.targets.width)

    def encode(self, inputs: Tensor) -> Tensor:
        """Map inputs [R, I] to features [R, H]."""
        return self.encoder(self.image(inputs) if self.image else inputs)

    def decode(self, features: Tensor, inputs: Tensor) -> Tensor:
        """Map features [R, H] to outputs [R, K]."""
        outputs = self.head(features)
        if not self.targets:
            return outputs
        # The agent says what it looks for, such as low health, and every enemy is rated by it.
        return add_target_scores(outputs, self.target_weights(features), inputs, self.targets)


class _Packed(NamedTuple):
    """A batch laid out for unrolling, which the online and target networks share."""

    towers: list[tuple[Tensor, Tensor, np.ndarray]]
    """For each tower: its rows of [F * N], their inputs, and the rows per time step."""
    places: Tensor | None


class AgentNetwork(nn.Module):
    """Maps each agent's own history to K outputs: utilities, logits or action means."""

    ids: Tensor

    def __init__(self, config: NetworkConfig, spec: EnvSpec, n_outputs: int | None = None) -> None:
        super().__init__()
        if (config.score_targets or config.sort_units) and spec.targets is None:
            name = "score_targets" if config.score_targets else "sort_units"
            raise UserError(f"{name} needs a task with enemies to choose from, such as SMAC.")
        self.config, self.spec = config.network_settings(), spec
        self.n_outputs = n_outputs or spec.n_actions
        self.memory_dim = config.hidden if config.recurrent else 0
        labels = {
            "all": [0] * spec.n_agents,
            "role": list(spec.roles) or [0] * spec.n_agents,
            "none": list(range(spec.n_agents)),
        }[config.sharing]
        self.groups = [[i for i, x in enumerate(labels) if x == y] for y in sorted(set(labels))]
        self.towers: list[Tower] = nn.ModuleList(  # type: ignore[assignment]
            Tower(config, spec, self.n_outputs) for _ in self.groups
        )
        self.ungroup = np.argsort(np.concatenate(self.groups)).tolist()
        scaled = config.standardise and not spec.image
        self.scaling = Standardiser("obs", spec.obs_dim) if scaled else None
        self.register_buffer("ids", torch.eye(spec.n_agents), persistent=False)

    def step(self, obs: Tensor, previous: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Take one step for B teams: outputs [B, N, K] and the new memory.

        obs is [B, N, O], previous the encoded last actions [B, N, A], and memory
        [B, N, memory_dim], which is empty in a feed-forward network.
        """
        obs, previous, places = self.prepare(obs, previous)
        inputs = self._inputs(obs, previous)
        if len(self.groups) == 1:
            outputs, memory = _step_tower(self.towers[0], inputs, memory)
            return in_task_order(outputs, places), memory
        results = [
            _step_tower(tower, inputs[:, agents], memory[:, agents])
            for tower, agents in zip(self.towers, self.groups, strict=True)
        ]
        outputs, memory = (torch.cat(p, dim=1)[:, self.ungroup] for p in zip(*results, strict=True))
        return in_task_order(outputs, places), memory

    @torch.no_grad()
    def scale_outputs(self, gain: float) -> None:
        """Multiply every output by `gain`, so that a new network can start without preferences."""
        for tower in self.towers:
            for layer in (tower.head, tower.target_weights) if tower.targets else (tower.head,):
                for parameter in layer.parameters():
                    parameter.mul_(gain)

    def prepare(self, obs: Tensor, previous: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """Return obs and previous as the towers take them, and `places` for `in_task_order`."""
        places = None
        if self.config.sort_units and self.spec.targets:
            obs, previous, places = sort_units(obs, previous, self.spec.targets)
        return self.scaling(obs) if self.scaling else obs, previous, places

    def forward(self, batch: Batch, skip_dead: bool = False) -> Tensor:
        """Return outputs [F, N, K], unrolling each sequence from an empty memory.

        With `skip_dead`, dead agents cost nothing and their outputs are zero.
        """
        return self._outputs(batch, skip_dead, self._unroll(batch, skip_dead)[0])

    def with_features(self, batch: Batch, skip_dead: bool = False) -> tuple[Tensor, Tensor]:
        """Return the outputs, and the features [F, N, hidden] that the head read them from."""
        outputs, features = self._unroll(batch, skip_dead)
        return self._outputs(batch, skip_dead, outputs), self._spread(batch, skip_dead, features)

    def action_places(self, batch: Batch, skip_dead: bool = False) -> Tensor | None:
        """With `sort_units`, the number [F, N, A] by which its agent knows each action."""
        return self._packed(batch, skip_dead).places

    def _inputs(self, obs: Tensor, previous: Tensor) -> Tensor:
        parts = [obs]
        if self.config.previous_action:
            parts.append(previous)
        if self.config.agent_id:
            parts.append(self.ids.expand(obs.shape[0], -1, -1))
        return torch.cat(parts, dim=-1) if len(parts) > 1 else obs

    def _packed(self, batch: Batch, skip_dead: bool) -> _Packed:
        key = (self.config, skip_dead)
        if key not in batch.cache:
            obs, previous, places = self.prepare(batch.obs, batch.previous_actions)
            inputs = self._inputs(obs, previous).flatten(0, 1)
            batch.cache[key] = _Packed([], places)
            for agents in self.groups:
                order, sizes = pack(batch, agents, skip_dead)
                rows = to_tensor(order, inputs.device)
                batch.cache[key].towers.append((rows, inputs.index_select(0, rows), sizes))
        return batch.cache[key]

    def _unroll(self, batch: Batch, skip_dead: bool) -> tuple[list[Tensor], list[Tensor]]:
        outputs, features = [], []
        packed = self._packed(batch, skip_dead).towers
        for tower, (_, inputs, sizes) in zip(self.towers, packed, strict=True):
            encoded = tower.encode(inputs)
            features.append(tower.gru.unroll(encoded, sizes) if tower.gru else encoded)
            outputs.append(tower.decode(features[-1], inputs))
        return outputs, features

    def _outputs(self, batch: Batch, skip_dead: bool, packed: list[Tensor]) -> Tensor:
        places = self._packed(batch, skip_dead).places
        return in_task_order(self._spread(batch, skip_dead, packed), places)

    def _spread(self, batch: Batch, skip_dead: bool, packed: list[Tensor]) -> Tensor:
        """Put each tower's rows back in their places, [F, N, ...]."""
        spread = packed[0].new_zeros(batch.alive.numel(), packed[0].shape[1])
        for (rows, _, _), values in zip(self._packed(batch, skip_dead).towers, packed, strict=True):
            spread.index_copy_(0, rows, values)
        spread = spread.view(*batch.alive.shape, -1)
        # Packing drops only the tail; an agent may also be absent before it joins.
        return spread * batch.alive[..., None] if skip_dead else spread


def in_task_order(outputs: Tensor, places: Tensor | None) -> Tensor:
    """Undo the renumbering of actions by `sort_units`, on outputs [B, N, A]."""
    return outputs if places is None else outputs.gather(-1, places)


def _step_tower(tower: Tower, inputs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
    n_agents = inputs.shape[1]
    inputs = inputs.flatten(0, 1)
    features = tower.encode(inputs)
    if tower.gru:
        features = tower.gru.step(features, memory.flatten(0, 1))
        memory = features.view(-1, n_agents, features.shape[1])
    return tower.decode(features, inputs).view(-1, n_agents, tower.n_outputs), memory
