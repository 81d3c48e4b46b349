"""A stand-in for a GPU's memory: tensors that have values, and yet are not on the CPU.

As on a card, NumPy cannot read them, and an operation that mixes them with the host's fails.
They claim to be on `meta`, the one other device that every build of torch has.
"""

from contextlib import contextmanager

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from marl.envs.battle import resident

aten = torch.ops.aten
CPU, AWAY = torch.device("cpu"), torch.device("meta")
TAKE_HOST_INDICES = {aten.index.Tensor, aten.index_put_.default}
RESHAPING = {aten.resize_, aten.transpose_, aten.squeeze_, aten.unsqueeze_, aten.t_}


class Away(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        layout = {"strides": inner.stride(), "storage_offset": inner.storage_offset()}
        self = cls._make_wrapper_subclass(
            cls, inner.shape, **layout, dtype=inner.dtype, device=AWAY
        )
        self.inner = inner
        return self

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return operate(func, args, kwargs or {})

    def __deepcopy__(self, memo):
        copy = self.detach().clone()
        is_weight = isinstance(self, torch.nn.Parameter)
        return torch.nn.Parameter(copy, self.requires_grad) if is_weight else copy


def mapped(change, value):
    """Change the tensors in an argument or a result. Torch's `tree_map` is far slower."""
    if type(value) in (list, tuple):
        return type(value)([mapped(change, each) for each in value])
    return change(value) if isinstance(value, torch.Tensor) else value


def operate(func, args, kwargs):
    given = []

    def unwrap(tensor):
        given.append(tensor)
        return tensor.inner if isinstance(tensor, Away) else tensor

    inner_args, inner_kwargs = (
        mapped(unwrap, args),
        {k: mapped(unwrap, v) for k, v in kwargs.items()},
    )
    away = any(isinstance(each, Away) for each in given)
    if away and func is not aten.copy_.default:
        checked = given[:1] if func in TAKE_HOST_INDICES else given
        assert all(isinstance(each, Away) or not each.ndim for each in checked), f"{func} mixes"
    if kwargs.get("device") is not None:
        away, inner_kwargs["device"] = kwargs["device"] == AWAY, CPU
    result = func(*inner_args, **inner_kwargs)
    if isinstance(result, torch.Tensor) and func._schema.is_mutable:
        written = kwargs.get("out", args[0])
        if isinstance(written, Away) and func.overloadpacket in RESHAPING:
            with no_dispatch():
                func(*args, **kwargs)
        return written
    return mapped(Away, result) if away else result


class Operations(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return operate(func, args, kwargs or {})


class Literals(TorchFunctionMode):
    """Torch drops the values of a list or an array on its way to `meta`, before it dispatches."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func is torch.tensor and kwargs.get("device") == AWAY:
            return func(*args, **kwargs | {"device": CPU}).to(AWAY)
        if func is torch.Tensor.new_tensor and isinstance(args[0], Away):
            return args[0].inner.new_tensor(*args[1:]).to(AWAY)
        if func is torch.Tensor.__getitem__:
            args = tree_map_only(np.ndarray, torch.tensor, args)
        return func(*args, **kwargs)


@contextmanager
def in_use(monkeypatch):
    """Runs that are started inside are placed on the stand-in."""
    run = resident.run

    def launch(kernel, device, count, *arguments):
        run(kernel, CPU, count, *tree_map_only(torch.Tensor, lambda each: each.inner, arguments))

    with monkeypatch.context() as patch, Operations(), Literals():
        patch.setattr("marl.runs.train.choose_device", lambda name: AWAY)
        patch.setattr(resident, "run", launch)
        yield
