"""The random policies that PPO plays and differentiates, given the agent network's outputs.

Each can recover an action's probability from the action as the environment received it, so
a rollout needs nothing beyond its `Episodes`.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from marl.common.spec import ActionSpec
from marl.data.batch import encode_actions, to_tensor
from marl.rl.choices import best_choices
from marl.rl.sampling import entropy, gumbel_like, log_softmax

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
# Clipping hides further noise from the task, so the entropy bonus would raise it for ever.
STD_RANGE = (0.01, 2.0)


class Choices(nn.Module):
    """An independent softmax over the available options of each discrete choice."""

    def __init__(self, spec: ActionSpec) -> None:
        super().__init__()
        self.spec = spec

    def sample(
        self, outputs: Tensor, avail: Tensor, rng: np.random.Generator | None = None
    ) -> Tensor:
        """Draw actions [..., *spec.shape] from logits [..., A], with `rng` or torch's generator."""
        if rng is None:
            return best_choices(outputs + gumbel_like(outputs), avail, self.spec)
        noise = to_tensor(rng.gumbel(size=outputs.shape).astype(np.float32), outputs.device)
        return best_choices(outputs + noise, avail, self.spec)

    def forward(self, outputs: Tensor, avail: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-probability [...] of `actions`, and the entropy [...]."""
        log_probs = log_softmax(outputs, avail, self.spec)
        taken = encode_actions(actions, self.spec).bool()
        return log_probs.where(taken, 0.0).sum(dim=-1), entropy(log_probs, avail)


class ClippedGaussian(nn.Module):
    """clip(tanh(output) + noise, -1, 1), with one learned deviation per action dimension.

    Every draw beyond a bound becomes the same action, so that action's probability is the
    Gaussian's whole tail. The ratios are then exact for what the environment was given.
    """

    def __init__(self, spec: ActionSpec, std: float) -> None:
        super().__init__()
        self.log_std = nn.Parameter(torch.full((spec.width,), math.log(std)))

    def sample(
        self, outputs: Tensor, avail: Tensor, rng: np.random.Generator | None = None
    ) -> Tensor:
        """Draw actions [..., A], which are zero in padded dimensions."""
        if rng is None:
            noise = torch.randn_like(outputs)
        else:
            noise = to_tensor(rng.standard_normal(outputs.shape, np.float32), outputs.device)
        return (outputs.tanh() + self.log_std.exp() * noise).clamp(-1, 1) * avail

    def forward(self, outputs: Tensor, avail: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-probability [...] of `actions`, and the unclipped noise's entropy."""
        z = (actions - outputs.tanh()) / self.log_std.exp()
        inside = -0.5 * z.square() - self.log_std - LOG_ROOT_TWO_PI
        tail = torch.special.log_ndtr(-z * actions.sign())
        log_probs = torch.where(actions.abs() < 1, inside, tail)
        entropies = self.log_std + 0.5 + LOG_ROOT_TWO_PI
        return log_probs.where(avail, 0.0).sum(dim=-1), (entropies * avail).sum(dim=-1)

    @torch.no_grad()
    def keep_in_range(self) -> None:
        """Call after a gradient step. A clamp in `forward` would leave no gradient to return by."""
        self.log_std.clamp_(*map(math.log, STD_RANGE))


class Hybrid(nn.Module):
    """Independent `Choices` and `ClippedGaussian` numbers, for parameterised actions.

    An action [..., A] is the choices as one-hots, and then the numbers.
    """

    def __init__(self, spec: ActionSpec, std: float) -> None:
        super().__init__()
        self.choices = Choices(ActionSpec(spec.choices))
        self.numbers = ClippedGaussian(ActionSpec(n_continuous=spec.n_continuous), std)
        self.widths = [sum(spec.choices), spec.n_continuous]

    def sample(
        self, outputs: Tensor, avail: Tensor, rng: np.random.Generator | None = None
    ) -> Tensor:
        (logits, means), (options, used) = (x.split(self.widths, -1) for x in (outputs, avail))
        picks = encode_actions(self.choices.sample(logits, options, rng), self.choices.spec)
        return torch.cat([picks, self.numbers.sample(means, used, rng)], dim=-1)

    def forward(self, outputs: Tensor, avail: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-probability [...] of `actions`, and the entropy [...]."""
        (logits, means), (options, used), (scores, numbers) = (
            x.split(self.widths, -1) for x in (outputs, avail, actions)
        )
        picked = self.choices(logits, options, best_choices(scores, options, self.choices.spec))
        drawn = self.numbers(means, used, numbers)
        return picked[0] + drawn[0], picked[1] + drawn[1]

    def keep_in_range(self) -> None:
        self.numbers.keep_in_range()


Distribution = Choices | ClippedGaussian | Hybrid


def distribution_for(spec: ActionSpec, std: float) -> Distribution:
    if not spec.n_continuous:
        return Choices(spec)
    return Hybrid(spec, std) if spec.choices else ClippedGaussian(spec, std)
