"""A trained team on its own."""

from importlib import import_module
from typing import Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from marl.common.errors import UserError
from marl.common.spec import ActionSpec, EnvSpec
from marl.data.batch import encode_actions, to_tensor
from marl.networks.agent import AgentNetwork
from marl.networks.transfer import transferred
from marl.rl.choices import best_choices

Squash = Literal["tanh", "clip", "choose", "softmax"]


class Policy(nn.Module):
    """Greedy actions from each agent's own observations, without trainer or mixer.

    Continuous actions are the network's first A outputs, brought into [-1, 1] by `squash`. With
    "choose", the outputs for choices are logits, of which the best available become one-hots. With
    "softmax", all of them are, and the action is their probabilities, stretched to [-1, 1].
    """

    def __init__(self, network: AgentNetwork, squash: Squash = "tanh") -> None:
        super().__init__()
        self.network, self.spec, self.squash = network, network.spec, squash

    @property
    def memory_dim(self) -> int:
        """The memory holds each agent's own state, then its previous action."""
        return self.network.memory_dim + self.spec.n_actions

    @property
    def device(self) -> torch.device:
        return self.network.anchor.device

    def for_task(self, env: str | EnvSpec) -> "Policy":
        """The same weights, rebuilt for a task with other numbers of agents and entities."""
        if isinstance(env, str):
            with import_module("marl.envs").make_env(env) as made:  # only to learn its sizes
                return self.for_task(made.spec)
        try:
            policy = Policy(transferred(self.network, env), self.squash)
        except UserError as error:
            raise UserError(
                f"The policy cannot play this task: {str(error).rstrip('.')}."
            ) from None
        return policy.requires_grad_(False).eval()

    def greedy(self, outputs: Tensor, avail: Tensor) -> Tensor:
        """Turn the network's outputs [..., N, K] into actions."""
        values = outputs[..., : self.spec.n_actions]
        if not self.spec.actions.n_continuous:
            return best_choices(values, avail, self.spec.actions)
        if self.squash == "choose":
            choices = ActionSpec(self.spec.actions.choices)
            n = choices.width
            picks = encode_actions(best_choices(values[..., :n], avail[..., :n], choices), choices)
            return torch.cat([picks, values[..., n:].tanh() * avail[..., n:]], dim=-1)
        if self.squash == "softmax":
            return (2 * values.masked_fill(~avail, -1e30).softmax(dim=-1) - 1) * avail
        return (values.tanh() if self.squash == "tanh" else values.clamp(-1, 1)) * avail

    def forward(self, obs: Tensor, avail: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """`act` on tensors. An episode starts from a memory of zeros, [B, N, memory_dim]."""
        # The dead see zeros, and are left one option in each choice.
        alive, kind = obs.abs().sum(dim=-1) > 0, self.spec.actions
        if not kind.n_continuous:
            alive = alive | (avail.sum(dim=-1) > len(kind.choices))
        return self.advance(obs, avail, memory, alive)

    def advance(
        self, obs: Tensor, avail: Tensor, memory: Tensor, alive: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`forward` where it is known who is in play, [B, N]."""
        split = self.network.memory_dim
        seen = (obs, memory[..., split:], memory[..., :split], alive)
        with self.network.playing():
            actions, state = self.network.decide(lambda x: self.greedy(x, avail), *seen)
        return actions, torch.cat([state, encode_actions(actions, self.spec.actions)], dim=-1)

    @torch.no_grad()
    def act(
        self, obs: ArrayLike, avail: ArrayLike | None = None, memory: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return actions [B, N, ...] and the memory to pass to the next call.

        obs is [B, N, O] and avail [B, N, A]; for a single team, leave out B throughout. Without
        `avail` every action is allowed. `memory=None` starts an episode.
        """
        seen = np.array(obs, np.float32)
        team, agents = seen.shape[:-2], self.spec.n_agents
        mask_shape = (*team, agents, self.spec.n_actions)
        memory_shape = (*team, agents, self.memory_dim)
        mask = np.ones(mask_shape, bool) if avail is None else np.array(avail, bool)
        state = np.array(np.zeros(memory_shape) if memory is None else memory, np.float32)
        inputs = []
        for name, array, shape in (
            ("obs", seen, (*team, agents, self.spec.obs_dim)),
            ("avail", mask, mask_shape),
            ("memory", state, memory_shape),
        ):
            if array.shape != shape:
                raise UserError(f"{name} has shape {array.shape}, but the policy takes {shape}.")
            inputs.append(to_tensor(array.reshape(-1, *shape[-2:]), self.device))
        actions, after = (result.cpu().numpy() for result in self(*inputs))
        return actions.reshape(*team, *actions.shape[1:]), after.reshape(memory_shape)
