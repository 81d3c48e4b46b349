"""DDPG over parameterised actions (Hausknecht and Stone, 2016), with mixed Monte Carlo targets.

A time-out bootstraps in the Monte Carlo return too, which adds the value that the last frame had
when the episode was stored.
"""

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
    action_kinds = ("parameterised",)
    squash = "clip"

    @property
    def revisions(self) -> dict[str, str]:
        return {"learner": "2"} if self.config.bootstrap_timeouts else super().revisions

    def annotate(self, episodes: Episodes) -> dict[str, np.ndarray]:
        return {"returns": self.bootstrapped_returns(episodes)}

    def critic_targets(self, steps: Transitions) -> Tensor:
        earned = steps.current.pick(steps.current.batch.extra["returns"])
        return super().critic_targets(steps).lerp(earned, self.config.monte_carlo)

    def actor_losses(self, current: Frames) -> Tensor:
        outputs = current.outputs(self.actors) * current.avail
        probe = outputs.detach().requires_grad_()
        (ascent,) = torch.autograd.grad(self.own_values(current, probe).sum(), probe)
        return current.mean(-(invert_gradients(ascent, outputs.detach()) * outputs).sum(dim=-1))
