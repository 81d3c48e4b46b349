"""What the actor-critic methods share: networks, the critics' loss and the order of an update.

With n = `n_step`, or fewer at an episode's end, and target networks marked -:

    y_i = sum_k<n gamma^k r_t+k + gamma^n (1 - terminated) Q_i-(s_t+n, mu-(o_t+n))
    critic i = (Q_i(s_t, u_t) - y_i)^2
    actor i = -Q_i(s_t, mu_i(o_i), teammates' replayed actions) + output_penalty mean(output^2)

Q_i sees the state, agent i's observation and every agent's action. An agent's own discrete choice
selects one of its critic's outputs rather than being an input. Dead agents' actions are hidden from
the critics and left out of the actors' losses.
"""

from abc import abstractmethod
from typing import ClassVar, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from marl.algorithms.actor_critic.shaping import FINAL_SHARE, shaped
from marl.algorithms.actor_critic.transitions import Frames, Transitions, transitions
from marl.algorithms.base import is_built_in, linear, loss_figures, summed
from marl.algorithms.off_policy import OffPolicyConfig
from marl.algorithms.value_gap import ValueLearner
from marl.common.errors import UserError
from marl.common.spec import ActionKind, Task
from marl.data.batch import Batch, Rows, encode_actions
from marl.data.episodes import Episodes
from marl.networks.agent import AgentNetwork, sharing_unrolls
from marl.networks.critics import Critics
from marl.networks.policy import Policy
from marl.rl.optimiser import Optimiser, gradients_for, make_target, update_target


class ActorCriticConfig(OffPolicyConfig):
    # Not a setting here: it follows from `n_step` and `recurrent`.
    window: ClassVar[None] = None  # type: ignore[misc]
    batch_size: int = Field(256, gt=0, le=2**20, description="Steps per feed-forward update.")
    batch_episodes: int = Field(16, gt=0, le=2**16, description="Episodes per recurrent update.")
    n_step: int = Field(1, gt=0, le=1000, description="Rewards summed before bootstrapping.")
    rewards: Literal["team", "own"] = Field("team", description="What each agent maximises.")
    central_critic: bool = Field(True, description="Show critics the state and all actions.")
    critic_hidden: int = Field(64, gt=0, le=4096, description="Width of the critics.")
    critic_layers: int = Field(2, gt=0, le=16, description="Hidden layers of the critics.")
    critic_layer_norm: bool = Field(False, description="Normalise those layers.")
    critic_lr: float = Field(1e-3, gt=0, description="The critics' rate; lr is the actors'.")
    target_tau: float = Field(0.01, gt=0, le=1, description="How far targets move; 1 copies.")
    policy_delay: int = Field(1, gt=0, description="Critic updates per actor and target update.")
    critic_head_start: int = Field(0, ge=0, description="Updates before the actors first move.")
    policy_tau: float = Field(
        1.0,
        gt=0,
        le=1,
        description="Evaluate and save a running average of the actors' weights, moved this far "
        "after each of their updates, and further at first; 1 means the latest weights.",
    )
    shaping: float = Field(
        0.0,
        ge=0,
        le=100,
        description="For learning only, also reward each rise of the task's potential, by a "
        "weight that falls from this to a quarter over schedule_steps.",
    )

    @model_validator(mode="after")
    def _check_replay(self) -> Self:
        if not (self.updates_per_episode or self.updates_per_step):
            raise ValueError("updates_per_episode or updates_per_step must be positive")
        if self.priority and not self.recurrent:
            raise ValueError("priority ranks whole episodes, which need recurrent=true")
        if self.her and self.rewards == "own":
            raise ValueError("hindsight recomputes only the team's reward, so set rewards=team")
        if self.her and self.shaping:
            raise ValueError("hindsight recomputes rewards without shaping, so set shaping=0")
        return self


