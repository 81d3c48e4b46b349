"""FACMAC, factored multi-agent centralised policy gradients (Peng et al., 2021).

The defaults depart from the paper. With choices, `output_penalty` keeps the policy from hardening
early, and `utilities=agent` lets the critic share what it learns among enemies as the actor does.
With continuous actions, whose slopes are faint, it uses SOAP.
"""

from typing import Any, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

import marl
from marl import rl


class MixerConfig(marl.Config):
    name: Literal["qmix", "vdn"] = Field("qmix", description="The mixer. One agent needs none.")
    embed: int = Field(32, gt=0, le=1024, description="Width of the mixing layer.")
    hypernet_layers: Literal[1, 2] = Field(2, description="Depth of the hypernetworks.")


class FACMACConfig(marl.OffPolicyConfig):
    mixer: MixerConfig = MixerConfig()
    utilities: Literal["agent", "perceptron"] = Field(
        "perceptron",
        description="What gives Q_i: a network like the agent's, with an output for each discrete "
        "action, or a perceptron on the observation and the action.",
    )
    critic_hidden: int = Field(64, gt=0, le=4096, description="Width of the critic.")
    critic_layer_norm: bool = Field(False, description="Normalise the critic's layers.")
    critic_agent_id: bool = Field(True, description="Show the perceptron each agent's number.")
    critic_lr: float | None = Field(None, gt=0, description="The critic's rate; null for lr.")
    critic_head_start: int = Field(0, ge=0, description="Updates before the actors first move.")
    optimiser: Literal["adam", "rmsprop", "soap"] = Field("adam", description="The optimiser.")
    optimiser_eps: float = Field(1e-8, gt=0, description="Added to the optimiser's denominator.")
    td_lambda: float = Field(0.0, ge=0, le=1, description="0 gives one-step targets.")
    target_period: int = Field(1, gt=0, description="Updates between target updates.")
    target_tau: float = Field(0.05, gt=0, le=1, description="How far targets move; 1 copies.")
    output_penalty: float = Field(
        1e-3, ge=0, description="Weight of the actors' mean squared output, against saturation."
    )
    action_penalty: float = Field(0.0, ge=0, description="Weight of the mean squared action.")
    noise: float = Field(0.1, ge=0, le=100, description="Spread of noise on continuous actions.")
    random_steps: int = Field(0, ge=0, description="First steps that are played at random.")
    epsilon_start: float = Field(0.0, ge=0, le=1, description="First chance of a random action.")
    epsilon_end: float = Field(0.0, ge=0, le=1, description="Last chance of a random action.")
    epsilon_anneal: int = Field(50_000, gt=0, description="Steps over which epsilon falls.")

    @model_validator(mode="after")
    def check_critic(self) -> Self:
        for key in ("critic_hidden", "critic_agent_id") if self.utilities == "agent" else ():
            if getattr(self, key) != type(self).model_fields[key].default:
                raise ValueError(f"{key} would do nothing without utilities=perceptron")
        return self


