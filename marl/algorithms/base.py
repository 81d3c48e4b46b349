"""What every algorithm is built on, and what the Runner asks of it."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.optim.lr_scheduler import LRScheduler

from marl.algorithms.captured import Captured, Figures
from marl.algorithms.presets import ON_POLICY
from marl.common.errors import UserError
from marl.common.spec import ActionKind, Task
from marl.data.batch import Batch
from marl.data.episodes import Episodes
from marl.data.replay import Replay
from marl.networks.actors import Actor, Choose, DeviceActor, PolicyActor
from marl.networks.agent import AgentNetwork
from marl.networks.agents.base import Agent
from marl.networks.config import NetworkConfig
from marl.networks.policy import Policy, Squash
from marl.networks.scaling import Standardiser
from marl.rl.optimiser import Optimiser


class AlgorithmConfig(NetworkConfig):
    """The settings that every algorithm has."""

    gamma: float = Field(0.99, ge=0, le=1, description="Discount.")
    lr: float = Field(5e-4, gt=0, description="Learning rate.")
    lr_final_share: float = Field(
        1.0, ge=0, le=1, description="The rate falls linearly to this share over schedule_steps."
    )
    grad_clip: float | None = Field(10.0, gt=0, description="Largest gradient norm; null for any.")
    bootstrap_timeouts: bool = Field(
        True, description="Value what lies beyond a time limit. False treats it as an ending."
    )


@dataclass(frozen=True)
class Progress:
    """How far the run had come before the current rollout."""

    steps: int = 0
    episodes: int = 0
    schedule_steps: int = 1
    """The length of decay schedules."""

    @property
    def share(self) -> float:
        """The share of the schedule that has passed, at most 1."""
        return min(1.0, self.steps / self.schedule_steps)


def linear(start: float, end: float, share: float) -> float:
    """Go from `start` to `end` as `share` goes from 0 to 1, and stay there."""
    return end if share >= 1 else start + (end - start) * share


def is_built_in(code: Any) -> bool:
    """Whether a class or function is ours, and not a user's."""
    return code.__module__.partition(".")[0] == "marl"


def summed(losses: Mapping[str, Tensor]) -> Tensor:
    """Add up what `losses` returned."""
    for name, loss in losses.items():
        if not isinstance(loss, Tensor) or loss.ndim:
            got = f"has shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else "is no tensor"
            raise UserError(f"The loss {name!r} {got}. Reduce it to one number with batch.mean.")
    return reduce(operator.add, losses.values())


def loss_figures(losses: Mapping[str, Tensor]) -> Figures:
    """Each term under its column's name, where there are several."""
    return {f"loss_{name}": loss for name, loss in losses.items() if len(losses) > 1}


def mean_metrics(updates: Iterable[Mapping[str, Tensor | float]]) -> dict[str, float]:
    """Average each metric over the updates that report it, waiting for the device only now."""
    series: dict[str, list[Tensor]] = {}
    for update in updates:
        for name, value in update.items():
            series.setdefault(name, []).append(torch.as_tensor(value).detach())
    return {name: torch.stack(values).float().mean().item() for name, values in series.items()}


