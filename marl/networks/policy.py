"""A trained team on its own, and the actors that play episodes."""

from typing import Literal, Protocol

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from marl.common.errors import UserError
from marl.common.spec import ActionSpec, Step
from marl.data.batch import encode_actions, to_tensor
from marl.networks.agent import AgentNetwork, in_task_order
from marl.rl.choices import best_choices

Squash = Literal["tanh", "clip"]


class Policy(nn.Module):
    """Greedy actions from each agent's own observations, without trainer or mixer.

    Continuous actions are the network's first A outputs, brought into [-1, 1] by `squash`.
    """

    def __init__(self, network: AgentNetwork, squash: Squash = "tanh") -> None:
        super().__init__()
        self.network, self.spec, self.squash = network, network.spec, squash

    @property
    def memory_dim(self) -> int:
        """The memory holds each agent's GRU state, then its previous action."""
        return self.network.memory_dim + self.spec.n_actions

    @property
    def device(self) -> torch.device:
        return self.network.ids.device

    def greedy(self, outputs: Tensor, avail: Tensor) -> Tensor:
        """Turn the network's outputs [..., N, K] into actions."""
        values = outputs[..., : self.spec.n_actions]
        if not self.spec.actions.n_continuous:
            return best_choices(values, avail, self.spec.actions)
        return (values.tanh() if self.squash == "tanh" else values.clamp(-1, 1)) * avail

    def forward(self, obs: Tensor, avail: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """`act` on tensors. An episode starts from a memory of zeros, [B, N, memory_dim]."""
        split = self.network.memory_dim
        outputs, state = self.network.step(obs, memory[..., split:], memory[..., :split])
        actions = self.greedy(outputs, avail)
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


class Actor(Protocol):
    """Whatever plays a batch of episodes."""

    def begin(self, n_episodes: int) -> None:
        """Forget the past."""

    def act(self, step: Step) -> np.ndarray:
        """Return actions [B, N, ...]."""


class PolicyActor:
    """Plays a policy greedily. Explorers override `choose`."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy

    def begin(self, n_episodes: int) -> None:
        from marl.networks.cpu.stepping import CompiledStepper  # `Policy` alone needs no compiler

        spec, network = self.policy.spec, self.policy.network
        self.memory = network.ids.new_zeros(n_episodes, spec.n_agents, network.memory_dim)
        self.previous = network.ids.new_zeros(n_episodes, spec.n_agents, spec.n_actions)
        self.ended = np.zeros(n_episodes, bool)
        compiled = self.memory.device.type == "cpu" and not spec.image
        self.stepper = CompiledStepper(network, n_episodes) if compiled else None

    def choose(self, outputs: Tensor, avail: Tensor) -> Tensor:
        """Turn outputs [B, N, K] into actions, given the mask [B, N, A]."""
        return self.policy.greedy(outputs, avail)

    def act(self, step: Step) -> np.ndarray:
        network, avail = self.policy.network, torch.from_numpy(step.avail)
        with torch.inference_mode():
            if self.stepper:
                self.ended |= step.terminated | step.truncated
                obs, previous, places = network.prepare(torch.from_numpy(step.obs), self.previous)
                values = self.stepper.step(
                    obs.numpy(), previous.numpy(), np.flatnonzero(~self.ended)
                )
                outputs = in_task_order(torch.from_numpy(values), places)
            else:
                obs, avail = to_tensor(step.obs, self.memory.device), avail.to(self.memory.device)
                outputs, self.memory = network.step(obs.float(), self.previous, self.memory)
            actions = self.choose(outputs, avail)
            if network.config.previous_action:
                self.previous = encode_actions(actions, network.spec.actions).contiguous()
            return actions.cpu().numpy()


class RandomActor:
    """Plays uniformly among the available actions."""

    def __init__(self, spec: ActionSpec, rng: np.random.Generator) -> None:
        self.spec, self.rng = spec, rng

    def begin(self, n_episodes: int) -> None:
        """There is nothing to forget."""

    def act(self, step: Step) -> np.ndarray:
        draws = self.rng.random(step.avail.shape, np.float32)
        if self.spec.n_continuous:
            return (2 * draws - 1) * step.avail
        return best_choices(torch.from_numpy(draws), torch.tensor(step.avail), self.spec).numpy()
