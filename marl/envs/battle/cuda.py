"""The battle's rules on CUDA: a twin of each compiled function, built from the same source.

Kernels are compiled for a named kind of card and launched through the driver. `numba.cuda.jit`
would do both, but cannot turn off fused multiply-add, which rounds differently from the CPU.
"""

import ctypes
import hashlib
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher

from marl.common.compiled import cache_folder
from marl.common.errors import RunError, UserError, require
from marl.common.files import write_atomic
from marl.envs import splitmix
from marl.envs.battle import nearby, records

WARPS_PER_PROCESSOR = 8  # as many as fit when each thread has all the registers that it can have


class DeviceArray(NamedTuple):
    """Where a contiguous array lies in a card's memory."""

    address: int
    shape: tuple[int, ...]
    dtype: np.dtype


def _either(condition: bool, first: Any, second: Any) -> Any:
    return first if condition else second


class Twins:
    """Copies of the rules that call each other, for another target than the CPU's.

    `compile` prepares a function to be called by compiled code. `lowest_bit` and `share` stand in
    for the two helpers that are particular to a processor.
    """

    def __init__(self, compile: Callable[..., Any], lowest_bit: Any, share: Any) -> None:
        self._compile = compile
        swapped = [
            (records.either, _either),
            (records.share, share),
            (nearby._trailing_zeros, lowest_bit),
            (splitmix.output, self._copy(splitmix.output, {"np": np})),
        ]
        self._twins: dict[int, Any] = {id(old): compile(new) for old, new in swapped}

    def function(self, rule: Dispatcher) -> FunctionType:
        """The Python function of `rule`, with twins in place of all that it calls."""
        return self._copy(rule.py_func, self._namespace(rule.py_func.__globals__, rule.py_func))

    def _namespace(self, values: Mapping[str, Any], user: Any) -> dict[str, Any]:
        names = values.keys() & user.__code__.co_names
        return {name: self._twin(values[name], user) for name in names}

    def _twin(self, value: Any, user: Any) -> Any:
        if isinstance(value, ModuleType) and value.__name__.startswith("marl."):
            module = ModuleType(value.__name__)
            vars(module).update(self._namespace(vars(value), user))
            return module
        if isinstance(value, Dispatcher) and id(value) not in self._twins:
            self._twins[id(value)] = self._compile(self.function(value))
        return self._twins.get(id(value), value)

    @staticmethod
    def _copy(function: Any, namespace: dict[str, Any]) -> FunctionType:
        return FunctionType(function.__code__, {"__name__": function.__module__} | namespace)


def _numba(part: str) -> Any:
    """A module of numba-cuda, which replaces numba's own `cuda` when it is installed."""
    require("numba_cuda", "cuda")
    vars(np).setdefault("row_stack", np.vstack)  # 0.30 reads this alias, which NumPy 2.5 dropped
    return require(f"numba.cuda{part}", "cuda")


@cache
def _cuda_twins() -> Twins:
    cuda = _numba("")

    def lowest_bit(bits: int) -> int:
        return cuda.int64(cuda.ffs(bits)) - 1

    def share(count: int) -> range:
        return range(cuda.grid(1), count, cuda.gridsize(1))

    return Twins(_numba(".extending").register_jitable, lowest_bit, share)


def require_compiler() -> None:
    """Raise a UserError unless the rules can be compiled for a card."""
    if not _numba(".cudadrv.nvvm").is_available():
        raise UserError(
            "numba-cuda finds no CUDA compiler library (NVVM). In the marl checkout, run: "
            'pip install -c constraints.txt ".[cuda]". Or use --device cpu.'
        )


def compile_kernel(
    rule: Dispatcher, kinds: Sequence[Any], capability: tuple[int, int]
) -> tuple[str, Any]:
    """Compile a kernel for the numba types `kinds`. Returns its name, and numba's library."""
    types, compiler = _numba(".types"), _numba(".compiler")
    options = {"opt": 3, "fma": False}
    with warnings.catch_warnings(action="ignore"):  # on the size of what it compiles
        result = compiler.compile_cuda(
            _cuda_twins().function(rule), types.void, kinds, nvvm_options=options, cc=capability
        )
    entry = result.library.get_function(result.fndesc.llvm_func_name)
    compiler.kernel_fixup(entry, debug=False)
    return entry.name, result.library


def numba_types(arguments: Sequence[DeviceArray | int]) -> tuple[Any, ...]:
    types, from_dtype = _numba(".types"), _numba(".np.numpy_support").from_dtype
    return tuple(
        types.int64 if isinstance(a, int) else types.Array(from_dtype(a.dtype), len(a.shape), "C")
        for a in arguments
    )


def parameters(arguments: Sequence[DeviceArray | int]) -> list[int]:
    """Spell out arguments as the 64-bit words that a numba kernel takes."""
    words = []
    for argument in arguments:
        if isinstance(argument, int):
            words.append(argument)
            continue
        address, shape, dtype = argument
        strides = [dtype.itemsize]
        for size in shape[::-1]:
            strides.insert(0, strides[0] * size)
        owners = (0, 0)  # its reference count and its Python object
        words += [*owners, strides[0] // dtype.itemsize, dtype.itemsize, address]
        words += [*shape, *strides[1:]]
    return words


def machine_code(
    rule: Dispatcher, arguments: Sequence[DeviceArray | int], capability: tuple[int, int]
) -> list[bytes]:
    """The kernel's name and cubin, from the compile cache if they are there and whole."""
    build = f"{rule.py_func.__name__}-sm{capability[0]}{capability[1]}-{version('numba-cuda')}"
    path = cache_folder(Path(__file__).parent) / f"{build}.kernel"
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == hashlib.sha256(stored[32:]).digest():
            return stored[32:].split(b" ", 1)
    with global_compiler_lock:  # which also stops a run's clock
        name, library = compile_kernel(rule, numba_types(arguments), capability)
        code = name.encode() + b" " + library.get_cubin(capability).code
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(path, hashlib.sha256(code).digest() + code)
    return code.split(b" ", 1)


class Card:
    """Launches kernels in the calling thread's CUDA context, which torch has set up."""

    def __init__(self, capability: tuple[int, int], processors: int) -> None:
        self.capability, self.processors = capability, processors
        self._driver = require("cuda.bindings.driver", "cuda")
        self._functions: dict[Dispatcher, Any] = {}

    def launch(
        self, rule: Dispatcher, count: int, arguments: Sequence[DeviceArray | int], stream: int
    ) -> None:
        """Queue `rule` on `stream`, with a thread for each of `count` battles or frames."""
        if rule not in self._functions:
            name, code = machine_code(rule, arguments, self.capability)
            module = self._call("cuModuleLoadData", code)
            self._functions[rule] = self._call("cuModuleGetFunction", module, name)
        # Battles in one warp wait for each other at every branch, so spread them while possible.
        block = min(32, -(-count // (self.processors * WARPS_PER_PROCESSOR)))
        words = tuple(parameters(arguments))
        shape = (-(-count // block), 1, 1, block, 1, 1)
        values = (words, (ctypes.c_int64,) * len(words))
        self._call("cuLaunchKernel", self._functions[rule], *shape, 0, stream, values, 0)

    def _call(self, name: str, *arguments: Any) -> Any:
        status, *results = getattr(self._driver, name)(*arguments)
        if status != self._driver.CUresult.CUDA_SUCCESS:
            raise RunError(f"The CUDA driver's {name} failed with {status.name}.")
        return results[0] if results else None
