"""The network that a team acts with, whatever the algorithm: an `Agent`, and how it is driven."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor, nn

from marl.common.errors import UserError
from marl.common.spec import EnvSpec
from marl.data.batch import Batch, encode_actions
from marl.networks.agents import build_agent, find_agent
from marl.networks.agents.base import Agent, AgentInputs
from marl.networks.agents.standard import StandardAgent
from marl.networks.config import NetworkConfig
from marl.networks.packing import PackedInputs
from marl.networks.scaling import Standardiser
from marl.networks.sequences import Sequences

_UNROLLS = "unrolls"


@contextmanager
def sharing_unrolls(batch: Batch) -> Iterator[None]:
    """While no weight changes, unroll each network over `batch` only once."""
    batch.cache[_UNROLLS] = {}
    try:
        yield
    finally:
        del batch.cache[_UNROLLS]


def _tower(standard: StandardAgent, agent: int) -> int:
    return next(i for i, group in enumerate(standard.groups) if agent in group)


class AgentNetwork(nn.Module):
    """Maps the team's history to K outputs for each agent: utilities, logits or action means.

    `agent` is the class to build, where it is not to be found by the name in `config`.
    """

    anchor: Tensor

    def __init__(
        self,
        config: NetworkConfig,
        spec: EnvSpec,
        n_outputs: int | None = None,
        agent: type[Agent] | None = None,
    ) -> None:
        super().__init__()
        self.config, self.spec = config.network_settings(), spec
        self.n_outputs = n_outputs or spec.n_actions
        self.agent: Agent
        if config.agent is None:
            self.agent = StandardAgent(self.config, spec, self.n_outputs)
        else:
            agent = agent or find_agent(config.agent["name"])
            self.agent = build_agent(agent, config.agent, spec, self.n_outputs)
        self.memory_dim = self.agent.memory_dim
        scaled = config.standardise and not spec.image
        self.scaling = Standardiser("obs", spec.obs_dim, spec.entities) if scaled else None
        self.register_buffer("anchor", torch.zeros(0), persistent=False)
        if config.agent is not None and self.n_outputs != spec.n_actions:
            self._check_width()  # the agent's own check asks only for A

    @property
    def standard(self) -> StandardAgent | None:
        """The built-in agent, whose weights the tuned paths read directly. Never a subclass."""
        return self.agent if type(self.agent) is StandardAgent else None

    @cached_property
    def feature_dim(self) -> int:
        """H."""
        obs, previous, memory = self.blank(1)
        with torch.no_grad(), torch.random.fork_rng(devices=[]), self.playing():
            return self.agent.encode(self._one_step(obs, previous, None), memory)[0].shape[-1]

    def blank(self, teams: int) -> tuple[Tensor, ...]:
        """Zeros for each argument of `step`."""
        widths = (self.spec.obs_dim, self.spec.n_actions, self.memory_dim)
        return tuple(self.anchor.new_zeros(teams, self.spec.n_agents, width) for width in widths)

    @contextmanager
    def playing(self) -> Iterator[None]:
        """Turn off dropout and its like, which only another agent can have."""
        # The flags themselves, since `eval` and `train` would take a tenth of a step's time.
        flags = [] if self.standard else [vars(m) for m in self.agent.modules() if m.training]
        for each in flags:
            each["training"] = False
        try:
            yield
        finally:
            for each in flags:
                each["training"] = True

    def step(
        self, obs: Tensor, previous: Tensor, memory: Tensor, alive: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Take one step for B teams: outputs [B, N, K] and the new memory.

        obs is [B, N, O], previous the encoded last actions [B, N, A], alive [B, N], and memory
        [B, N, memory_dim], which is empty in a feed-forward network.
        """
        inputs = self._one_step(obs, previous, alive)
        features, after = self.agent.encode(inputs, memory)
        return self.agent.decode(features, inputs)[:, 0], after if self.memory_dim else memory

    def decide(
        self,
        choose: Callable[[Tensor], Tensor],
        obs: Tensor,
        previous: Tensor,
        memory: Tensor,
        alive: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """`step`, but return the actions [B, N, ...] that `choose` makes of the outputs.

        An autoregressive agent decodes N times, and each time one more action is settled.
        """
        if not self.agent.autoregressive:
            outputs, memory = self.step(obs, previous, memory, alive)
            return choose(outputs), memory
        inputs = self._one_step(obs, previous, alive)
        features, after = self.agent.encode(inputs, memory)
        settled: list[Tensor] = []
        for turn in range(self.spec.n_agents):
            action = torch.zeros_like(previous)
            if settled:
                known = encode_actions(torch.stack(settled, dim=1), self.spec.actions)
                action = torch.cat([known, action[:, turn:]], dim=1)
            outputs = self.agent.decode(features, replace(inputs, action=action[:, None], cache={}))
            settled.append(choose(outputs[:, 0])[:, turn])
        return torch.stack(settled, dim=1), after if self.memory_dim else memory

    def forward(self, batch: Batch, skip_dead: bool = False) -> Tensor:
        """Return outputs [F, N, K], unrolling each sequence from an empty memory.

        With `skip_dead`, the outputs of dead agents are zero, and may cost nothing.
        """
        return self._unrolled(batch, skip_dead)[0]

    def with_features(self, batch: Batch, skip_dead: bool = False) -> tuple[Tensor, Tensor]:
        """Return the outputs, and the features [F, N, H] that they were decoded from."""
        outputs, features = self._unrolled(batch, skip_dead)
        return outputs, features()

    def outputs_of(self, batch: Batch, agent: int) -> Tensor:
        """`forward` with `skip_dead`, sure to be right only for `agent`, which may cost less."""
        if (standard := self.standard) is None or batch.padded_to:
            return self(batch, skip_dead=True)
        return self._packed(standard, batch, True).unroll(standard, _tower(standard, agent))[0]

    def parameters_of(self, agent: int) -> Iterator[nn.Parameter]:
        """Those that this agent's outputs may depend on."""
        own = self.standard
        return (own.towers[_tower(own, agent)] if own else self).parameters()

    def action_places(self, batch: Batch, skip_dead: bool = False) -> Tensor | None:
        """With `sort_units`, the number [F, N, A] by which its agent knows each action."""
        if (standard := self.standard) is None or not standard.sorted_by:
            return None
        if not batch.padded_to:
            return self._packed(standard, batch, skip_dead).places
        places = standard.action_places(self._sequences(batch).parts[0])
        return None if places is None else batch.pack(places)

    def _check_width(self) -> None:
        with torch.no_grad(), torch.random.fork_rng(devices=[]), self.playing():
            obs, previous, memory = self.blank(1)
            inputs = replace(self._one_step(obs, previous, None), action=previous[:, None])
            width = self.agent.decode(self.agent.encode(inputs, memory)[0], inputs).shape[-1]
        if width != self.n_outputs:
            raise UserError(
                f"{type(self.agent).__name__} gives {width} outputs, and this algorithm asks for "
                f"{self.n_outputs}. Size its last layer by n_outputs."
            )

    def _unrolled(self, batch: Batch, skip_dead: bool) -> tuple[Tensor, Callable[[], Tensor]]:
        if (known := batch.cache.get(_UNROLLS)) is None:
            return self._unroll(batch, skip_dead)
        if (self, skip_dead) not in known:
            with torch.enable_grad():  # a later caller may want it
                known[self, skip_dead] = self._unroll(batch, skip_dead)
        outputs, features = known[self, skip_dead]
        if torch.is_grad_enabled():
            return outputs, features
        return outputs.detach(), lambda: features().detach()

    def _unroll(self, batch: Batch, skip_dead: bool) -> tuple[Tensor, Callable[[], Tensor]]:
        if (standard := self.standard) is not None and not batch.padded_to:
            return self._packed(standard, batch, skip_dead).unroll(standard)
        sequences, features, outputs = self._sequences(batch), [], []
        for inputs in sequences.parts:
            start = batch.obs.new_zeros(len(inputs.alive), self.spec.n_agents, self.memory_dim)
            features.append(self.agent.encode(inputs, start)[0])
            if self.agent.autoregressive:  # a frame's action is the next one's previous action
                inputs = replace(inputs, action=inputs.previous_action.roll(-1, dims=1))
            outputs.append(self.agent.decode(features[-1], inputs))
        alive = batch.alive[..., None]

        def packed(parts: list[Tensor]) -> Tensor:
            return sequences.pack(parts) * alive if skip_dead else sequences.pack(parts)

        return packed(outputs), lambda: packed(features)

    def _packed(self, standard: StandardAgent, batch: Batch, skip_dead: bool) -> PackedInputs:
        key = (standard.key, self.config.standardise, skip_dead)
        if key not in batch.cache:
            batch.cache[key] = PackedInputs(standard, batch, self.scaling, skip_dead)
        return batch.cache[key]

    def _sequences(self, batch: Batch) -> Sequences:
        key = (Sequences, self.config.standardise)
        if key not in batch.cache:
            batch.cache[key] = Sequences(batch, self.spec.entities, self.scaling)
        return batch.cache[key]

    def _one_step(self, obs: Tensor, previous: Tensor, alive: Tensor | None) -> AgentInputs:
        alive = torch.ones_like(obs[..., 0], dtype=torch.bool) if alive is None else alive
        frame = (obs[:, None], previous[:, None], alive[:, None])
        return AgentInputs(*frame, self.spec.entities, self.scaling)
