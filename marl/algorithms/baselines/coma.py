"""COMA, counterfactual multi-agent policy gradients (Foerster et al., 2018).

By default, `split_critic` values actions with a network like the agent's, so that the critic shares
what it learns among enemies as the actor does. `critic_by_time` is never a CUDA graph.
"""

from typing import Any, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

import marl
from marl import rl
from marl.algorithms.baselines.policy_gradient import PolicyGradient, PolicyGradientConfig

ADVANTAGE_GAIN = 0.1
"""Keeps a new split critic's preferences below those that rewards will give it."""


class COMAConfig(PolicyGradientConfig):
    td_lambda: float = Field(0.8, ge=0, le=1, description="0 gives one-step targets.")
    epsilon_start: float = Field(0.0, ge=0, le=1, description="First chance of a random action.")
    epsilon_end: float = Field(0.0, ge=0, le=1, description="Last chance of a random action.")
    epsilon_anneal: int = Field(100_000, gt=0, description="Steps over which epsilon falls.")
    split_critic: bool = Field(
        False,
        description="Split the critic into the baseline and advantages, to which a network like "
        "the agent's adds.",
    )
    critic_by_time: bool = Field(
        False, description="Step the critic once for each time step, from last to first."
    )

    @model_validator(mode="after")
    def check_critic(self) -> Self:
        if self.split_critic and self.critic_by_time:
            raise ValueError("a split critic reads whole episodes, so set split_critic=false")
        return self


def paper(spec: marl.EnvSpec) -> dict[str, Any]:
    """oxwhirl/pymarl, coma.yaml. Other values are the config's defaults."""
    return {
        "steps": 2_050_000,
        "n_envs": 8,
        "eval_every": 10_000,
        "bootstrap_timeouts": False,
        "optimiser": "rmsprop",
        "optimiser_eps": 1e-5,
        "entropy_weight": 0.0,
        "normalise": "nothing",
        "epsilon_start": 0.5,
        "epsilon_end": 0.01,
        "critic_by_time": True,
        "target_period": 200,
    }


def floored(logits: Tensor, epsilon: Tensor | float) -> Tensor:
    """log((1 - epsilon) softmax + epsilon / A), before any mask, as in PyMARL."""
    chance = torch.zeros_like(logits[..., :1]) + epsilon
    uniform = (chance / logits.shape[-1]).log()
    return torch.logaddexp(logits.log_softmax(dim=-1) + (1 - chance).log(), uniform)


def counterfactual_advantages(q: Tensor, probs: Tensor) -> Tensor:
    """A_i(a) = Q(s, (a, u_-i)) - sum_b pi_i(b) Q(s, (b, u_-i)), eq. 4. All are [..., A]."""
    return q - (probs * q).sum(dim=-1, keepdim=True)


class COMA(PolicyGradient):
    """Policy gradients against a counterfactual baseline, from a central critic.

    For each agent, the critic values all of its actions beside those that its teammates took. It
    regresses on lambda-returns at the actions taken. `batch.extra` holds "epsilon" [F], and from
    the rollout's policy, "probs" [F, N, A] and the critic's "inputs" [F, N, I].
    """

    config: COMAConfig
    presets = {key: {"split_critic": True} for key in PolicyGradient.presets} | {"paper": paper}

    def build_networks(self) -> dict[str, nn.Module]:
        spec, split_critic = self.spec, self.config.split_critic
        joint = spec.n_agents * spec.n_actions
        central = self.shared_critic(spec.n_actions + split_critic, state=True, extra=2 * joint)
        critic = {"central": central} | ({"own": self.build_agents()} if split_critic else {})
        return super().build_networks() | {"critic": nn.ModuleDict(critic)}

    @property
    def epsilon(self) -> float:
        config, steps = self.config, self.progress.steps
        return rl.linear(config.epsilon_start, config.epsilon_end, steps / config.epsilon_anneal)

    def explore(self, outputs: Tensor, avail: Tensor) -> Tensor:
        return rl.sample(floored(outputs, self.epsilon) if self.epsilon else outputs, avail)

    def log_probs(self, batch: marl.Batch) -> Tensor:
        logits = self.online["agents"](batch, skip_dead=True)
        return rl.log_softmax(floored(logits, batch.extra["epsilon"][:, None, None]), batch.avail)

    def critic_inputs(self, batch: marl.Batch) -> Tensor:
        """The state, the last joint action, and each agent's observation, id and u_-i."""
        agents = self.spec.n_agents
        joint = rl.encode_actions(batch.actions, self.spec.actions)
        others = joint[:, None] * (1 - torch.eye(agents, device=self.device))[..., None]
        previous = batch.previous_actions[:, None].expand_as(others)
        return self.critic["central"].inputs(batch, torch.cat([others, previous], 2).flatten(2))

    def action_values(self, critic: Any, batch: marl.Batch) -> Tensor:
        """Q(s, (a, u_-i)) for every agent and action, [F, N, A]."""
        outputs = critic["central"](batch.extra["inputs"])
        if not self.config.split_critic:
            return outputs
        scores = ADVANTAGE_GAIN * (outputs[..., 1:] + critic["own"](batch, skip_dead=True))
        return outputs[..., :1] + counterfactual_advantages(scores, batch.extra["probs"])

    def assess(self, batch: marl.Batch) -> None:
        batch.extra["epsilon"] = torch.full_like(batch.reward, self.epsilon)
        log_probs = self.log_probs(batch)
        # No action was taken at a last frame. A time-out bootstraps from one that might have been.
        drawn = rl.sample(log_probs, batch.avail)
        batch.actions = batch.actions.where(batch.is_step[:, None], drawn)
        batch.extra |= {"probs": log_probs.exp(), "inputs": self.critic_inputs(batch)}
        super().assess(batch)

    def returns(self, batch: marl.Batch, reward: Tensor) -> Tensor:
        values = self.as_returns(rl.chosen(self.action_values(self.target, batch), batch.actions))
        return rl.td_targets(batch, reward, values, self.config.gamma, self.config.td_lambda)

    def values(self, batch: marl.Batch) -> Tensor:
        return rl.chosen(self.action_values(self.critic, batch), batch.actions)

    def advantages(self, batch: marl.Batch) -> Tensor:
        q = self.action_values(self.critic, batch)
        return rl.chosen(counterfactual_advantages(q, batch.extra["probs"]), batch.actions)

    def train_critic(self, batch: marl.Batch) -> dict[str, Tensor]:
        if not self.config.critic_by_time:
            return super().train_critic(batch)
        is_step = batch.unpack(batch.is_step)
        columns = [batch.extra["inputs"], batch.actions, batch.extra["returns"]]
        columns = [batch.unpack(column) for column in columns]
        losses = []
        for time in self.config.critic_steps * list(range(batch.lengths.max()))[::-1]:
            inputs, actions, returns = (column[is_step[:, time], time] for column in columns)
            loss = (rl.chosen(self.critic["central"](inputs), actions) - returns).square().mean()
            self.critic_step(loss)
            losses.append(loss.detach())
        self.counts["critic_steps"] += len(losses)
        return {"value_loss": torch.stack(losses).mean()}
