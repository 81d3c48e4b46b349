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


class Distribution(nn.Module):
    """Only `sample` and `describe` read its weights, so a description outlasts a step."""

    def sample(
        self, outputs: Tensor, avail: Tensor, rng: np.random.Generator | None = None
    ) -> Tensor:
        """Draw actions from outputs [..., N, A], with `rng` or torch's generator."""
        raise NotImplementedError

    def describe(self, outputs: Tensor) -> Tensor:
        """All that defines each agent's policy, [..., N, P], given outputs [..., N, A]."""
        return outputs

    def assess(self, policy: Tensor, avail: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-probability [...] of `actions` under policy [..., P], and its entropy."""
        raise NotImplementedError

    def kl(self, old: Tensor, new: Tensor, avail: Tensor) -> Tensor:
        """KL(old || new) [...] between two policies [..., P]."""
        raise NotImplementedError

    def forward(self, outputs: Tensor, avail: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        return self.assess(self.describe(outputs), avail, actions)

    def parameters_of(self, agent: int) -> list[nn.Parameter]:
        """Those that this agent's policy depends on."""
        return []

    def keep_in_range(self) -> None:
        """Call after a step. A clamp in `describe` would leave no gradient to return by."""


class Choices(Distribution):
    """An independent softmax over the available options of each discrete choice."""

    def __init__(self, spec: ActionSpec) -> None:
        super().__init__()
        self.spec = spec

    def sample(
        self, outputs: Tensor, avail: Tensor, rng: np.random.Generator | None = None
    ) -> Tensor:
        if rng is None:
            return best_choices(outputs + gumbel_like(outputs), avail, self.spec)
        noise = to_tensor(rng.gumbel(size=outputs.shape).astype(np.float32), outputs.device)
        return best_choices(outputs + noise, avail, self.spec)

    def assess(self, policy: Tensor, avail: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        log_probs = log_softmax(policy, avail, self.spec)
        taken = encode_actions(actions, self.spec).bool()
        return log_probs.where(taken, 0.0).sum(dim=-1), entropy(log_probs, avail)

    def kl(self, old: Tensor, new: Tensor, avail: Tensor) -> Tensor:
        before, after = (log_softmax(each, avail, self.spec) for each in (old, new))
        return (before.exp() * (before - after).where(avail, 0.0)).sum(dim=-1)


class ClippedGaussian(Distribution):
    """clip(tanh(output) + noise, -1, 1), with one learned deviation per action dimension.

    Every draw beyond a bound becomes the same action, so that action's probability is the
    Gaussian's whole tail. The ratios are then exact for what the environment was given. Entropy
    and KL are the unclipped Gaussian's; clipping can only lower a KL. Padded dimensions are zero.

    Given a number of `agents`, each has deviations of its own.
    """

    def __init__(self, spec: ActionSpec, std: float, agents: int = 0) -> None:
        super().__init__()
        sets = [nn.Parameter(torch.full((spec.width,), math.log(std))) for _ in range(agents or 1)]
        self.log_std = nn.ParameterList(sets) if agents else sets[0]

    def sample(
        self, outputs: Tensor, avail: Tensor, rng: np.random.Generator | None = None
    ) -> Tensor:
        if rng is None:
            noise = torch.randn_like(outputs)
        else:
            noise = to_tensor(rng.standard_normal(outputs.shape, np.float32), outputs.device)
        return (outputs.tanh() + self._log_stds().exp() * noise).clamp(-1, 1) * avail

    def describe(self, outputs: Tensor) -> Tensor:
        return torch.cat([outputs.tanh(), self._log_stds().expand_as(outputs)], dim=-1)

    def assess(self, policy: Tensor, avail: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = policy.chunk(2, dim=-1)
        z = (actions - mean) / log_std.exp()
        inside = -0.5 * z.square() - log_std - LOG_ROOT_TWO_PI
        tail = torch.special.log_ndtr(-z * actions.sign())
        log_probs = torch.where(actions.abs() < 1, inside, tail)
        entropies = log_std + 0.5 + LOG_ROOT_TWO_PI
        return log_probs.where(avail, 0.0).sum(dim=-1), (entropies * avail).sum(dim=-1)

    def kl(self, old: Tensor, new: Tensor, avail: Tensor) -> Tensor:
        shift, growth = (new - old).chunk(2, dim=-1)
        z = shift / new.chunk(2, dim=-1)[1].exp()
        return ((growth + 0.5 * ((-2 * growth).exp() - 1 + z.square())) * avail).sum(dim=-1)

    def parameters_of(self, agent: int) -> list[nn.Parameter]:
        return [self.log_std if isinstance(self.log_std, Tensor) else self.log_std[agent]]

    @torch.no_grad()
    def keep_in_range(self) -> None:
        for log_std in self.parameters():
            log_std.clamp_(*map(math.log, STD_RANGE))

    def _log_stds(self) -> Tensor:
        """[A] or [N, A]."""
        return self.log_std if isinstance(self.log_std, Tensor) else torch.stack([*self.log_std])


class Hybrid(Distribution):
    """Independent `Choices` and `ClippedGaussian` numbers, for parameterised actions.

    An action [..., A] is the choices as one-hots, and then the numbers.
    """

    def __init__(self, spec: ActionSpec, std: float, agents: int = 0) -> None:
        super().__init__()
        self.choices = Choices(ActionSpec(spec.choices))
        self.numbers = ClippedGaussian(ActionSpec(n_continuous=spec.n_continuous), std, agents)

    def sample(
        self, outputs: Tensor, avail: Tensor, rng: np.random.Generator | None = None
    ) -> Tensor:
        (logits, options), (means, used) = self._split(outputs, avail)
        picks = encode_actions(self.choices.sample(logits, options, rng), self.choices.spec)
        return torch.cat([picks, self.numbers.sample(means, used, rng)], dim=-1)

    def describe(self, outputs: Tensor) -> Tensor:
        (logits,), (means,) = self._split(outputs)
        return torch.cat([logits, self.numbers.describe(means)], dim=-1)

    def assess(self, policy: Tensor, avail: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        (logits, options, scores), numbers = self._split(policy, avail, actions)
        picks = best_choices(scores, options, self.choices.spec)
        picked, drawn = self.choices.assess(logits, options, picks), self.numbers.assess(*numbers)
        return picked[0] + drawn[0], picked[1] + drawn[1]

    def kl(self, old: Tensor, new: Tensor, avail: Tensor) -> Tensor:
        choices, numbers = self._split(old, new, avail)
        return self.choices.kl(*choices) + self.numbers.kl(*numbers)

    def parameters_of(self, agent: int) -> list[nn.Parameter]:
        return self.numbers.parameters_of(agent)

    def keep_in_range(self) -> None:
        self.numbers.keep_in_range()

    def _split(self, *columns: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Each column's part for the choices, and each one's part for the numbers."""
        width = self.choices.spec.width
        return [c[..., :width] for c in columns], [c[..., width:] for c in columns]


def distribution_for(spec: ActionSpec, std: float, agents: int = 0) -> Distribution:
    """Given a number of `agents`, each has its own noise."""
    if not spec.n_continuous:
        return Choices(spec)
    return (Hybrid if spec.choices else ClippedGaussian)(spec, std, agents)
