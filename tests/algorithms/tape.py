"""A stand-in for CUDA graphs on the CPU, with their way of going wrong.

Like a graph, it repeats the recorded operations on the recorded addresses, freezes every number
that the host worked out, and refuses to let the host read a tensor while it records.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from marl.networks.cpu import functions
from marl.rl import graphs

aten = torch.ops.aten
WAITS = {aten._local_scalar_dense.default, aten.nonzero.default, aten.equal.default}


def alias(tensor):
    return tensor.detach().as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.steps, self.overwritten = [], []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func in WAITS:
            raise RuntimeError(f"{func} would wait for the device")
        given = dict(zip((a.name for a in func._schema.arguments), args, strict=False)) | kwargs
        only_looks = func.is_view or torch.Tag.inplace_view in func.tags
        for argument in () if only_looks else func._schema.arguments:
            if argument.alias_info and argument.alias_info.is_write:
                written = tree_leaves(given.get(argument.name, []))
                self.overwritten += [(alias(tensor), tensor.clone()) for tensor in written]
        result = func(*args, **kwargs)
        if not only_looks:
            self.steps.append((func, *tree_map_only(torch.Tensor, alias, (args, kwargs, result))))
        return result

    @torch.no_grad()
    def replay(self):
        for func, args, kwargs, recorded in self.steps:
            fresh = func(*args, **kwargs)
            for old, new in zip(tree_leaves(recorded), tree_leaves(fresh), strict=False):
                if isinstance(new, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


def capture(work):
    with torch.random.fork_rng(devices=[]), Tape() as tape:
        result = work()
    with torch.no_grad():  # a real capture does nothing
        for tensor, before in reversed(tape.overwritten):
            tensor.copy_(before)
    capture.count += 1
    return lambda: tape.replay() or result


def install(monkeypatch):
    capture.count = 0
    monkeypatch.setattr(graphs, "available", lambda device: True)
    monkeypatch.setattr(graphs, "warm_up", lambda work: work())
    monkeypatch.setattr(graphs, "capture", capture)
    monkeypatch.setattr(functions, "is_compilable", lambda x: False)
    monkeypatch.setattr("marl.networks.scaling.is_compilable", lambda x: False)
