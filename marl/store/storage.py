"""Nested state in one checksummed safetensors file. Nothing is pickled.

The file's `marl` metadata is JSON: the `format`, a CRC-32 `checksum`, and a `tree` with all but the
arrays, such as a policy's environment, spec and network settings.
"""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from marl.common.errors import UserError
from marl.common.files import write_atomic
from marl.common.formats import FORMAT, format_of


def write_state(path: Path, state: Mapping[str, Any], durable: bool = False) -> None:
    """Save a tree of dictionaries, lists, JSON values, arrays and tensors."""
    arrays: dict[str, np.ndarray] = {}

    def outline(node: Any, name: str) -> Any:
        if isinstance(node, torch.Tensor | np.ndarray):
            is_tensor = isinstance(node, torch.Tensor)
            array = node.detach().cpu().numpy() if isinstance(node, torch.Tensor) else node
            arrays[name] = np.asarray(array, order="C")
            return {"$tensor" if is_tensor else "$array": name}
        if isinstance(node, Mapping):
            return {key: outline(value, f"{name}/{key}") for key, value in node.items()}
        if isinstance(node, list | tuple):
            return [outline(value, f"{name}/{i}") for i, value in enumerate(node)]
        return node.item() if isinstance(node, np.generic) else node

    tree = json.dumps({key: outline(value, key) for key, value in state.items()})
    # One entry, because safetensors writes several in a random order.
    header = json.dumps({"format": FORMAT, "checksum": _checksum(tree, arrays), "tree": tree})
    write_atomic(path, save(arrays, metadata={"marl": header}), durable)


def read_state(path: Path) -> dict[str, Any]:
    """Return what `write_state` saved, and its `format`. Any damage raises a UserError."""
    try:
        with safe_open(path, framework="numpy") as file:
            header = json.loads((file.metadata() or {}).get("marl", "{}"))
            version = format_of(header, path)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if header["checksum"] != _checksum(header["tree"], arrays):
            raise ValueError("wrong checksum")

        def restore(node: dict[str, Any]) -> Any:
            if "$tensor" in node:
                return torch.tensor(arrays[node["$tensor"]])
            return arrays[node["$array"]] if "$array" in node else node

        return json.loads(header["tree"], object_hook=restore) | {"format": version}
    except UserError:
        raise
    except (SafetensorError, OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise UserError(f"{path} is missing, cut short or damaged ({error}).") from None


def _checksum(tree: str, arrays: Mapping[str, np.ndarray]) -> int:
    checksum = zlib.crc32(tree.encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, checksum)
    return checksum