def general(spec: marl.EnvSpec) -> dict[str, Any]:
    """For outside environments, whose observations and rewards may have any scale."""
    steps = min(200_000, 10_000 * spec.horizon)
    settings = {
        "steps": steps,
        "n_envs": min(16, max(2, 800 // spec.horizon)),
        "eval_every": steps // 20,
        "recurrent": False,
        "previous_action": False,
        "layers": 2,
        "layer_norm": False,
        "lr_final_share": 0.1,
        "critic_layer_norm": True,
        "gamma": round(min(0.99, max(0.9, 1 - 2.5 / spec.horizon)), 3),
        "lr": 1e-3,
        "critic_lr": 2e-3,
        "window": 4,
        "batch_size": 64,
        "buffer_episodes": 40_000,
        "buffer_steps": 20_000 if spec.image else 200_000,
        "warmup_episodes": 0,
        "warmup_steps": 1000,
        "updates_per_episode": 0,
        "updates_per_step": 0.04,
        "normalise_rewards": True,
        "reward_scale": 5.0,
        "epsilon_start": 1.0,
        "epsilon_anneal": 10_000,
    }
    if spec.actions.n_continuous:
        # Small actions change the value little, and SOAP finds that slope in far fewer updates.
        rates = {"optimiser": "soap", "lr": 2e-3, "critic_lr": 4e-3, "reward_scale": 30.0}
        return settings | rates | {"noise": 0.15, "epsilon_anneal": 3000}
    return settings | {"utilities": "agent", "td_lambda": 0.5, "epsilon_end": 0.1}


def fast(spec: marl.EnvSpec) -> dict[str, Any]:
    """For cheap environments. In battles, long traces on a small buffer, as for QMIX."""
    if spec.targets is None:
        return general(spec) | {"n_envs": 16}
    return {
        "steps": 300_000,
        "n_envs": 32,
        "eval_every": 10_000,
        "hidden": 32,
        "layer_norm": True,
        "utilities": "agent",
        "gamma": 0.97,
        "reward_scale": 0.5,
        "lr": 1e-2,
        "critic_lr": 3e-3,
        "lr_final_share": 0.05,
        "output_penalty": 5e-3,
        "batch_size": 16,
        "buffer_episodes": 256,
        "warmup_episodes": 16,
        "updates_per_episode": 1 / 8,
        "td_lambda": 0.8,
        "target_tau": 0.3,
        "epsilon_start": 1.0,
        "epsilon_end": 0.05,
        "epsilon_anneal": 30_000,
    }


def sample_efficient(spec: marl.EnvSpec) -> dict[str, Any]:
    """For slow environments such as StarCraft II, where an update costs less than an episode."""
    settings = fast(spec) | {"steps": 2_000_000, "n_envs": 4, "hidden": 64, "critic_lr": 1e-3}
    if spec.targets is None:
        return settings | {"updates_per_step": 0.25}
    return settings | {"lr": 2e-3, "updates_per_episode": 1, "target_tau": 0.05}


def gpu(spec: marl.EnvSpec) -> dict[str, Any]:
    """For a card, where a rollout or an update takes about as long at any size: few of both."""
    settings = fast(spec)
    larger = {key: 4 * settings[key] for key in ("steps", "eval_every", "batch_size")}
    return settings | larger | {"n_envs": 128}


def paper(spec: marl.EnvSpec) -> dict[str, Any]:
    """oxwhirl/facmac: facmac_smac.yaml for choices, and else facmac_mamujoco.yaml."""
    settings = {"steps": 2_000_000, "n_envs": 1, "critic_agent_id": False, "output_penalty": 0.0}
    if not spec.actions.n_continuous:
        return settings | {
            "eval_every": 10_000,
            "bootstrap_timeouts": False,
            "lr": 2.5e-3,
            "critic_lr": 5e-4,
            "optimiser_eps": 1e-7,
            "td_lambda": 0.8,
            "target_period": 200,
            "target_tau": 1.0,
            "epsilon_start": 0.5,
            "epsilon_end": 0.05,
        }
    return settings | {
        "eval_every": 4000,
        "eval_episodes": 10,
        "hidden": 400,
        "layers": 2,
        "recurrent": False,
        "previous_action": False,
        "agent_id": False,
        "critic_hidden": 400,
        "mixer": {"embed": 64},
        "lr": 1e-3,
        "optimiser_eps": 0.01,
        "grad_clip": 0.5,
        "window": 1,
        "batch_size": 100,
        "buffer_episodes": 1_000_000,
        "buffer_steps": 1_000_000,
        "warmup_episodes": 0,
        "warmup_steps": 1000,
        "updates_per_episode": 0,
        "updates_per_step": 1.0,
        "target_tau": 0.001,
        "action_penalty": 1e-3,
        "random_steps": 10_000,
    }


class FactoredCritic(nn.Module):
    """Q_tot = mixer(Q_1(o_1, u_1), ..., Q_N(o_N, u_N); s), in which the dead count for nothing."""

    def __init__(self, utilities: nn.Module, config: FACMACConfig, spec: marl.EnvSpec) -> None:
        super().__init__()
        self.utilities: Any = utilities
        self.by_output = config.utilities == "agent"
        self.mixes_by_state = config.mixer.name == "qmix" and spec.n_agents > 1
        settings = config.mixer.model_dump(exclude={"name"}) if self.mixes_by_state else {}
        self.mixer = rl.build_mixer("qmix" if self.mixes_by_state else "vdn", spec, **settings)
        self.scale: nn.Module = nn.Identity()
        if config.standardise:
            self.scale = rl.Standardiser("state", spec.state_dim)

    def forward(self, batch: marl.Batch, actions: Tensor) -> Tensor:
        """Value actions [F, N, A], with choices as one-hots, giving [F]."""
        if self.by_output:
            q = (self.utilities(batch, skip_dead=True) * actions).sum(dim=-1)
        else:
            q = self.utilities(self.utilities.inputs(batch, actions))[..., 0] * batch.alive
        return self.mixer(q[None], marl.MixerContext(self.scale(batch.state)[None]))[0]


class FACMAC(marl.OffPolicy):
    """Actors that climb a factored critic together.

    The critic regresses on lambda-returns at the target actors' greedy actions. The actors ascend
    Q_tot with every agent's action chosen anew, which is the paper's centralised gradient.
    Choices get their gradient from a straight-through Gumbel-softmax.
    """

    config: FACMACConfig
    presets = {rule.__name__: rule for rule in (fast, general, sample_efficient, gpu, paper)}
    action_kinds = ("discrete", "multi_discrete", "continuous")
    # A trained team would be forgotten under random play, or under a critic that knows nothing.
    fine_tuning = {"epsilon_start": 0.05, "random_steps": 0, "critic_head_start": 200}
    needs_team_reward = True
    capturable = True

    def __init__(self, config: FACMACConfig, task: marl.Task, device: torch.device) -> None:
        if config.utilities == "agent" and task.spec.actions.n_continuous:
            raise marl.UserError("Continuous actions need utilities=perceptron.")
        super().__init__(config, task, device)
        self.target = rl.make_target(self.online).eval()
        self.actor_optimiser, self.critic_optimiser = (
            rl.Optimiser(
                self.online[name], config.optimiser, config.optimiser_eps, config.grad_clip
            )
            for name in ("agents", "critic")
        )

    def build_networks(self) -> dict[str, nn.Module]:
        config, spec = self.config, self.spec
        if config.utilities == "agent":
            utilities = self.build_agents()
        else:
            utilities = rl.SharedCritic(
                spec,
                [config.critic_hidden] * 2,
                agent_id=config.critic_agent_id,
                extra=spec.n_actions,
                layer_norm=config.critic_layer_norm,
                standardise=config.standardise,
            )
        return super().build_networks() | {"critic": FactoredCritic(utilities, config, spec)}

    @property
    def epsilon(self) -> float:
        config, steps = self.config, self.progress.steps
        if steps < config.random_steps:
            return 1.0
        return rl.linear(config.epsilon_start, config.epsilon_end, steps / config.epsilon_anneal)

    def explore(self, outputs: Tensor, avail: Tensor) -> Tensor:
        heeds = torch.rand_like(outputs[..., :1]) >= self.epsilon
        if not self.spec.actions.n_continuous:
            return rl.sample(outputs * heeds, avail, self.spec.actions)
        noisy = outputs.tanh() + self.config.noise * torch.randn_like(outputs)
        return noisy.clamp(-1, 1).where(heeds, 2 * torch.rand_like(outputs) - 1) * avail

    def learn(self, episodes: marl.Episodes) -> dict[str, float]:
        return super().learn(episodes) | {"epsilon": self.epsilon}

    def update(self, batch: marl.Batch) -> dict[str, Tensor]:
        config, updates = self.config, self.tally.updates
        figures = self.run_step(self.descend, batch, updates > config.critic_head_start)
        if updates % config.target_period == 0:
            rl.update_target(self.target, self.online, config.target_tau)
        return figures

    def descend(self, batch: marl.Batch, move_actors: bool) -> dict[str, Tensor]:
        config, loss = self.config, self.critic_loss(batch)
        norm = self.critic_optimiser.step(loss, self.scheduled(config.critic_lr or config.lr))
        figures = {"loss": loss, "grad_norm": norm}
        if move_actors:
            loss = self.actor_loss(batch)
            norm = self.actor_optimiser.step(loss, self.scheduled(config.lr))
            figures |= {"actor_loss": loss, "actor_grad_norm": norm}
        return figures

    def critic_loss(self, batch: marl.Batch) -> Tensor:
        config, kind = self.config, self.spec.actions
        with torch.no_grad():
            best = self.policy.greedy(self.target["agents"](batch, skip_dead=True), batch.avail)
            values = self.target["critic"](batch, rl.encode_actions(best, kind))
        returns = rl.td_targets(batch, self.rewards(batch), values, config.gamma, config.td_lambda)
        errors = self.online["critic"](batch, rl.encode_actions(batch.actions, kind)) - returns
        self.report_errors(errors)
        return batch.mean(errors.square())

    def actor_loss(self, batch: marl.Batch) -> Tensor:
        config, outputs = self.config, self.online["agents"](batch, skip_dead=True)
        if self.spec.actions.n_continuous:
            actions = self.policy.greedy(outputs, batch.avail)
        else:
            actions = rl.gumbel_softmax(outputs, batch.avail, self.spec.actions)
        sizes = config.output_penalty * outputs.square() + config.action_penalty * actions.square()
        penalty = batch.mean(sizes, where=batch.avail & batch.alive[..., None])
        return penalty - batch.mean(self.online["critic"](batch, actions))

    def rescale_values(self, ratio: float) -> bool:
        if not self.online["critic"].mixes_by_state:
            return False
        for networks in (self.online, self.target):
            networks["critic"].mixer.rescale(ratio)
        return True
