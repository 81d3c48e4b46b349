"""`py:FILE_OR_MODULE:FACTORY`, and factories passed from Python."""

from collections.abc import Callable, Mapping
from typing import Any

from marl.common.errors import UserError
from marl.common.plugins import load_object
from marl.envs.base import BatchedEnv
from marl.envs.outside.pool import OutsideEnv


def make(task: str, options: Mapping[str, Any]) -> BatchedEnv:
    factory = load_object(task)
    if not callable(factory):
        raise UserError(f"py:{task} must be a function or class that builds an environment.")
    return OutsideEnv(f"py:{task}", factory, options)


def from_factory(factory: Callable[..., Any], options: Mapping[str, Any]) -> BatchedEnv:
    name = getattr(factory, "__name__", "<lambda>")
    return OutsideEnv("The environment" if name == "<lambda>" else name, factory, options)
