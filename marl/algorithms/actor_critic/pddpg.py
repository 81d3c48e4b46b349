"""DDPG over parameterised actions (Hausknecht and Stone, 2016), with mixed Monte Carlo targets."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from marl.algorithms.actor_critic.maddpg import Deterministic, DeterministicConfig
from marl.algorithms.actor_critic.transitions import Frames, Transitions
from marl.data.episodes import Episodes
from marl.rl.sampling import invert_gradients


class PDDPGConfig(DeterministicConfig):
    central_critic: bool = Field(False, description="Show critics the state and all actions.")
    monte_carlo: float = Field(
        0.2, ge=0, le=1, description="The share of a target that is the return actually earned."
    )


class PDDPG(Deterministic):
    """The actor's scores and parameters are unsquashed; inverted gradients keep them in bounds."""

    config: PDDPGConfig
    squash = "clip"

    def annotate(self, episodes: Episodes) -> dict[str, np.ndarray]:
        return {"returns": self.returns_to_come(episodes)}

    def critic_targets(self, steps: Transitions) -> Tensor:
        earned = steps.now.pick(steps.now.batch.extra["returns"]) * self.reward_factor
        return super().critic_targets(steps).lerp(earned, self.config.monte_carlo)

    def actor_losses(self, now: Frames) -> Tensor:
        outputs = now.outputs(self.actors) * now.avail
        probe = outputs.detach().requires_grad_()
        (ascent,) = torch.autograd.grad(self.own_values(now, probe).sum(), probe)
        return now.mean(-(invert_gradients(ascent, outputs.detach()) * outputs).sum(dim=-1))
