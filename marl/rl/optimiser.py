"""Gradient steps and target networks.

The gradient's whole norm is clipped, and a weight without a gradient does not move.
"""

import copy
import math
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor, nn

from marl.rl import graphs, soap

M = TypeVar("M", bound=nn.Module)
Kind = Literal["adam", "rmsprop", "soap"]
ADAM_BETAS = (0.9, 0.999)
RMSPROP_DECAY = 0.99


class Optimiser:
    """Adam (Kingma and Ba, 2015), RMSprop or SOAP, with gradient-norm clipping, on a flat vector.

    The first two take the same steps as `torch.optim`, their test oracle. That module spends two
    seconds on imports, and on networks this small most of each step on bookkeeping.
    """

    def __init__(
        self,
        trained: nn.Module | Mapping[str, Tensor],
        kind: Kind = "adam",
        eps: float = 1e-8,
        clip: float | None = None,
        weight_decay: float = 0.0,
    ) -> None:
        if not isinstance(trained, nn.Module | Mapping):
            raise TypeError("Optimiser takes a module, or a dict of parameters by name.")
        named = trained.named_parameters() if isinstance(trained, nn.Module) else trained.items()
        self.named = {name: parameter for name, parameter in named if parameter.requires_grad}
        self.parameters = list(self.named.values())
        self.kind, self.eps, self.clip = kind, eps, clip
        self.weight_decay = weight_decay
        """Decoupled, as in AdamW (Loshchilov and Hutter, 2019), and of matrices alone."""
        sizes = [parameter.numel() for parameter in self.parameters]
        self.mean = self.parameters[0].new_zeros(sum(sizes))
        self.square, self._change = torch.zeros_like(self.mean), torch.zeros_like(self.mean)
        self.steps = self.mean.new_zeros(len(sizes), dtype=torch.float64)
        self._changes = list(self._by_name(self._change).values())
        self._owner = torch.repeat_interleave(torch.tensor(sizes)).to(self.mean.device)
        self._masks: dict[tuple[bool, ...], Tensor] = {}
        matrices = [(i, p) for i, p in enumerate(self.parameters) if kind == "soap" and p.ndim == 2]
        self._bases = {index: soap.Eigenbasis(matrix.detach()) for index, matrix in matrices}

    def step(self, loss: Tensor, lr: float | Tensor) -> Tensor:
        """Descend `loss` with these parameters only. Returns the norm before clipping."""
        return self.apply(torch.autograd.grad(loss, self.parameters, allow_unused=True), lr)

    @torch.no_grad()
    def apply(self, gradients: Sequence[Tensor | None], lr: float | Tensor) -> Tensor:
        """Take a step. A parameter without a gradient does not move, and nor do its moments."""
        present = tuple(part is not None for part in gradients)
        pairs = zip(gradients, self.parameters, strict=True)
        gradient = torch.cat(
            [(torch.zeros_like(p) if g is None else g).reshape(-1) for g, p in pairs]
        )
        norm = torch.linalg.vector_norm(gradient)
        if self.clip is not None:
            gradient *= (self.clip / (norm + 1e-6)).clamp(max=1.0)
        if self.weight_decay:
            for parameter in compress(self.parameters, present):
                if parameter.ndim > 1:
                    parameter.mul_(1 - lr * self.weight_decay)
        on_host = gradient.is_cpu and not isinstance(lr, Tensor)
        if self.kind == "soap":
            graphs.between_replays(lambda: self._refresh_bases(present))
            self._move_each(gradient, lr, present)
        elif on_host and all(present) and len(counts := set(self.steps.tolist())) == 1:
            self._move_together(gradient, float(lr), counts.pop() + 1)
        else:
            self._move_each(gradient, lr, present)
        return norm

    def state_dict(self) -> dict[str, Any]:
        names = list(self.named)
        return {
            "steps": dict(zip(self.named, self.steps, strict=True)),
            "mean": self._by_name(self.mean),
            "square": self._by_name(self.square),
        } | {
            f"bases of {names[index]}": basis.state_dict()
            for index, basis in self._bases.items()
            if basis.sums
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for kind, tensors in self.state_dict().items():
            for name, tensor in tensors.items():
                tensor.copy_(torch.as_tensor(state[kind][name]).view_as(tensor))

    def _move_together(self, gradient: Tensor, lr: float, count: float) -> None:
        self.steps += 1
        decay, correction = RMSPROP_DECAY, 1.0
        if self.kind == "adam":
            decay, correction = ADAM_BETAS[1], math.sqrt(1 - ADAM_BETAS[1] ** count)
            lr = lr / (1 - ADAM_BETAS[0] ** count)
            self.mean.lerp_(gradient, 1 - ADAM_BETAS[0])
        self.square.mul_(decay).addcmul_(gradient, gradient, value=1 - decay)
        scale = self.square.sqrt().div_(correction).add_(self.eps)
        torch.div(self.mean if self.kind == "adam" else gradient, scale, out=self._change)
        torch._foreach_add_(self.parameters, self._changes, alpha=-lr)

    def _move_each(self, gradient: Tensor, lr: float | Tensor, present: tuple[bool, ...]) -> None:
        """The same with a count for each parameter, and no number that a graph would freeze."""
        if present not in self._masks:
            self._masks[present] = self.steps.new_tensor(present)
        moves = self._masks[present]
        count = self.steps.add_(moves).clamp(min=1)
        decay, rates, corrections = RMSPROP_DECAY, lr * moves, torch.ones_like(moves)
        if self.kind != "rmsprop":
            decay = soap.DECAY if self.kind == "soap" else ADAM_BETAS[1]
            corrections = (1 - decay**count).sqrt()
            rates = rates / (1 - ADAM_BETAS[0] ** count)
        if self.kind == "soap":  # its rate suits bases that the first steps have yet to find
            rates = rates * (count / soap.RAMP_STEPS).clamp(max=1)
        each = torch.stack([moves, rates, corrections]).to(gradient.dtype)
        moving, rate, correction = each.index_select(1, self._owner)
        direction = gradient
        if self.kind != "rmsprop":
            direction = self.mean.lerp_(gradient, (1 - ADAM_BETAS[0]) * moving)
        if self._bases:
            gradient, direction = self._rotated(gradient, direction, present)
        self.square.lerp_(gradient.square(), (1 - decay) * moving)
        scale = self.square.sqrt().div_(correction).add_(self.eps)
        if self._bases:  # in new bases the moment may be far too small, for a step
            direction = direction.clamp(-scale, scale)
        torch.div(rate * direction, scale, out=self._change)
        for index, basis in self._bases.items():
            self._changes[index].copy_(basis.restored(self._changes[index]))
        torch._foreach_sub_(self.parameters, self._changes)

    def _rotated(
        self, gradient: Tensor, mean: Tensor, present: tuple[bool, ...]
    ) -> tuple[Tensor, Tensor]:
        """Both in each matrix's eigenbasis, whose sums take in the gradient."""
        flats = gradient, mean.clone()
        gradients, means = (list(self._by_name(flat).values()) for flat in flats)
        for index, basis in self._bases.items():
            if present[index]:
                basis.observe(gradients[index])
                for matrix in gradients[index], means[index]:
                    matrix.copy_(basis.rotated(matrix))
        return flats

    @torch.no_grad()
    def _refresh_bases(self, present: tuple[bool, ...]) -> None:
        phases = [count % soap.REFRESH_EVERY for count in self.steps.tolist()]
        due = [i for i in self._bases if present[i] and phases[i] == soap.FIRST_REFRESH]
        squares = list(self._by_name(self.square).values()) if due else []
        for index in due:
            self._bases[index].refresh(squares[index])

    def _by_name(self, flat: Tensor) -> dict[str, Tensor]:
        parts = flat.split([parameter.numel() for parameter in self.parameters])
        return {k: part.view_as(p) for (k, p), part in zip(self.named.items(), parts, strict=True)}


def gradients_for(loss: Tensor, *optimisers: Optimiser) -> list[Sequence[Tensor | None]]:
    """Differentiate `loss` once, and give each optimiser's share for its `apply`."""
    parameters = [parameter for each in optimisers for parameter in each.parameters]
    found = iter(torch.autograd.grad(loss, parameters, allow_unused=True))
    return [[next(found) for _ in each.parameters] for each in optimisers]


def make_target(online: M) -> M:
    """Return a frozen copy."""
    target = copy.deepcopy(online).requires_grad_(False)
    for module in target.modules():
        if isinstance(module, nn.RNNBase):
            module.flatten_parameters()  # cuDNN wants one block, and copying has split it
    return target


@torch.no_grad()
def update_target(target: nn.Module, online: nn.Module, tau: float = 1.0) -> None:
    """Move `target` the share `tau` of the way to `online`; 1 copies it."""
    behind, ahead = tuple(target.parameters()), tuple(online.parameters())
    if behind and tau == 1:
        torch._foreach_copy_(behind, ahead)
    elif behind:
        torch._foreach_lerp_(behind, ahead, tau)
    for old, new in zip(target.buffers(), online.buffers(), strict=True):
        old.copy_(new)
