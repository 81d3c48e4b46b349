"""TRPO (Schulman et al., 2015): one natural-gradient step a rollout, within a bound on the KL.

The KL is the true one, over living agents. HARL's, for choices, is not weighted by the old policy.

HARL's `max_kl` therefore allows a smaller step than ours. `fast`, `strong`, `general` and `gpu`
give the agents no GRU, whose second derivative is slow. The step is never a CUDA graph.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.utils import parameters_to_vector

import marl
from marl.algorithms.baselines import harl


def _general(spec: marl.EnvSpec) -> dict[str, Any]:
    """Every step is as long as the bound allows, so it must rest on enough data."""
    return _FEED_FORWARD | {"n_envs": min(64, max(8, 1000 // spec.horizon))}


def _paper(spec: marl.EnvSpec) -> dict[str, Any]:
    return harl.harl_defaults(spec) | {"entropy_weight": 0.0}


# The GRU's second derivative is not compiled, and makes a step many times slower.
_FEED_FORWARD = {"recurrent": False, "layers": 2}
PRESETS = {
    "fast": _FEED_FORWARD,
    "strong": lambda spec: _FEED_FORWARD if spec.targets else _general(spec),
    "general": _general,
    "gpu": _FEED_FORWARD,
    "paper": _paper,
}


class TRPOConfig(marl.PPOConfig):
    clip: ClassVar[None] = None
    max_kl: float = Field(0.01, gt=0, le=10, description="Bound on a step's mean KL, in nats.")
    damping: float = Field(0.1, ge=0, description="Added to the Fisher matrix's diagonal.")
    cg_steps: int = Field(10, gt=0, le=1000, description="Conjugate-gradient iterations.")
    backtracks: int = Field(10, gt=0, le=100, description="Sizes of step to try, at most.")
    backtrack_factor: float = Field(0.8, gt=0, lt=1, description="Each try's size, over the last.")
    accept_ratio: float = Field(
        0.5, ge=0, lt=1, description="The share of its predicted gain that a step must earn."
    )


def conjugate_gradients(product: Callable[[Tensor], Tensor], b: Tensor, steps: int) -> Tensor:
    """Solve A x = b for x [P], given `product(v)` = A v for a positive definite A."""
    x, residual, direction, error = torch.zeros_like(b), b, b, b @ b
    solved = error * torch.finfo(b.dtype).eps ** 2
    for _ in range(steps):
        image = product(direction)
        curvature = direction @ image
        if not (error > solved and curvature > 0):
            break
        size = error / curvature
        x, residual = x + size * direction, residual - size * image
        error, before = residual @ residual, error
        direction = residual + error / before * direction
    return x


def trust_region_step(
    weights: Sequence[Tensor],
    measure: Callable[[], tuple[Tensor, Tensor]],
    config: TRPOConfig,
    project: Callable[[], None] = lambda: None,
) -> dict[str, Tensor]:
    """Raise an objective L, subject to KL <= `max_kl`, by moving `weights` (appendix C).

    `measure()` gives L, and the KL from the policy as it is now. With g the gradient of L, H the
    KL's Hessian plus damping, and H x = g, the full step is x sqrt(2 max_kl / x H x).
    If no share of it is accepted, nothing moves. `project()` brings weights back into range.
    """

    def gradient_of(value: Tensor, twice: bool = False) -> Tensor:
        parts = torch.autograd.grad(
            value, weights, retain_graph=True, create_graph=twice, materialize_grads=True
        )
        return torch.cat([part.flatten() for part in parts])

    def fisher(vector: Tensor) -> Tensor:
        return gradient_of(slope @ vector) + config.damping * vector

    def move_to(flat: Tensor) -> None:
        for weight, part in zip(weights, flat.split([w.numel() for w in weights]), strict=True):
            weight.copy_(part.view_as(weight))

    with torch.backends.cudnn.flags(enabled=False):  # its GRU has no second derivative
        objective, kl = measure()
        gradient, slope = gradient_of(objective), gradient_of(kl, twice=True)
        direction = conjugate_gradients(fisher, gradient, config.cg_steps)
        curvature = direction @ fisher(direction)

    zero = gradient.new_zeros(())
    figures = {"policy_loss": -objective.detach(), "grad_norm": gradient.norm()}
    with torch.no_grad():
        start, full = parameters_to_vector(weights), (2 * config.max_kl / curvature).sqrt()
        for tried in range(config.backtracks if curvature > 0 else 0):
            share = config.backtrack_factor**tried
            move_to(start + share * full * direction)
            project()
            reached, kl = measure()
            predicted = (gradient @ (parameters_to_vector(weights) - start)).clamp(min=0)
            if kl <= config.max_kl and reached - objective > config.accept_ratio * predicted:
                return figures | {"kl": kl, "step_share": zero + share}
        move_to(start)
    return figures | {"kl": zero, "step_share": zero}


class TRPO(harl.ActorsApart):
    """One trust-region step for the whole team, with a critic that sees the global state."""

    config: TRPOConfig
    presets = PRESETS
    paper_by_task: ClassVar[dict[str, Any]] = {}  # and none of MAPPO's

    def improve_actors(self, minibatches: list[marl.Batch]) -> Iterator[harl.Figures]:
        if acted := [batch for batch in minibatches if batch.alive[batch.is_step].any()]:
            yield self.step_within_bound(acted)

    def step_within_bound(
        self, minibatches: list[marl.Batch], agent: int | None = None
    ) -> harl.Figures:
        """Raise mean(pi / pi_old A), with any entropy bonus, for the team or for one agent."""

        def measure() -> tuple[Tensor, Tensor]:
            objective, kl = [], []
            for old in before:
                now = self.decisions(old.batch, agent)
                bonus = self.config.entropy_weight * now.entropy
                objective.append(now.mean(now.log_ratio.exp() * now.advantage + bonus))
                kl.append(now.mean(now.kl_from(old)))
            return shares @ torch.stack(objective), shares @ torch.stack(kl)

        with self.online["agents"].playing():
            with torch.no_grad():
                before = [self.decisions(batch, agent) for batch in minibatches]
            counts = torch.stack([old.spread(torch.ones_like(old.entropy)).sum() for old in before])
            shares = counts / counts.sum()
            weights = list(self.actor_parameters(agent).values())
            step = trust_region_step(weights, measure, self.config, self.distribution.keep_in_range)
        return step | {"entropy": shares @ torch.stack([old.mean(old.entropy) for old in before])}
