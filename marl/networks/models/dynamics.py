"""A model of a team's step: the next state, observations and masks, the rewards and the ending."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from marl.common.spec import EnvSpec
from marl.networks.models.config import ModelConfig
from marl.networks.models.ensemble import Ensemble
from marl.networks.models.flags import Flags
from marl.networks.models.gan import GAN
from marl.networks.models.steps import Layout, Move, Outcome
from marl.networks.models.summary import Summary

DENSITIES: dict[str, Any] = {"ensemble": Ensemble, "gan": GAN}
INPUT_LIMIT = 5.0  # in deviations, of which a rare feature would have hundreds


class Dynamics:
    """Draws the change of a frame's numbers, then the rewards, and then the flags and the ending.

    Each stage sees the earlier draws, so that the parts of a step agree. What has never changed
    stays as it is, and numbers keep to the range and the grid that they have had so far.
    """

    def __init__(self, config: ModelConfig, spec: EnvSpec, device: torch.device) -> None:
        self.config, self.layout = config, (layout := Layout(spec))
        first, second, third = stage_sizes(layout)
        self.motion: Ensemble | GAN = DENSITIES[config.name](config, *first)
        self.payment: Ensemble | GAN = DENSITIES[config.name](config, *second)
        self.flags = Flags(config, *third)
        self.levels, self.changes = Summary(layout.n_numbers), Summary(layout.n_numbers)
        self.rewards = Summary(layout.n_rewards)
        parts = {name: part for name, part in vars(self).items() if isinstance(part, nn.Module)}
        self.modules = nn.ModuleDict(parts).to(device)
        self.optimisers = {
            name: getattr(self, name).optimisers() for name in ("motion", "payment", "flags")
        }

    def fit(self, move: Move, outcome: Outcome, n_steps: int) -> None:
        """Give each stage `n_steps` gradient steps, on draws from these real steps."""
        now, after = self.layout.numbers(move.frame), self.layout.numbers(outcome.frame)
        self.levels.add(torch.cat([now, after]))
        self.changes.add(after - now)
        self.rewards.add(outcome.rewards)
        before, flags = self._flags_before(move), self._flags_after(outcome)
        self.flags.flips.add((flags != before).float())

        x = self.inputs(move)
        if self.changes.varies.any():
            self._descend("motion", n_steps, x, self.changes.standardised(after - now))
        x = self._with_frame(x, move, after)
        if self.rewards.varies.any():
            self._descend("payment", n_steps, x, self.rewards.standardised(outcome.rewards))
        if self.flags.changing.any():
            self._descend("flags", n_steps, self._with_rewards(x, outcome.rewards), before, flags)

    @torch.no_grad()
    def sample(self, move: Move) -> Outcome:
        """Draw what follows each move."""
        x = self.inputs(move)
        change = self.changes.restored(self.motion.sample(x))
        after = self.levels.clipped(self.layout.numbers(move.frame) + change)
        x = self._with_frame(x, move, after)
        rewards = self.rewards.restored(self.payment.sample(x))
        margins = self.flags.sample(self._with_rewards(x, rewards), self._flags_before(move))
        return Outcome(self.layout.frame(after, margins[:, :-1]), rewards, margins[:, -1] > 0)

    def errors(self, move: Move, outcome: Outcome) -> dict[str, float]:
        """The squared error of a draw, relative to that of what happened at an unrelated step.

        0 is exact, and 1 is no better than ignoring the move. What chance decides counts as error.
        """
        drawn, numbers = self.sample(move), self.layout.numbers
        going = ~outcome.terminated  # no value is read from the frame after an ending
        gaps = self.changes.scaled(numbers(drawn.frame) - numbers(outcome.frame))[going]
        wrong = (self._flags_after(drawn) != self._flags_after(outcome)).float()
        variances = self.flags.flips.variance
        parts = {
            "frame": (gaps, self.changes.varies),
            "reward": (self.rewards.scaled(drawn.rewards - outcome.rewards), self.rewards.varies),
            "masks": (wrong[going, :-1], variances[:-1]),
            "ending": (wrong[:, -1:], variances[-1:]),
        }
        return {name: _relative(*part) for name, part in parts.items()}

    def inputs(self, move: Move) -> Tensor:
        """What the first stage reads, [R, X]. A flag that is always true is zero here."""
        layout, frame = self.layout, move.frame
        numbers = _limited(self.levels.standardised(layout.numbers(frame)))
        return torch.cat([numbers, layout.flags(frame).float() - 1, layout.actions(move)], dim=1)

    def state_dict(self) -> dict[str, Any]:
        optimisers = {
            stage: {name: optimiser.state_dict() for name, optimiser in own.items()}
            for stage, own in self.optimisers.items()
        }
        return {"modules": self.modules.state_dict(), "optimisers": optimisers}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.modules.load_state_dict(state["modules"])
        for stage, own in self.optimisers.items():
            for name, optimiser in own.items():
                optimiser.load_state_dict(state["optimisers"][stage][name])

    def _descend(self, stage: str, n_steps: int, *data: Tensor) -> None:
        optimisers = self.optimisers[stage]
        for _ in range(n_steps):
            # All gradients come first, since a GAN's two players share their graph.
            gradients = {
                name: torch.autograd.grad(loss, optimisers[name].parameters, retain_graph=True)
                for name, loss in getattr(self, stage).losses(*data).items()
            }
            for name, gradient in gradients.items():
                optimisers[name].apply(gradient, self.config.lr)

    def _with_frame(self, x: Tensor, move: Move, after: Tensor) -> Tensor:
        change = self.changes.standardised(after - self.layout.numbers(move.frame))
        drawn = _limited(torch.cat([self.levels.standardised(after), change], dim=1))
        return torch.cat([x, drawn, INPUT_LIMIT * move.is_last[:, None]], dim=1)

    def _with_rewards(self, x: Tensor, rewards: Tensor) -> Tensor:
        return torch.cat([x, _limited(self.rewards.standardised(rewards))], dim=1)

    def _flags_before(self, move: Move) -> Tensor:
        return nn.functional.pad(self.layout.flags(move.frame), (0, 1))

    def _flags_after(self, outcome: Outcome) -> Tensor:
        return torch.cat([self.layout.flags(outcome.frame), outcome.terminated[:, None]], dim=1)


def stage_sizes(layout: Layout) -> list[tuple[int, int]]:
    """The inputs and outputs of each stage."""
    first = layout.n_numbers + layout.n_flags + layout.spec.n_agents * layout.spec.n_actions
    second = first + 2 * layout.n_numbers + 1
    third = second + layout.n_rewards
    return [(first, layout.n_numbers), (second, layout.n_rewards), (third, layout.n_flags + 1)]


def _limited(standardised: Tensor) -> Tensor:
    return standardised.clamp(-INPUT_LIMIT, INPUT_LIMIT)


def _relative(gaps: Tensor, variances: Tensor) -> float:
    """The squares of gaps [R, K] over those between two independent draws, given variances [K]."""
    if not (len(gaps) and variances.any()):
        return 0.0
    return float(gaps.square().mean(dim=0).sum() / (2 * variances.sum()))
