"""What an agent network is given, and what it must do.

Axes: B sequences, T steps, N agents, O observation features, A action slots, H features, M memory,
K outputs, and E entities of width W.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from torch import Tensor, nn

from marl.common.errors import unknown
from marl.common.spec import EntityGroup


@dataclass
class AgentInputs:
    """What the team sees over T steps."""

    unscaled: Tensor
    """[B, T, N, O], as the environment gave it."""
    previous_action: Tensor
    """[B, T, N, A], with choices as one-hots, and zero at an episode's start."""
    alive: Tensor
    """bool [B, T, N]."""
    groups: tuple[EntityGroup, ...] = ()
    scale: Callable[[Tensor], Tensor] | None = None
    cache: dict[Any, Any] = field(default_factory=dict)
    """Work on these inputs that needs no weights, to share between calls."""
    action: Tensor | None = None
    """For an autoregressive agent's `decode`: this step's actions, encoded as `previous_action`."""

    @cached_property
    def obs(self) -> Tensor:
        """[B, T, N, O], standardised if that setting is on."""
        return self.unscaled if self.scale is None else self.scale(self.unscaled)

    def entities(self, name: str) -> tuple[Tensor, Tensor]:
        """Return a group's rows [B, T, N, E, W], and which are visible, bool [B, T, N, E]."""
        groups = {group.name: group for group in self.groups}
        if name not in groups:
            raise unknown("group of entities in this task:", name, groups)
        group = groups[name]
        rows, unscaled = (
            obs[..., group.start : group.end].unflatten(-1, (group.count, group.width))
            for obs in (self.obs, self.unscaled)
        )
        return rows, unscaled.abs().sum(dim=-1) > 0


class Agent(nn.Module):
    """The network of a whole team, built as `Agent(config, spec, n_outputs)`.

    Training, acting (T = 1) and export all call `encode` and then `decode`.
    """

    memory_dim: int = 0
    """M. An episode starts from zeros."""
    reads_team: bool = False
    """Whether an agent's outputs depend on what others see, so that execution is centralised."""
    autoregressive: bool = False
    """Whether agents choose in turn, so that `decode` may read `inputs.action` of earlier ones."""

    def encode(self, inputs: AgentInputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Return features [B, T, N, H], and the memory [B, N, M] after the last step."""
        raise NotImplementedError(f"{type(self).__name__} has no method encode(inputs, memory).")

    def decode(self, features: Tensor, inputs: AgentInputs) -> Tensor:
        """Return outputs [B, T, N, K]: utilities, logits or action means."""
        raise NotImplementedError(f"{type(self).__name__} has no method decode(features, inputs).")
