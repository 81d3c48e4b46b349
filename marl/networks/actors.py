"""The actors that play episodes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from marl.common.spec import ActionSpec, Step
from marl.data.batch import encode_actions, to_tensor
from marl.networks.agents.standard import in_task_order
from marl.networks.policy import Policy
from marl.rl import graphs
from marl.rl.choices import best_choices

Choose = Callable[[Tensor, Tensor], Tensor]
"""Turns outputs [B, N, K] into actions, given the mask [B, N, A]."""


class Exploration(ABC):
    """A `Choose` that keeps noise from step to step."""

    @abstractmethod
    def begin(self, like: Tensor) -> None:
        """Start episodes. `like` is [B, N, A], on the device where they are played."""

    @abstractmethod
    def __call__(self, outputs: Tensor, avail: Tensor) -> Tensor:
        """As `Choose`."""


class Actor(Protocol):
    """Whatever plays a batch of episodes."""

    def begin(self, n_episodes: int) -> None:
        """Forget the past."""

    def act(self, step: Step) -> Any:
        """Return actions [B, N, ...]: a tensor if the step holds tensors, and else an array."""


class PolicyActor:
    """Plays a policy on the CPU, greedily unless `choose` is given."""

    def __init__(self, policy: Policy, choose: Choose | None = None) -> None:
        self.policy, self.choose = policy, choose or policy.greedy

    def begin(self, n_episodes: int) -> None:
        network = self.policy.network
        _, self.previous, self.memory = network.blank(n_episodes)
        if isinstance(self.choose, Exploration):
            self.choose.begin(self.previous)
        self.ended, self.stepper = np.zeros(n_episodes, bool), None
        if network.standard is not None and not network.spec.image:
            from marl.networks.cpu.stepping import CompiledStepper  # other agents need no compiler

            self.stepper = CompiledStepper(network.standard, n_episodes)

    def act(self, step: Step) -> np.ndarray:
        network, standard = self.policy.network, self.policy.network.standard
        self.ended |= step.terminated | step.truncated
        playing, avail = np.flatnonzero(~self.ended), torch.from_numpy(step.avail)
        with torch.no_grad() if standard is None else torch.inference_mode():
            if standard is not None and self.stepper:
                seen = (torch.from_numpy(step.obs), self.previous)
                obs, previous, places = standard.prepare(*seen, network.scaling)
                values = self.stepper.step(obs.numpy(), previous.numpy(), playing)
                actions = self.choose(in_task_order(torch.from_numpy(values), places), avail)
            else:
                rows = np.arange(len(self.ended)) if standard else playing
                actions = self._step(step, rows, avail)
            if standard is None or network.config.previous_action:
                self.previous = encode_actions(actions, network.spec.actions).contiguous()
            return actions.numpy()

    def _step(self, step: Step, playing: np.ndarray, avail: Tensor) -> Tensor:
        """Actions [B, N, ...]. Outside the episodes that `playing` lists, outputs are zero."""
        network, rows = self.policy.network, torch.from_numpy(playing)
        outputs = torch.zeros(*self.previous.shape[:2], network.n_outputs)
        if not len(playing):
            return self.choose(outputs, avail)
        drawn = []

        def choose(values: Tensor) -> Tensor:
            drawn.append(self.choose(outputs.index_copy_(0, rows, values), avail))
            return drawn[-1].index_select(0, rows)

        obs, alive = (to_tensor(array[playing], "cpu") for array in (step.obs, step.alive))
        past = (self.previous.index_select(0, rows), self.memory.index_select(0, rows))
        with network.playing():
            actions, memory = network.decide(choose, obs.float(), *past, alive)
        self.memory.index_copy_(0, rows, memory)
        return drawn[-1].index_copy(0, rows, actions)


class DeviceActor:
    """Plays a policy on its own device, in tensors that never move, and waits for nothing.

    With `captured`, all steps but the first replay a CUDA graph. It is captured anew for each
    batch, so the numbers that it freezes, such as epsilon, are the right ones.
    """

    def __init__(
        self, policy: Policy, choose: Choose | None = None, captured: bool = False
    ) -> None:
        self.policy, self.choose, self.captured = policy, choose or policy.greedy, captured

    def begin(self, n_episodes: int) -> None:
        self.obs, self.previous, self.memory = self.policy.network.blank(n_episodes)
        self.avail = torch.zeros_like(self.previous, dtype=torch.bool)
        self.alive = self.avail.new_zeros(self.avail.shape[:2])
        if isinstance(self.choose, Exploration):
            self.choose.begin(self.previous)
        self._replay: Callable[[], Tensor] | None = None

    @torch.no_grad()
    def act(self, step: Step) -> Any:
        for name in ("obs", "avail", "alive"):
            getattr(self, name).copy_(torch.as_tensor(getattr(step, name)), non_blocking=True)
        actions = self._advance()
        return actions.clone() if isinstance(step.obs, Tensor) else actions.cpu().numpy().copy()

    def _step(self) -> Tensor:
        network = self.policy.network
        seen = (self.obs, self.previous, self.memory, self.alive)
        with network.playing():
            actions, memory = network.decide(lambda x: self.choose(x, self.avail), *seen)
        self.memory.copy_(memory)
        self.previous.copy_(encode_actions(actions, network.spec.actions))
        return actions

    def _advance(self) -> Tensor:
        if not self.captured:
            return self._step()
        if self._replay is not None:
            return self._replay()
        actions = graphs.warm_up(self._step)
        self._replay = graphs.capture(self._step)
        return actions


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
