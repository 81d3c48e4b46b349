"""What HAPPO and HATRPO share (Kuba et al., 2022): agents that improve one after another.

On a GPU, each agent's turn unrolls the whole team.
"""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor

import marl

Figures = Mapping[str, Tensor]


def harl_defaults(spec: marl.EnvSpec) -> dict[str, Any]:
    """PKU-MARL/HARL's, from harl/configs/algos_cfgs. It collects 3,200 or 4,000 steps at a time."""
    episodes = 3200 / (spec.horizon / 2) if spec.targets else 4000 / spec.horizon
    return {
        **layers(128, 2),
        **memory(False),
        "n_envs": max(4, round(episodes)),
        "epochs": 5,
        "initial_std": 0.366,  # sigmoid(1) / 2
        "bootstrap_timeouts": True,
    }


def layers(width: int, count: int) -> dict[str, Any]:
    return {"hidden": width, "layers": count, "critic_hidden": width, "critic_layers": count}


def memory(recurrent: bool) -> dict[str, Any]:
    return {"recurrent": recurrent, "critic_recurrent": recurrent}


# What HARL's tuned_configs have in common within a suite.
SMAC = layers(64, 3) | memory(True) | {"steps": 20_000_000}
SMAC |= {"previous_action": True, "teammate_actions": True, "agent_id": True}
SMAC_V2 = layers(64, 1) | memory(True)
MUJOCO = layers(128, 3)
OWN_STATE = {"critic_input": "state_and_obs"}


class InTurnsConfig(marl.PPOConfig):
    sharing: Literal["all", "role", "none"] = Field(
        "none", description="Which agents share weights. A turn moves all who share with its agent."
    )
    random_order: bool = Field(True, description="Draw the order of turns anew for each rollout.")

    def critic_network(self) -> Any:
        return super().critic_network().model_copy(update={"sharing": "all"})


class ActorsApart(marl.PPO):
    """The actors take their steps first, and then the critic alone takes PPO's."""

    def __init__(self, config: marl.PPOConfig, task: marl.Task, device: torch.device) -> None:
        super().__init__(config, task, device)
        del self.actor_optimiser

    @abstractmethod
    def improve_actors(self, minibatches: list[marl.Batch]) -> Iterator[Figures]:
        """Take the actors' steps on a rollout, and yield the figures of each."""

    def improve(self, minibatches: list[marl.Batch], critic_only: bool) -> Iterator[Figures]:
        if not critic_only:
            yield from self.improve_actors(minibatches)
        yield from super().improve(minibatches, critic_only=True)


class InTurns(ActorsApart):
    """Each agent sees the advantage M A, where M multiplies pi / pi_old of those that went before.

    It so answers their new policies, though the rollout was played with their old ones.
    """

    config: InTurnsConfig
    fine_tuning = {**marl.PPO.fine_tuning, "sharing": "none"}
    own_noise = True
    allows_autoregressive = False
    needs_team_reward = True

    def __init__(self, config: InTurnsConfig, task: marl.Task, device: torch.device) -> None:
        if config.agent and config.sharing != "all" and task.spec.n_agents > 1:
            raise marl.UserError(
                f"{type(self).__name__} gives each agent its own weights, but "
                f"{config.agent['name']} has one set for the team. Use mappo, ippo or trpo, or "
                "take turns on shared weights with --set sharing=all."
            )
        super().__init__(config, task, device)

    @abstractmethod
    def take_turn(self, minibatches: list[marl.Batch], agent: int) -> Iterator[Figures]:
        """Improve one agent, which is alive in each of `minibatches`."""

    def improve_actors(self, minibatches: list[marl.Batch]) -> Iterator[Figures]:
        team = range(self.spec.n_agents)
        acts = [(batch.alive & batch.is_step[:, None]).any(dim=0).tolist() for batch in minibatches]
        for agent in map(int, self.rng.permutation(team) if self.config.random_order else team):
            if own := [batch for batch, who in zip(minibatches, acts, strict=True) if who[agent]]:
                yield from self.take_turn(own, agent)
            for batch in own:
                batch.extra["advantage"] = batch.extra["advantage"] * self.ratio(batch, agent)

    @torch.no_grad()
    def ratio(self, batch: marl.Batch, agent: int) -> Tensor:
        """[F, 1]: pi / pi_old of the agent's action, unclipped, and 1 where it took none."""
        with self.online["agents"].playing():
            now = self.decisions(batch, agent)
        return now.spread(now.log_ratio)[:, agent, None].exp()
