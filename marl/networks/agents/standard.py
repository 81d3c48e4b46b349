"""The built-in agent: DRQN's network (Hausknecht and Stone, 2015), as PyMARL uses it."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from marl.common.errors import UserError
from marl.common.spec import BATTLE_GROUPS, EnvSpec
from marl.networks.agents.base import Agent, AgentInputs
from marl.networks.config import STANDARD_AGENT_SETTINGS, NetworkConfig
from marl.networks.encoders import hidden_layers, image_encoder
from marl.networks.gru import GRU
from marl.networks.layers import Linear, add_target_scores, linear
from marl.networks.sorting import sort_units

Scale = Callable[[Tensor], Tensor] | None


def previous_width(config: NetworkConfig, spec: EnvSpec) -> int:
    """How many of an agent's inputs hold previous actions."""
    return spec.n_actions * (spec.n_agents if config.teammate_actions else config.previous_action)


class Tower(nn.Module):
    """One set of weights: encoder, optional GRU, and head."""

    def __init__(self, config: NetworkConfig, spec: EnvSpec, n_outputs: int) -> None:
        super().__init__()
        extras = previous_width(config, spec) + spec.n_agents * config.agent_id
        self.image = image_encoder(config, spec)
        inputs = (self.image.features if self.image else spec.obs_dim) + extras
        self.encoder = hidden_layers([inputs] + [config.hidden] * config.layers, config.layer_norm)
        self.gru = GRU(config.hidden, config.hidden) if config.recurrent else None
        self.targets = spec.targets if config.score_targets else None
        self.n_outputs = n_outputs
        self.head = Linear(config.hidden, n_outputs)
        self.value = Linear(config.hidden, 1) if config.dueling else None
        self.target_weights = Linear(config.hidden, self.targets.width) if self.targets else None

    def encode(self, inputs: Tensor) -> Tensor:
        """Map inputs [R, I] to features [R, H]."""
        return self.encoder(self.image(inputs) if self.image else inputs)

    def head_weights(self) -> tuple[Tensor, Tensor]:
        """The weight [K, H] and bias [K] that give the outputs, but for the targets' scores.

        A dueling head is V + A - mean(A) (Wang et al., 2016, eq. 9), which is linear too.
        """
        weight, bias = self.head.weight, self.head.bias
        if self.value is None:
            return weight, bias
        return weight - weight.mean(0) + self.value.weight, bias - bias.mean() + self.value.bias

    def decode(self, features: Tensor, inputs: Tensor) -> Tensor:
        """Map features [R, H] to outputs [R, K]."""
        outputs = linear(features, *self.head_weights())
        if self.targets is None or self.target_weights is None:
            return outputs
        # The agent says what it looks for, such as low health, and every enemy is rated by it.
        return add_target_scores(outputs, self.target_weights(features), inputs, self.targets)


