"""What the checks of users' networks share."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from marl.common.errors import UserError
from marl.common.user_code.classes import users_errors

UNREGISTERED = (
    "uses weights that are missing from its parameters(), and would never be trained. "
    "Keep layers in nn.ModuleList or nn.ModuleDict, not in a plain list or dict."
)


class Fault(UserError):
    """The message continues a sentence that starts with the plug-in's name."""


@contextmanager
def checking(name: str) -> Iterator[None]:
    """Draw from a fixed random stream without disturbing the caller's, and word any fault."""
    with torch.random.fork_rng(devices=[]), torch.enable_grad(), users_errors(name):
        torch.default_generator.manual_seed(0)
        try:
            yield
        except Fault as fault:
            raise UserError(f"{name} {fault}") from None


def close(first: Tensor, second: Tensor) -> bool:
    return torch.allclose(first, second, rtol=1e-4, atol=1e-4)


def gradient_leaves(output: Tensor, kind: type = Tensor) -> set[int]:
    """The ids of the tensors in which `output`'s gradient ends up."""
    seen, pending = set(), [output.grad_fn]
    while pending:
        node = pending.pop()
        if node is not None and node not in seen:
            seen.add(node)
            pending.extend(parent for parent, _ in node.next_functions)
    ends = (getattr(node, "variable", None) for node in seen)
    return {id(tensor) for tensor in ends if isinstance(tensor, kind)}
