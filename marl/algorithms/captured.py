"""Gradient steps as CUDA graphs: one for each shape of batch and each decision of the host."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NoReturn

import torch
from torch import Tensor

from marl.common.errors import RunError
from marl.data.batch import Batch
from marl.rl import graphs

Figures = dict[str, Tensor]
MAX_GRAPHS = 8  # each keeps a batch of its own


class _HiddenLengths:
    """Stands for a captured batch's `lengths`, of which only the count stays true.

    Rows worked out from them would be copied at each replay from host memory that has been freed.
    """

    def __init__(self, count: int) -> None:
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __getattr__(self, name: str) -> NoReturn:
        raise RunError("A CUDA graph cannot read batch.lengths. Use --set cuda_graphs=false.")


class Captured:
    """`state` returns a tree with every tensor that a step changes."""

    def __init__(self, state: Callable[[], Mapping[str, Any]]) -> None:
        self._state = state
        self._graphs: dict[Hashable, tuple[Batch, Callable[[], Figures]]] = {}

    def __call__(self, step: Callable[[Batch], Figures], batch: Batch, flags: Hashable) -> Figures:
        """Take the step by replaying its graph, even the first time, so that resuming is exact."""
        key = (len(batch.lengths), batch.padded_to, flags)
        graph = self._graphs.pop(key) if key in self._graphs else self._capture(step, batch)
        inputs, replay = self._graphs[key] = graph  # the latest comes last
        if len(self._graphs) > MAX_GRAPHS:
            del self._graphs[next(iter(self._graphs))]
        for fixed, new in zip(inputs.tensors(), batch.tensors(), strict=True):
            fixed.copy_(new)
        return {name: value.clone() for name, value in replay().items()}

    def _capture(
        self, step: Callable[[Batch], Figures], batch: Batch
    ) -> tuple[Batch, Callable[[], Figures]]:
        inputs = batch.clone()
        hidden: Any = _HiddenLengths(len(batch.lengths))

        def work() -> Figures:
            return step(replace(inputs, lengths=hidden, cache={}))

        with self._undone(batch.obs.device):
            graphs.warm_up(work)
            return inputs, graphs.capture_step(work)

    @contextmanager
    def _undone(self, device: torch.device) -> Iterator[None]:
        live = list(leaves(self._state()))
        before = [tensor.clone() for tensor in live]
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            yield
        with torch.no_grad():
            for tensor, saved in zip(live, before, strict=True):
                tensor.copy_(saved)


def leaves(tree: Any) -> Iterator[Tensor]:
    """The tensors in nested mappings and lists."""
    if isinstance(tree, Tensor):
        yield tree
    elif isinstance(tree, Mapping | list | tuple):
        for branch in tree.values() if isinstance(tree, Mapping) else tree:
            yield from leaves(branch)