class ActorCritic(ValueLearner):
    """Local actors and per-agent critics. Subclasses say how actors act, bootstrap and improve.

    `losses` holds the critics' loss and any further ones. The actors' own comes after that step,
    from `actor_losses`, and what the further ones ask of the actors is added to it.
    """

    config: ActorCriticConfig
    action_kinds: ClassVar[tuple[ActionKind, ...]] = ("discrete", "multi_discrete", "continuous")
    capturable = True
    n_critics: ClassVar[int] = 1
    own_networks: ClassVar[tuple[str, ...]] = ("agents", "critics")

    def __init__(self, config: ActorCriticConfig, task: Task, device: torch.device) -> None:
        if config.rewards == "own" and not task.spec.has_agent_rewards:
            raise UserError("This task rewards only the team as a whole, so set rewards=team.")
        if config.shaping and task.potential is None:
            raise UserError(
                "shaping needs a task that offers a potential, such as sport:soccer. Set shaping=0."
            )
        super().__init__(config, task, device)
        self.actors: AgentNetwork = self.online["agents"]
        self.critics: Critics = self.online["critics"]
        self.target_critics = make_target(self.critics)
        self.latest = self.policy
        if config.policy_tau < 1:
            self.policy = make_target(self.latest)
        self.actor_optimiser = Optimiser(self.trained("agents"), clip=config.grad_clip)
        self.critic_optimiser = Optimiser(self.trained("critics"), clip=config.grad_clip)
        self.other_optimiser = self.optimiser_of_others(*self.own_networks)

    def build_networks(self) -> dict[str, nn.Module]:
        config, networks = self.config, super().build_networks()
        networks["critics"] = Critics(
            self.spec,
            [config.critic_hidden] * config.critic_layers,
            copies=self.n_critics,
            central=config.central_critic,
            layer_norm=config.critic_layer_norm,
            standardise=config.standardise,
        )
        return networks

    @property
    def own_rewards(self) -> bool:
        return self.config.rewards == "own" or self.spec.own_rewards

    @property
    def exploring_policy(self) -> Policy:
        return self.latest

    def store(self, episodes: Episodes) -> None:
        weight = self.config.shaping * linear(1.0, FINAL_SHARE, self.progress.share)
        if weight and self.task.potential:
            episodes = shaped(episodes, self.task.potential, weight)
        super().store(episodes)

    def outputs(self, batch: Batch) -> Tensor:
        """The actors' outputs, [F, N, K]."""
        return self.actors(batch)

    def features(self, batch: Batch) -> Tensor:
        """The features [F, N, H] that they come from."""
        return self.actors.with_features(batch)[1]

    @abstractmethod
    def next_values(self, frames: Frames) -> Tensor:
        """Return what each agent bootstraps from, [R, N]."""

    @abstractmethod
    def actor_losses(self, current: Frames) -> Tensor:
        """Return each agent's loss [N], with its action recomputed and the others replayed."""

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        return {"critic": self.critic_loss(self.transitions(batch))}

    def critic_loss(self, steps: Transitions) -> Tensor:
        """(Q_i - y_i)^2, averaged over steps, agents and critics (Lowe et al., 2017, eq. 6)."""
        with torch.no_grad():
            targets = self.critic_targets(steps)
        current, taken = steps.current, self.replayed(steps.current)
        errors = (self.critics(current.obs, current.state, taken, taken) - targets).transpose(0, 1)
        if (batch := current.batch).weights is None:
            return Rows(mask=current.mask).mean(errors.square())
        errors = batch.steps().place(errors, len(batch.reward))
        self.report_errors(errors)
        return batch.mean(errors.square())

    def critic_targets(self, steps: Transitions) -> Tensor:
        """Return n-step targets, [R, N]."""
        return steps.reward + steps.discount * self.next_values(steps.next)

    @torch.no_grad()
    def transitions(self, batch: Batch) -> Transitions:
        if Transitions not in batch.cache:
            config = self.config
            reward = self.agent_rewards(batch) if self.own_rewards else self.rewards(batch)[:, None]
            found = transitions(batch, reward, config.gamma, config.n_step, config.recurrent)
            batch.cache[Transitions] = found
        return batch.cache[Transitions]

    def replayed(self, current: Frames) -> Tensor:
        """The actions that were taken, as the critics read them: [R, N, A]."""
        return current.counted(
            encode_actions(current.pick(current.batch.actions), self.spec.actions)
        )

    def greedy(self, actors: AgentNetwork, frames: Frames) -> Tensor:
        """The actions that `actors` would take in evaluation, likewise."""
        actions = self.policy.greedy(frames.outputs(actors), frames.avail)
        return frames.counted(encode_actions(actions, self.spec.actions))

    def update(self, batch: Batch) -> dict[str, Tensor]:
        config, updates = self.config, self.tally.updates
        due = updates % config.policy_delay == 0
        move_actors = due and updates > config.critic_head_start
        figures = self.run_step(self._descend, batch, due, move_actors)
        if move_actors and self.policy is not self.latest:
            moves = updates // config.policy_delay - config.critic_head_start // config.policy_delay
            # Polynomial-decay averaging (Shamir and Zhang, 2013) keeps a young run's lag short.
            update_target(self.policy, self.latest, max(config.policy_tau, 10 / (moves + 9)))
        return figures

    def _descend(self, batch: Batch, move_targets: bool, move_actors: bool) -> dict[str, Tensor]:
        config = self.config
        with sharing_unrolls(batch):
            losses = self.losses(batch)
        loss, others = summed(losses), [self.other_optimiser] if self.other_optimiser else []
        of_critics, further, *of_others = gradients_for(
            loss, self.critic_optimiser, self.actor_optimiser, *others
        )
        norm = self.critic_optimiser.apply(of_critics, self.scheduled(config.critic_lr))
        figures = {"loss": loss, "grad_norm": norm, **loss_figures(losses)}
        for optimiser, gradients in zip(others, of_others, strict=True):
            figures["other_grad_norm"] = optimiser.apply(gradients, self.scheduled(config.lr))
        if move_actors:
            loss = self.actor_losses(self.transitions(batch).current).mean()
            (own,) = gradients_for(loss, self.actor_optimiser)
            both = [
                a if b is None else b if a is None else a + b
                for a, b in zip(own, further, strict=True)
            ]
            norm = self.actor_optimiser.apply(both, self.scheduled(config.lr))
            figures |= {"actor_loss": loss, "actor_grad_norm": norm}
            self.after_actors()
        for target, online in self.target_pairs() if move_targets else ():
            update_target(target, online, config.target_tau)
        batch.cache.clear()  # its frames refer back to it, which would keep it in memory
        return figures

    def after_actors(self) -> None:
        """The actors have just moved."""

    def target_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        """Each target network, with the network that it follows."""
        return [(self.target_critics, self.critics)]

    def greedy_values(self, batch: Batch, rows: Tensor) -> Tensor:
        frames = Frames(batch, rows)
        actions = self.greedy(self.actors, frames)
        values = self.critics(frames.obs, frames.state, actions, actions)
        return values.mean(dim=0) / self.reward_factor

    def rescale_values(self, ratio: float) -> bool:
        if not is_built_in(type(self).losses):
            return False
        for critics in (self.critics, self.target_critics):
            critics.scale_outputs(ratio)
        return True

    def adopt(self, policy: Policy) -> None:
        super().adopt(policy)
        self.latest.load_state_dict(self.policy.state_dict())
        for target, online in self.target_pairs():
            update_target(target, online)

    def draw(self) -> Batch:
        config = self.config
        if config.recurrent:
            return self.draw_episodes(config.batch_episodes)
        return self.replay.sample_windows(self.rng, config.batch_size, config.n_step, self.static)
