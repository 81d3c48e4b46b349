"""The Q-learning core: agents, an optional mixer, and one temporal-difference loss.

With utilities Q_i, a mixer f, target networks marked -, and u* the joint action of each agent's
best available action under the online network:

    V(s) = f-(Q-_1(u*_1), ..., Q-_N(u*_N); s)
    G_t = r_t + gamma (1 - terminated_t) ((1 - lambda) V(s_t+1) + lambda G_t+1)
    loss = mean over steps of (f(Q_1(u_1), ..., Q_N(u_N); s_t) - G_t)^2

After a sequence's last step, V stands alone. A `window` may begin before its episode or end after
it, and is cut to fit, so every step has the same weight.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from marl.algorithms.base import is_built_in, linear, loss_figures, summed
from marl.algorithms.off_policy import OffPolicyConfig
from marl.algorithms.q_learning.exploration import host_epsilon_greedy
from marl.algorithms.q_learning.presets import FINE_TUNING, PRESETS
from marl.algorithms.value_gap import ValueLearner
from marl.common.errors import UserError
from marl.common.spec import EnvSpec, Task
from marl.data.batch import Batch
from marl.data.episodes import Episodes
from marl.networks.actors import Choose
from marl.networks.agent import sharing_unrolls
from marl.networks.mixers.base import MixerContext
from marl.networks.policy import Policy
from marl.networks.scaling import Standardiser
from marl.rl.choices import chosen, epsilon_greedy, masked
from marl.rl.optimiser import Kind, Optimiser, make_target, update_target
from marl.rl.returns import td_targets

MixerClass = Callable[[Any, EnvSpec], nn.Module]


class QConfig(OffPolicyConfig):
    """The settings of `QLearner`."""

    optimiser: Kind = Field("adam", description="The optimiser.")
    optimiser_eps: float = Field(1e-8, gt=0, description="Added to the optimiser's denominator.")
    weight_decay: float = Field(0.0, ge=0, le=10, description="Shrinks matrices, as AdamW does.")
    loss_scale: float = Field(1.0, gt=0, description="Multiplies the loss, before clipping.")
    double_q: bool = Field(True, description="Choose next actions with the online network.")
    td_lambda: float = Field(0.0, ge=0, le=1, description="0 gives one-step targets.")
    target_period: int = Field(200, gt=0, description="Updates between moves of the target.")
    target_tau: float = Field(1.0, gt=0, le=1, description="How far it moves; 1 is a hard copy.")
    epsilon_start: float = Field(1.0, ge=0, le=1, description="First chance of a random action.")
    epsilon_end: float = Field(0.05, ge=0, le=1, description="Last chance of a random action.")
    epsilon_anneal: int = Field(50_000, gt=0, description="Length of epsilon's fall.")
    epsilon_unit: Literal["steps", "episodes"] = Field("steps", description="Unit of that length.")
    policy_tau: float = Field(
        1.0,
        gt=0,
        le=1,
        description="Evaluate and save a running average of the agents' weights, moved this far "
        "after each update; 1 means the latest weights.",
    )
    head_gain: float = Field(1.0, gt=0, description="Scales the utility layer's first weights.")
    skip_dead: bool = Field(
        False, description="Give dead agents a utility of zero, and spend no time on them."
    )


class QLearner(ValueLearner):
    """IQL (Tan, 1993) without a mixer, and value decomposition with one.

    The loss is DQN's, (Q_tot - y)^2 (Rashid et al., 2018, eq. 6). The target y is a lambda-return
    over the target's values of the online agents' greedy actions (van Hasselt et al., 2016).

    Its `losses` are `td` and `penalty`. The mixer comes from `--set mixer=` or `mixer_class`:
    `qmix` (the default), `vdn`, `qatten`, `dmaq`, `dmaq_qatten`, `iql` for none, or yours. Change
    the targets with `next_values` or `td_targets`. `self.target` is the frozen `self.online`; for
    more such copies, extend `move_target` and `copies`.
    """

    config: QConfig
    presets = PRESETS
    fine_tuning = FINE_TUNING
    capturable = True
    mixer_class: MixerClass | None = None
    """Set by the recipe, which also gives `config` its `mixer` section."""

    def __init__(self, config: QConfig, task: Task, device: torch.device) -> None:
        if task.spec.own_rewards and self.mixer_class is not None:
            raise UserError(
                "A mixer learns the team's reward, and with env.team_reward=none there is none. "
                "Use iql, ippo, mappo or maddpg, or set env.team_reward to mean or sum."
            )
        super().__init__(config, task, device)
        if config.standardise:
            self.online["state"] = Standardiser("state", self.spec.state_dim).to(device)
        if standard := self.online["agents"].standard:
            standard.scale_outputs(config.head_gain)
        self.target = make_target(self.online).eval()
        self.latest = self.policy
        if config.policy_tau < 1:
            self.policy = make_target(self.latest)
        self.optimiser = Optimiser(
            self.online,
            config.optimiser,
            config.optimiser_eps,
            config.grad_clip,
            config.weight_decay,
        )

    def build_networks(self) -> dict[str, nn.Module]:
        """All that is optimised, copied to the target and checkpointed."""
        networks = super().build_networks()
        if self.mixer_class is not None:
            networks["mixer"] = self.mixer_class(vars(self.config)["mixer"], self.spec)
        return networks

    def outputs(self, batch: Batch) -> Tensor:
        """The online agents' utilities, [F, N, A]."""
        return self.utilities(self.online, batch)

    def features(self, batch: Batch) -> Tensor:
        """The features [F, N, H] that they come from."""
        return self.online["agents"].with_features(batch, self.config.skip_dead)[1]

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """The mean squared TD(lambda) error, and the mixer's own penalty."""
        q = self.outputs(batch)
        with torch.no_grad():
            returns = self.td_targets(self.next_values(q.detach(), batch), batch)
        errors = self.mix(self.online, q, batch.actions, batch) - returns
        self.report_errors(errors)
        return {"td": batch.mean(errors.square()), **self.penalty(q, batch)}

    def next_values(self, q: Tensor, batch: Batch) -> Tensor:
        """Each frame's value to bootstrap from, [F] or in IQL [F, N], given the online q."""
        target_q = self.utilities(self.target, batch)
        best = self.greedy(q if self.config.double_q else target_q, batch)
        return self.mix(self.target, target_q, best, batch)

    def utilities(self, networks: Any, batch: Batch) -> Tensor:
        """[F, N, A], from `online` or a copy of it."""
        return networks["agents"](batch, self.config.skip_dead)

    def update(self, batch: Batch) -> dict[str, Tensor]:
        figures = self.run_step(self._descend, batch)
        if self.tally.updates % self.config.target_period == 0:
            self.move_target()
        return figures

    def move_target(self) -> None:
        """Called after every `target_period` updates."""
        update_target(self.target, self.online, self.config.target_tau)

    def copies(self) -> list[Any]:
        """Every frozen copy of `online`. They are rescaled with it, and start as it does."""
        return [self.target]

    def _descend(self, batch: Batch) -> dict[str, Tensor]:
        with sharing_unrolls(batch):
            losses = self.losses(batch)
        loss = self.config.loss_scale * summed(losses)
        norm = self.optimiser.step(loss, self.scheduled(self.config.lr))
        if self.policy is not self.latest:
            update_target(self.policy, self.latest, self.config.policy_tau)
        return {"loss": loss, "grad_norm": norm, **loss_figures(losses)}

    def state(self, batch: Batch) -> Tensor:
        """The state [F, S] as mixers see it."""
        return self.online["state"](batch.state) if self.config.standardise else batch.state

    def greedy(self, q: Tensor, batch: Batch) -> Tensor:
        """Each agent's best available action, [F, N]."""
        return masked(q.detach(), batch.avail).argmax(dim=-1)

    def mix(self, networks: Any, q: Tensor, actions: Tensor, batch: Batch) -> Tensor:
        """Value `actions` [F, N] under utilities q: the team's [F], or each agent's in IQL."""
        if "mixer" not in networks:
            return chosen(q, actions)
        context = self.context(q, actions, batch)
        return networks["mixer"](context.q, context)[0]

    def mix_each(self, networks: Any, q: Tensor, actions: Tensor, batch: Batch) -> Tensor:
        """`mix` for C joint actions at each frame: [F, C, N] gives [F, C]."""
        mixer = networks["mixer"]
        if is_built_in(type(mixer)) and hasattr(mixer, "mix_each"):
            return mixer.mix_each(q.gather(2, actions.mT).mT, self.state(batch))
        return torch.stack([self.mix(networks, q, each, batch) for each in actions.unbind(1)], 1)

    def context(
        self, q: Tensor, actions: Tensor, batch: Batch, rows: Tensor | slice = slice(None)
    ) -> MixerContext:
        """Present the batch's frames to a mixer as one long episode, [1, F, ...]."""
        greedy_q = masked(q, batch.avail).amax(dim=-1)
        agents = self.online["agents"]
        obs = agents.scaling(batch.obs) if agents.scaling else batch.obs
        fields = (self.state(batch), actions, greedy_q, obs, batch.alive, chosen(q, actions))
        return MixerContext(*(field[rows][None] for field in fields))

    def penalty(self, q: Tensor, batch: Batch) -> dict[str, Tensor]:
        """The online mixer's regulariser, over the frames from which a step was taken."""
        mixer = getattr(self.online, "mixer", None)
        if mixer is None or not hasattr(mixer, "penalty"):
            return {}
        if (batch.padded_to or batch.weights is not None) and is_built_in(type(mixer)):
            each = mixer.step_penalty(self.context(q, batch.actions, batch))[0]
            return {"penalty": batch.mean(each)}
        context = self.context(q, batch.actions, batch, batch.step_rows())
        return {"penalty": torch.as_tensor(mixer.penalty(context))}

    @torch.no_grad()
    def td_targets(self, values: Tensor, batch: Batch) -> Tensor:
        """Return TD(lambda) targets, given each frame's bootstrap value: [F] or [F, N]."""
        reward = self.agent_rewards(batch) if self.own_rewards else self.rewards(batch)
        return td_targets(batch, reward, values, self.config.gamma, self.config.td_lambda)

    def joint_value(self, batch: Batch, actions: Tensor | None = None) -> Tensor:
        """The learned team value [F] of `actions` [F, N], by default the greedy ones.

        It is in the task's own units. For IQL it is the mean of the agents' estimates.
        """
        q = self.outputs(batch)
        value = self.mix(
            self.online, q, self.greedy(q, batch) if actions is None else actions, batch
        )
        return (value.mean(dim=1) if value.ndim == 2 else value) / self.reward_factor

    def greedy_values(self, batch: Batch, rows: Tensor) -> Tensor:
        return self.joint_value(batch)[rows, None]

    def rescale_values(self, ratio: float) -> bool:
        mixer = getattr(self.online, "mixer", None)
        fits = mixer is None or (is_built_in(type(mixer)) and hasattr(mixer, "rescale"))
        known = is_built_in(type(self).losses) and is_built_in(type(self).next_values)
        if not (fits and known and self.online["agents"].standard):
            return False
        gain, every = ratio, [self.online, *self.copies()]
        for networks in every if mixer is not None else ():
            gain = networks["mixer"].rescale(ratio)
        for agents in {self.policy.network, *(networks["agents"] for networks in every)}:
            assert agents.standard is not None
            agents.standard.scale_outputs(gain)
        return True

    @property
    def revisions(self) -> dict[str, str]:
        return {"learner": "2"} if (self.config.window or 1) > 1 else super().revisions

    @property
    def epsilon(self) -> float:
        config, progress = self.config, self.progress
        elapsed = progress.steps if config.epsilon_unit == "steps" else progress.episodes
        return linear(config.epsilon_start, config.epsilon_end, elapsed / config.epsilon_anneal)

    @property
    def exploring_policy(self) -> Policy:
        return self.latest

    def explore(self, outputs: Tensor, avail: Tensor) -> Tensor:
        return epsilon_greedy(outputs, avail, self.epsilon)

    def exploration(self) -> Choose:
        if self.on_device:
            return self.explore
        return partial(host_epsilon_greedy, epsilon=self.epsilon, rng=self.rng)

    def learn(self, episodes: Episodes) -> dict[str, float]:
        return super().learn(episodes) | {"epsilon": self.epsilon}

    def adopt(self, policy: Policy) -> None:
        super().adopt(policy)
        self.latest.load_state_dict(policy.state_dict())
        for networks in self.copies():
            update_target(networks, self.online)
