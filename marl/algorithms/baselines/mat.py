"""The Multi-Agent Transformer (Wen et al., 2022): PPO for a team that chooses agent by agent.

Unlike theirs, values are learned for dead agents too, and their head's gradient is clipped apart.

Agents do not see their teammates' previous actions in their own tokens, and a minibatch holds at
least one episode. The transformer's passes are dear, so `fast`, `general` and `gpu` use SOAP.
"""

import math
from typing import Any, ClassVar

from torch import Tensor, nn

import marl

# A pass through the transformer is dear, and with SOAP far fewer are needed.
_SOAP = {"optimiser": "soap", "lr": 5e-3, "lr_final_share": 0.1, "weight_decay": 0.1}


def _fast(spec: marl.EnvSpec) -> dict[str, Any]:
    battle = {"steps": 200_000, "gamma": 0.97, "gae_lambda": 0.85, "entropy_weight": 0.015}
    return _SOAP | {"n_envs": 16, "eval_every": 20_000} | (battle if spec.targets else {})


def _paper(spec: marl.EnvSpec) -> dict[str, Any]:
    """PKU-MARL/Multi-Agent-Transformer's script for SMAC, or with continuous actions for MuJoCo."""
    authors = {"clip": 0.05, "value_clip": 0.05, "initial_std": 0.366}  # sigmoid(1) / 2
    if not spec.actions.n_continuous:
        return authors
    authors |= {"lr": 5e-5, "entropy_weight": 0.001, "grad_clip": 0.5, "epochs": 10}
    return authors | {"n_envs": max(4, round(4000 / spec.horizon)), "minibatches": 40}


_MPE = {"lr": 7e-4, "n_envs": 128, "epochs": 10, "minibatches": 1, "steps": 20_000_000}


class MATConfig(marl.PPOConfig):
    shared_with_critic = ()
    policy_gain: ClassVar[float] = 0.01
    critic_hidden: ClassVar[None] = None
    critic_layers: ClassVar[None] = None
    critic_recurrent: ClassVar[None] = None
    critic_input: ClassVar[None] = None


class MAT(marl.PPO):
    """A transformer that chooses for one agent after another. Its execution is centralised."""

    config: MATConfig
    agent_class = "transformer"
    needs_team_reward = True
    skips_dead = False  # their values must carry the team's return on
    presets = {"fast": _fast, "general": {"optimiser": "soap"}, "gpu": _SOAP, "paper": _paper}
    paper_by_task = {"mpe": _MPE | {"entropy_weight": 0.01, "grad_clip": 10.0}}

    def build_critic(self, agents: Any) -> nn.Module:
        if not agents.agent.autoregressive:
            raise marl.UserError(
                "mat needs an agent that chooses in turn, such as its own, transformer. "
                "Train this one with mappo or ippo."
            )
        width = agents.feature_dim
        hidden, value = nn.Linear(width, width), nn.Linear(width, 1)
        for layer, gain in ((hidden, math.sqrt(2)), (value, 0.01)):
            nn.init.orthogonal_(layer.weight, gain)
            nn.init.zeros_(layer.bias)
        return nn.Sequential(hidden, nn.GELU(), nn.LayerNorm(width), value)

    def values(self, batch: marl.Batch) -> Tensor:
        """[F, N], from the encoder, which so learns from both losses."""
        return self.critic(self.features(batch))[..., 0]