class StandardAgent(Agent):
    """A tower for each group of agents that share weights."""

    ids: Tensor

    def __init__(self, config: NetworkConfig, spec: EnvSpec, n_outputs: int) -> None:
        super().__init__()
        if (config.score_targets or config.sort_units) and spec.targets is None:
            name = "score_targets" if config.score_targets else "sort_units"
            raise UserError(f"{name} needs a task with enemies to choose from, such as SMAC.")
        by_slot = spec.targets and config.previous_action and not config.sort_units
        if config.teammate_actions and not by_slot:
            raise UserError(
                "teammate_actions needs a battle, previous_action=true and sort_units=false."
            )
        self.config, self.spec, self.n_outputs = config, spec, n_outputs
        self.key = tuple(getattr(config, name) for name in sorted(STANDARD_AGENT_SETTINGS))
        """Equal for agents that can share their prepared inputs."""
        self.memory_dim = config.hidden if config.recurrent else 0
        self.sorted_by = spec.targets if config.sort_units else None
        labels = {
            "all": [0] * spec.n_agents,
            "role": list(spec.roles) or [0] * spec.n_agents,
            "none": list(range(spec.n_agents)),
        }[config.sharing]
        self.groups = [[i for i, x in enumerate(labels) if x == y] for y in sorted(set(labels))]
        self.towers: list[Tower] = nn.ModuleList(  # type: ignore[assignment]
            Tower(config, spec, n_outputs) for _ in self.groups
        )
        order = np.concatenate(self.groups)
        self.register_buffer("ids", torch.eye(spec.n_agents), persistent=False)
        slots = torch.arange(spec.n_agents - 1)
        teammates = slots + (slots >= torch.arange(spec.n_agents)[:, None])
        self.register_buffer("teammates", teammates, persistent=False)
        self.register_buffer("by_tower", torch.tensor(order), persistent=False)
        self.register_buffer("by_agent", torch.tensor(np.argsort(order)), persistent=False)

    def encode(self, inputs: AgentInputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        features, memories = [], []
        shown = self._prepared(inputs)[0]
        for tower, x, state in zip(self.towers, shown, self._split(memory), strict=True):
            x = tower.encode(x.flatten(0, 2)).unflatten(0, x.shape[:3])
            x, state = tower.gru(x, state) if tower.gru else (x, state)
            features.append(x)
            memories.append(state)
        return self._join(features), self._join(memories)

    def decode(self, features: Tensor, inputs: AgentInputs) -> Tensor:
        shown, places = self._prepared(inputs)
        outputs = [
            tower.decode(own.flatten(0, 2), x.flatten(0, 2)).unflatten(0, x.shape[:3])
            for tower, own, x in zip(self.towers, self._split(features), shown, strict=True)
        ]
        return in_task_order(self._join(outputs), places)

    def action_places(self, inputs: AgentInputs) -> Tensor | None:
        """With `sort_units`, the number [B, T, N, A] by which its agent knows each action."""
        return self._prepared(inputs)[1]

    def prepare(
        self, obs: Tensor, previous: Tensor, scale: Scale
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Sort and scale obs [R, N, O] and previous [R, N, A]. Also returns the `places`."""
        places = None
        if self.sorted_by:
            obs, previous, places = sort_units(obs, previous, self.sorted_by)
        if self.config.teammate_actions:
            previous = torch.cat([previous, self._seen_actions(obs, previous)], dim=-1)
        return scale(obs) if scale else obs, previous, places

    def tower_inputs(self, obs: Tensor, previous: Tensor) -> Tensor:
        """Join what `prepare` gave, and the agents' ids, into [R, N, I]."""
        parts = [obs]
        if self.config.previous_action:
            parts.append(previous)
        if self.config.agent_id:
            parts.append(self.ids.expand(obs.shape[0], -1, -1))
        return torch.cat(parts, dim=-1) if len(parts) > 1 else obs

    @torch.no_grad()
    def scale_outputs(self, gain: float) -> None:
        """Multiply every output by `gain`."""
        for tower in self.towers:
            for layer in filter(None, (tower.head, tower.value, tower.target_weights)):
                for parameter in layer.parameters():
                    parameter.mul_(gain)

    def _seen_actions(self, obs: Tensor, previous: Tensor) -> Tensor:
        """What SMAC's `obs_last_action` adds to the allies' rows: [R, N, (N - 1) * A]."""
        allies = self.spec.entities[BATTLE_GROUPS.index("allies")]
        visible = obs[..., allies.start : allies.end : allies.width, None]
        return (previous[:, self.get_buffer("teammates")] * visible).flatten(2)

    def _prepared(self, inputs: AgentInputs) -> tuple[list[Tensor], Tensor | None]:
        if self.key not in inputs.cache:
            frames = inputs.unscaled.shape[:2]
            flat = inputs.unscaled.flatten(0, 1), inputs.previous_action.flatten(0, 1)
            obs, previous, places = self.prepare(*flat, inputs.scale)
            shown = self._split(self.tower_inputs(obs, previous).unflatten(0, frames))
            inputs.cache[self.key] = shown, None if places is None else places.unflatten(0, frames)
        return inputs.cache[self.key]

    def _split(self, values: Tensor) -> list[Tensor]:
        """Divide [..., N, X] among the towers."""
        if len(self.groups) == 1:
            return [values]
        ordered = values.index_select(-2, self.get_buffer("by_tower"))
        return list(ordered.split([len(agents) for agents in self.groups], dim=-2))

    def _join(self, parts: list[Tensor]) -> Tensor:
        if len(parts) == 1:
            return parts[0]
        return torch.cat(parts, dim=-2).index_select(-2, self.get_buffer("by_agent"))


def in_task_order(outputs: Tensor, places: Tensor | None) -> Tensor:
    """Undo the renumbering of actions by `sort_units`, on outputs [..., N, A]."""
    return outputs if places is None else outputs.gather(-1, places)
