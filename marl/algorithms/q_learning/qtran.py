"""QTRAN (Son et al., 2019): an unrestricted joint value, whose maximum the utilities must share.

The gap is D(u) = sum_i Q_i(u_i) - Q_jt(u) + V. It should be zero at the agents' greedy joint
action (L_opt), and not negative at any other (L_nopt). The loss is L_td + opt_weight L_opt +
nopt_weight L_nopt. As in PyMARL, and unlike the paper, Q_jt and V read the state.

The constraints are against the online Q_jt, which they do not train. With `skip_dead`, dead agents
leave the joint encoding and alt's counterfactual constraint. With `sort_units`, the joint network
numbers actions as the agents do, from the nearest enemy.

In battles QTRAN needs several times the others' steps, and levels off under their settings. `fast`
gives it lighter constraints, smaller rewards, no layer norm and a longer policy average.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from marl.algorithms.presets import Preset, adjusted
from marl.algorithms.q_learning.core import QLearner
from marl.algorithms.q_learning.presets import PRESETS, gpu, light, pymarl, pymarl2
from marl.algorithms.q_learning.recipes import mixer_recipe
from marl.algorithms.recipe import Recipe
from marl.common.spec import EnvSpec
from marl.data.batch import Batch
from marl.networks.agents.standard import in_task_order
from marl.networks.mixers.qtran import CounterfactualValues, JointValue
from marl.rl.choices import chosen


class QtranBase(QLearner):
    mixer_class: Any

    def build_networks(self) -> dict[str, nn.Module]:
        # The joint network draws its first weights before the agents do.
        with torch.random.fork_rng(devices=[]):
            width = self.build_agents().feature_dim
        joint = self.mixer_class(vars(self.config)["mixer"], self.spec, width)
        return {"agents": self.build_agents(), "mixer": joint}

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        weights = vars(self.config)["mixer"]
        td, opt, nopt = self.loss_terms(batch)
        return {"td": td, "opt": weights.opt_weight * opt, "nopt": weights.nopt_weight * nopt}

    def loss_terms(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Return L_td, L_opt and L_nopt, unweighted."""
        q, features = self.unroll(self.online, batch)
        greedy = self.greedy(q, batch)
        with torch.no_grad():
            target_q, target_features = self.unroll(self.target, batch)
            best = greedy if self.config.double_q else self.greedy(target_q, batch)
            bootstrap = self.pick(self.joint(self.target, target_features, best, batch), best)
            returns = self.td_targets(bootstrap, batch)
            at_greedy = self.pick(self.joint(self.online, features, greedy, batch), greedy)
        joint = self.joint(self.online, features, batch.actions, batch)
        offset = self.state_value(batch)
        greedy_gap = chosen(q, greedy).sum(dim=1, keepdim=True) + offset - at_greedy
        errors = self.pick(joint, batch.actions) - returns
        self.report_errors(errors)
        return (
            batch.mean(errors.square()),
            batch.mean(greedy_gap.square()),
            batch.mean(self.violation(q, offset, joint.detach(), batch).square()),
        )

    def pick(self, joint: Tensor, actions: Tensor) -> Tensor:
        """The joint network's estimates [F, K] of the actions that it was given."""
        return joint[:, None]

    def violation(self, q: Tensor, offset: Tensor, joint: Tensor, batch: Batch) -> Tensor:
        """What L_nopt squares: the gap at the replayed action, where it is negative."""
        return (chosen(q, batch.actions).sum(dim=1) + offset[:, 0] - joint).clamp(max=0)

    def joint_value(self, batch: Batch, actions: Tensor | None = None) -> Tensor:
        """Q_jt, which unlike the sum of utilities estimates every joint action's return."""
        q, features = self.unroll(self.online, batch)
        actions = self.greedy(q, batch) if actions is None else actions
        estimates = self.pick(self.joint(self.online, features, actions, batch), actions)
        return estimates.mean(dim=1) / self.reward_factor

    def factored_value(self, batch: Batch, actions: Tensor) -> Tensor:
        """The sum of utilities and V, which the agents maximise: [F], in the task's units."""
        utilities = chosen(self.unroll(self.online, batch)[0], actions)
        return (utilities.sum(dim=1) + self.state_value(batch)[:, 0]) / self.reward_factor

    def unroll(self, networks: nn.ModuleDict, batch: Batch) -> tuple[Tensor, Tensor]:
        agents: Any = networks["agents"]
        return agents.with_features(batch, self.config.skip_dead)

    def joint(
        self, networks: nn.ModuleDict, features: Tensor, actions: Tensor, batch: Batch
    ) -> Tensor:
        # Features that list enemies from the nearest say nothing about an enemy's slot, so
        # the joint network must number actions as the agents do.
        agents: Any = networks["agents"]
        places = agents.action_places(batch, self.config.skip_dead)
        known_as = actions if places is None else chosen(places, actions)
        values = networks["mixer"](self.state(batch), features, known_as, self.present(batch))
        return values if values.ndim == 1 else in_task_order(values, places)

    def state_value(self, batch: Batch) -> Tensor:
        """V, [F, 1]."""
        mixer: Any = self.online["mixer"]
        return mixer.state_value(self.state(batch))

    def present(self, batch: Batch) -> Tensor:
        """bool [F, N]: the agents that have utilities and features."""
        return batch.alive if self.config.skip_dead else torch.ones_like(batch.alive)


class QtranAlt(QtranBase):
    """Every agent has its own estimate of Q_jt, and the losses are averaged over them.

    `violation` is the paper's L_nopt-min, with the minimum over available actions only.
    """

    def pick(self, joint: Tensor, actions: Tensor) -> Tensor:
        return chosen(joint, actions)

    def violation(self, q: Tensor, offset: Tensor, joint: Tensor, batch: Batch) -> Tensor:
        """Each agent's smallest gap among its available actions, whatever its sign."""
        taken = chosen(q, batch.actions)
        others = taken.sum(dim=1, keepdim=True) - taken
        gaps = q + (others + offset)[..., None] - joint
        return gaps.where(batch.avail, torch.inf).amin(dim=-1) * self.present(batch)


def _steadied(preset: Preset, spec: EnvSpec) -> dict[str, Any]:
    shared = dict(preset(spec))
    if spec.targets is None:
        return shared | {"mixer": {"nopt_weight": 1.0}}
    # In battles the best action is barely better than the next, and utilities that are tied
    # tightly to Q_jt follow its noise. Light constraints and a long average learn steadily.
    return shared | {
        "steps": 2 * shared["steps"],
        "layer_norm": False,
        "head_gain": 1.0,
        "reward_scale": 0.15,
        "policy_tau": 0.005,
        "mixer": {"opt_weight": 0.1, "nopt_weight": 0.1},
    }


def _recipe(summary: str, mixer: type, learner: type[QLearner], paper_nopt: float) -> Recipe:
    presets: dict[str, Preset] = PRESETS | {
        "fast": partial(_steadied, light),
        "gpu": partial(_steadied, gpu),
        "paper": adjusted(pymarl, mixer={"nopt_weight": paper_nopt}),
        "pymarl2": adjusted(pymarl2, steps=2_050_000, lr=5e-4, td_lambda=0.0, loss_scale=1.0),
    }
    return mixer_recipe(summary, mixer, presets, learner)


qtran_base = _recipe(
    "An unrestricted joint value, with utilities constrained to agree", JointValue, QtranBase, 0.1
)
qtran_alt = _recipe(
    "QTRAN with a tighter, counterfactual constraint", CounterfactualValues, QtranAlt, 1.0
)