def _members(values: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value by its dotted name, looking inside dicts, lists and tuples."""
    for key, value in values.items():
        if isinstance(value, dict | list | tuple):
            inside = value if isinstance(value, dict) else dict(enumerate(value))
            yield from _members(inside, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


class Algorithm(ABC):
    """Owns its networks and its update schedule. A subclass supplies `explore` and `learn`.

    It keeps no random state. `rng` and torch's global generator depend only on the run's seed and
    the rollout's number, and are renewed before construction, before playing and before learning.
    All other state must be reachable through `state_dict`.

    What a subclass may declare:

    - `presets`: settings, or functions of `spec`, by name. They may hold the run's settings, but
      name no plug-in. An inherited preset is overlaid, and a new one is laid over the task's
      default; `paper` starts from the config's defaults. A default that your config declares
      replaces the inherited presets' value.
    - `paper_by_task`: what changes in `paper` on a suite (`smac`, `smacv2`, `mpe`) or a task.
    - `agent_class`: the method's own agent, or a shipped one's name. The instance is
      `self.online["agents"].agent`.
    - `action_kinds`: any of "discrete", "multi_discrete", "continuous" and "parameterised".
    - `needs_dataset`: it learns from data sets alone.
    - `capturable`: CUDA graphs may replay it. Take steps as `self.run_step(method, batch, *flags)`;
      whatever changes between steps must reach the method as a tensor or a flag.

    `self.online["agents"](batch)` gives [F, N, K], and with `skip_dead=True` zeros for the dead, in
    less time. Evaluation plays `self.policy.greedy(outputs, avail)`: the best available output, or
    its tanh for continuous actions, which lie in [-1, 1]. `self.progress` has `steps`, `episodes`
    and the schedule's `share`.
    """

    config: AlgorithmConfig
    presets: ClassVar[Mapping[str, Any]] = ON_POLICY
    """Settings by name, each a mapping or a `Preset`. A subclass's are laid over its base's."""
    action_kinds: ClassVar[tuple[ActionKind, ...]] = ("discrete",)
    paper_by_task: ClassVar[Mapping[str, Mapping[str, Any]] | None] = None
    """What changes in the preset `paper`, by suite and then by task. None keeps the family's."""
    needs_team_reward: ClassVar[bool] = False
    """Whether to refuse tasks in which each agent learns from its own reward."""
    allows_autoregressive: ClassVar[bool] = False
    """Whether it can train an agent whose outputs depend on earlier agents' actions."""
    agent_class: ClassVar[type[Agent] | str | None] = None
    """The agent that it trains unless the settings name another. None is the built-in one."""
    fine_tuning: ClassVar[Mapping[str, Any]] = {}
    """Replaces the preset's values when training starts from an existing policy."""
    squash: Squash = "tanh"
    replay: Replay | None = None
    """Saved apart from `state_dict`, so that a checkpoint writes only the new episodes."""
    versions: Mapping[str, str] = MappingProxyType({})
    """Versions of any outside code that the algorithm uses, recorded with each run."""
    capturable: ClassVar[bool] = False
    """Whether its updates go through `run_step`, and so can take static batches."""

    def __init__(self, config: AlgorithmConfig, task: Task, device: torch.device) -> None:
        self.config, self.task, self.spec, self.device = config, task, task.spec, device
        self.progress, self.rng = Progress(), np.random.default_rng(0)
        self.on_device = device.type != "cpu"
        self.static = False
        self._captured: Captured | None = None
        self._lr_share = torch.ones((), dtype=torch.float64, device=device)
        self._logged: dict[str, Tensor] = {}
        networks = self.build_networks()
        self.online: Any = nn.ModuleDict(networks).to(device)
        if not isinstance(agents := networks.get("agents"), AgentNetwork):
            raise UserError(
                f"{type(self).__name__}.build_networks must keep the agents. Return "
                "super().build_networks() | {...}, or name self.build_agents() as 'agents'."
            )
        self.policy = Policy(agents, self.squash)

    def build_networks(self) -> dict[str, nn.Module]:
        """What becomes `self.online`, on the run's device. The team acts with "agents"."""
        return {"agents": self.build_agents()}

    def build_agents(self, n_outputs: int | None = None) -> AgentNetwork:
        """A new network of the kind that the settings name, by default with A outputs."""
        config = self.config
        if config.dueling and self.spec.actions.n_continuous:
            raise UserError(
                "dueling compares the values of choices, and this task has continuous actions. "
                "Set dueling=false."
            )
        if config.agent is None and isinstance(self.agent_class, str):
            config = config.model_copy(update={"agent": {"name": self.agent_class}})
        if n_outputs not in (None, self.spec.n_actions) and self.spec.targets:
            # These two take each output for an action, and would score and reorder it as one.
            config = config.model_copy(update={"score_targets": False, "sort_units": False})
        return AgentNetwork(config, self.spec, n_outputs)

    def explore(self, outputs: Tensor, avail: Tensor) -> Tensor:
        """Turn the agents' outputs [B, N, K] into training actions, given the mask [B, N, A]."""
        raise NotImplementedError(f"{type(self).__name__} has no method explore(outputs, avail).")

    @abstractmethod
    def learn(self, episodes: Episodes) -> Mapping[str, Any]:
        """Learn from a rollout and return figures to log. A non-finite one stops the run."""

    def batch(self, episodes: Episodes) -> Batch:
        """Lay a rollout out for a loss, on the run's device."""
        task = replace(self.task, codec=None)  # a rollout holds its frames
        return Batch.from_episodes(
            self.with_endings(episodes), task, self.device, None, self.static
        )

    def rewards(self, batch: Batch) -> Tensor:
        """The rewards [F] to learn from. What a run reports is always the task's own."""
        return batch.reward

    def log(self, name: str, value: Tensor | float) -> None:
        """Add a figure to those of the current update."""
        self._logged[name] = torch.as_tensor(value).detach()

    def parts(self) -> dict[str, Any]:
        """What is checkpointed: the modules and optimisers that attributes are, or hold."""
        parts: dict[str, Any] = {}
        seen: set[int] = set()
        for name, value in _members(vars(self)):
            if isinstance(value, nn.Module):
                tensors = {id(tensor) for tensor in value.state_dict(keep_vars=True).values()}
                if not tensors <= seen:  # as `policy` is, which wraps the agents
                    parts[name] = value
                seen |= tensors
            elif isinstance(value, Optimiser | torch.optim.Optimizer | LRScheduler):
                parts[name] = value
        return parts

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self.parts().items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name, part in self.parts().items():
            saved = state[name]
            if isinstance(part, torch.optim.Optimizer):  # files hold its numbered keys as text
                saved = saved | {"state": {int(k): v for k, v in saved["state"].items()}}
            part.load_state_dict(saved)

    def diagnose(self, episodes: Episodes) -> dict[str, float]:
        """Return figures to log about evaluation episodes, without changing anything."""
        return {}

    def adopt(self, policy: Policy) -> None:
        """Start from the weights of a policy with the same network."""
        squashed_alike = policy.squash == self.squash or not self.spec.actions.n_continuous
        if policy.network.n_outputs != self.policy.network.n_outputs or not squashed_alike:
            raise UserError(
                "The policy in init_from comes from an algorithm whose outputs mean something "
                "else. Continue it with the algorithm that trained it."
            )
        self.load_agents(policy.network.state_dict())

    def scheduled(self, lr: float) -> float | Tensor:
        """A learning rate as `lr_final_share` has lowered it by now."""
        return lr * (self._lr_share if self.static else self._share())

    # What the Runner calls.

    @property
    def revisions(self) -> dict[str, str]:
        """The latest fix that changed what these settings learn. Such runs are never pooled."""
        return {"learner": "2" if self.config.standardise else "1"}

    def explorer(self, progress: Progress, rng: np.random.Generator) -> Actor:
        """Return the actor for one rollout. Playing it must not change the algorithm."""
        self.progress, self.rng = progress, rng
        if not is_built_in(type(self).explore):
            return self._actor(self.exploring_policy, self.explore)
        return self._actor(self.exploring_policy, self.exploration(), capturable=True)

    def greedy_actor(self) -> Actor:
        return self._actor(self.policy, None, capturable=True)

    def train_on(
        self, episodes: Episodes, progress: Progress, rng: np.random.Generator
    ) -> dict[str, float]:
        """`learn`, at this point of the run."""
        self.move_to(progress, rng)
        self.calibrate(episodes)
        figures = self.with_logged(self.learn(episodes))
        return {name: float(value) for name, value in figures.items()}

    def move_to(self, progress: Progress, rng: np.random.Generator) -> None:
        """Set the schedules, and the generator, for the updates that follow."""
        self.progress, self.rng = progress, rng
        self._lr_share.fill_(self._share())

    def calibrate(self, episodes: Episodes) -> None:
        """Fit any `Standardiser` that has not been fitted."""
        for part in self.parts().values() if self.config.standardise else ():
            for module in part.modules() if isinstance(part, nn.Module) else ():
                if isinstance(module, Standardiser):
                    module.fit_once(episodes)

    def replay_bytes(self, steps: int) -> int:
        """The most memory that replay can need in a run of `steps` steps."""
        return 0

    def stay_on_device(self, static: bool, captured: bool) -> None:
        """Act on tensors, learn from `static` batches, and replay both from `captured` graphs."""
        self.on_device, self.static = True, static
        self._captured = Captured(self.state_dict) if static and captured else None

    # What the built-in families share.

    @property
    def exploring_policy(self) -> Policy:
        return self.policy

    def load_agents(self, weights: Mapping[str, Tensor]) -> None:
        """Give `weights` to the agents, and to every copy of them, such as a target."""
        now = list(self.policy.network.parameters())

        def is_copy(module: nn.Module) -> bool:
            own = list(module.parameters())
            return len(own) == len(now) and all(map(torch.equal, own, now))

        parts = (part for part in self.parts().values() if isinstance(part, nn.Module))
        networks = (m for part in parts for m in part.modules() if isinstance(m, AgentNetwork))
        for network in list(filter(is_copy, networks)):
            network.load_state_dict(weights)

    def exploration(self) -> Choose:
        """`explore` for one rollout, in a form that may keep noise or be tuned for the host."""
        return self.explore

    def _actor(self, policy: Policy, choose: Choose | None, capturable: bool = False) -> Actor:
        if not self.on_device:
            return PolicyActor(policy, choose)
        return DeviceActor(policy, choose, capturable and self._captured is not None)

    def run_step(self, step: Callable[..., Figures], batch: Batch, *flags: int) -> Figures:
        """Call `step(batch, *flags)`, or replay its graph. `flags` are the host's decisions."""

        def work(batch: Batch) -> Figures:
            return self.with_logged(step(batch, *flags))

        if self._captured is None:
            return work(batch)
        return self._captured(work, batch, (step.__name__, *flags))

    def with_logged(self, figures: Mapping[str, Any] | None) -> Figures:
        """Add what `log` was given since the last call."""
        logged, self._logged = self._logged, {}
        found = {**(figures or {}), **logged}
        return {k: v.detach() if isinstance(v, Tensor) else v for k, v in found.items()}

    def agent_rewards(self, batch: Batch) -> Tensor:
        """Each agent's own reward [F, N], with whatever `rewards` adds to the team's."""
        assert batch.agent_rewards is not None
        return batch.agent_rewards + (self.rewards(batch) - batch.reward)[:, None]

    def trained(self, *names: str) -> dict[str, Tensor]:
        """The parameters of these entries of `online`, for an `Optimiser`."""
        named = self.online.named_parameters()
        return {key: p for key, p in named if key.partition(".")[0] in names and p.requires_grad}

    def optimiser_of_others(self, *taken: str) -> Optimiser | None:
        """One for the networks that a subclass has added to `online`, if any learn."""
        others = self.trained(*self.online.keys() - taken)
        return Optimiser(others, clip=self.config.grad_clip) if others else None

    def with_endings(self, episodes: Episodes) -> Episodes:
        """Apply `bootstrap_timeouts`."""
        if self.config.bootstrap_timeouts:
            return episodes
        ended = episodes.terminated | episodes.truncated
        return replace(episodes, terminated=ended, truncated=np.zeros_like(ended))

    def _share(self) -> float:
        return linear(1.0, self.config.lr_final_share, self.progress.share)
