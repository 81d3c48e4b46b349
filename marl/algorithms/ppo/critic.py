"""The value function: what it sees, and the scale on which it answers.

`state_and_obs` leaves out an observation that is an image, or that the state already holds. An
outside task with images and no state of its own has thumbnails as its state, so the critic of
`ippo` sees more detail there. The critic shares no weights with the agents.
"""

from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor, nn

from marl.algorithms.return_size import RANK
from marl.common.spec import EnvSpec
from marl.data.batch import Batch
from marl.networks.agent import AgentNetwork
from marl.networks.config import NetworkConfig
from marl.networks.scaling import Standardiser

CriticInput = Literal["obs", "state", "state_and_obs"]
SMALLEST_VARIANCE = 1e-10
OUTLYING = 10.0


class Critic(nn.Module):
    """An agent network with one output, which is shown other inputs than the actors'.

    The state alone gives one value of the team's return, so K = 1. Otherwise each agent has its
    own value, also after its death, and K = N.
    """

    def __init__(self, config: NetworkConfig, spec: EnvSpec, sees: CriticInput) -> None:
        super().__init__()
        self.spec, self.sees = spec, sees
        self.n_values = 1 if sees == "state" and not spec.own_rewards else spec.n_agents
        # Such a state already holds the observation, and an image cannot be joined to a vector.
        self.adds_obs = sees == "state_and_obs" and not (spec.state_is_obs or spec.image)
        width, image = spec.obs_dim, spec.image
        if sees != "obs":
            width, image = spec.state_dim + self.adds_obs * spec.obs_dim, None
            if spec.image and spec.state_is_obs:
                image = (*spec.image[:2], spec.n_agents * spec.image[2])
        roles = () if self.n_values == 1 else spec.roles
        seen = replace(
            spec, n_agents=self.n_values, obs_dim=width, image=image, roles=roles, entities=()
        )
        own = {"agent_id": self.n_values > 1, "standardise": False}
        self.network = AgentNetwork(config.model_copy(update=own), seen, n_outputs=1)
        self.obs_scaling: nn.Module = nn.Identity()
        self.state_scaling: nn.Module = nn.Identity()
        if config.standardise and not image:
            if sees == "obs" or self.adds_obs:
                self.obs_scaling = Standardiser("obs", spec.obs_dim, spec.entities)
            if sees != "obs":
                self.state_scaling = Standardiser("state", spec.state_dim)

    def view(self, batch: Batch) -> Batch:
        """Return the batch with the critic's inputs in place of the observations."""
        inputs = obs = self.obs_scaling(batch.obs)
        if self.sees != "obs":
            state = self.state_scaling(batch.state)
            if image := self.network.spec.image:  # the agents' images become channels of one
                state = state.view(len(state), self.spec.n_agents, image[0] * image[1], -1)
                state = state.transpose(1, 2).flatten(1)
            inputs = state[:, None].expand(-1, self.n_values, -1)
            if self.adds_obs:
                inputs = torch.cat([inputs, obs], dim=-1)
        alive = batch.alive.new_ones(inputs.shape[:2])
        previous = batch.previous_actions[:, : self.n_values]
        return replace(batch, obs=inputs, alive=alive, previous_actions=previous, cache={})

    def forward(self, batch: Batch) -> Tensor:
        """Return normalised values [F, K]."""
        if self not in batch.cache:
            batch.cache[self] = self.view(batch)
        return self.network(batch.cache[self])[..., 0]


class ReturnScale(nn.Module):
    """The running mean and variance of returns, in which every rollout counts the same."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name, start in (("count", 0.0), ("mean", 0.0), ("variance", 1.0)):
            self.register_buffer(name, torch.tensor(start, dtype=torch.float64))

    @property
    def std(self) -> Tensor:
        return self.variance.clamp(min=SMALLEST_VARIANCE).sqrt()

    def without_outliers(self, returns: Tensor, peaks: Tensor) -> Tensor:
        """Clip a rollout's returns, so that no one episode can swamp the scale.

        `peaks` [B] holds the largest size of each episode's. The bound is `OUTLYING` times the
        third largest of them, or times the size of earlier returns if that is more.
        """
        usual = peaks.topk(min(RANK, len(peaks) // 2 + 1)).values[-1]
        bound = OUTLYING * usual.maximum((self.mean.abs() + self.std) * (self.count > 0))
        return returns.clamp(-bound, bound) if bound > 0 else returns

    def follow(self, batches: list[Batch], returns: list[Tensor]) -> None:
        """`update` with a rollout's steps, outliers aside. Each batch has returns [F, K]."""
        pairs = list(zip(batches, returns, strict=True))
        sizes = [batch.unpack(each.abs() * batch.is_step[:, None]) for batch, each in pairs]
        peaks = torch.cat([each.amax(dim=(1, 2)) for each in sizes])
        steps = torch.cat([each[batch.step_rows()] for batch, each in pairs])
        self.update(self.without_outliers(steps, peaks))

    def update(self, returns: Tensor) -> None:
        variance, mean = torch.var_mean(returns.double(), correction=0)
        self.count += 1
        share, shift = 1 / self.count, mean - self.mean
        self.mean += share * shift
        self.variance.lerp_(variance + (1 - share) * shift.square(), share)

    def normalise(self, returns: Tensor) -> Tensor:
        return (returns - self.mean) / self.std

    def denormalise(self, values: Tensor) -> Tensor:
        return values * self.std + self.mean
