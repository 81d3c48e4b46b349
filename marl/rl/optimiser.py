"""Gradient steps and target networks."""

import copy
import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor, nn

M = TypeVar("M", bound=nn.Module)
ADAM_BETAS = (0.9, 0.999)
RMSPROP_DECAY = 0.99


class Optimiser:
    """Adam or RMSprop with gradient-norm clipping, on one flat vector.

    It takes the same steps as `torch.optim`, which is its test oracle. That module spends two
    seconds on imports, and on networks this small most of each step on bookkeeping.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        kind: Literal["adam", "rmsprop"] = "adam",
        eps: float = 1e-8,
        clip: float | None = None,
    ) -> None:
        self.parameters = list(parameters)
        self.kind, self.eps, self.clip = kind, eps, clip
        sizes = [parameter.numel() for parameter in self.parameters]
        self.steps = 0
        self.mean = self.parameters[0].new_zeros(sum(sizes))
        self.square = torch.zeros_like(self.mean)
        self._change = torch.zeros_like(self.mean)
        parts = zip(self._change.split(sizes), self.parameters, strict=True)
        self._changes = [part.view_as(parameter) for part, parameter in parts]

    def step(self, loss: Tensor, lr: float) -> Tensor:
        """Descend `loss` with these parameters only. Returns the norm before clipping."""
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        with torch.no_grad():
            gradient = torch.cat([part.reshape(-1) for part in gradients])
            norm = torch.linalg.vector_norm(gradient)
            if self.clip is not None:
                gradient *= (self.clip / (norm + 1e-6)).clamp(max=1.0)
            self.steps += 1
            decay, correction = RMSPROP_DECAY, 1.0
            if self.kind == "adam":
                decay, correction = ADAM_BETAS[1], math.sqrt(1 - ADAM_BETAS[1] ** self.steps)
                lr = lr / (1 - ADAM_BETAS[0] ** self.steps)
                self.mean.lerp_(gradient, 1 - ADAM_BETAS[0])
            self.square.mul_(decay).addcmul_(gradient, gradient, value=1 - decay)
            scale = self.square.sqrt().div_(correction).add_(self.eps)
            torch.div(self.mean if self.kind == "adam" else gradient, scale, out=self._change)
            torch._foreach_add_(self.parameters, self._changes, alpha=-lr)
        return norm

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self.steps, "mean": self.mean, "square": self.square}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.steps = state["steps"]
        self.mean.copy_(state["mean"])
        self.square.copy_(state["square"])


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
    if tau == 1:
        torch._foreach_copy_(behind, ahead)
    else:
        torch._foreach_lerp_(behind, ahead, tau)
    for old, new in zip(target.buffers(), online.buffers(), strict=True):
        old.copy_(new)
