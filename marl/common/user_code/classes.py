"""Users' classes by name, whether they come from a file or were handed over from Python."""

import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from marl.common.errors import RunError, UserError
from marl.common.plugins import config_argument, load_object
from marl.common.settings import Config, validate
from marl.common.user_code.files import is_users
from marl.common.user_code.names import tidy

_handed_over: dict[str, type] = {}
"""Classes that their module does not hold: made in a function, or sent by a sweep."""


def name_of_class(plugin: Any) -> Any:
    """The name under which `load_class` finds a class in this process. A name is only tidied."""
    if not isinstance(plugin, type):
        return tidy(plugin)
    name = f"py:{plugin.__module__}:{plugin.__name__}"
    _handed_over.pop(name, None)
    if getattr(sys.modules.get(plugin.__module__), plugin.__name__, None) is not plugin:
        _handed_over[name] = plugin
    return name


def load_class(name: str) -> Any:
    """Return what `py:FILE_OR_MODULE:NAME` names."""
    return _handed_over.get(name) or load_object(name.removeprefix("py:"))


def load_subclass(name: str, base: type) -> Any:
    found = load_class(name)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"{name} is not a class that extends marl.{base.__name__}.")
    return found


def plugin_arguments(plugin: type, section: Mapping[str, Any], prefix: str) -> list[Config]:
    """Validate a plug-in's settings into its first argument. Without `config`, it has none."""
    model = config_argument(plugin)
    config = validate(model or Config, {k: v for k, v in section.items() if k != "name"}, prefix)
    return [config] if model else []


def at_users_line(error: Exception) -> Exception:
    """Reword an error that arose in or below a user's code, to show their line and not ours."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.line and is_users(Path(frame.filename).resolve())]
    if not own or isinstance(error, UserError | RunError):
        return error
    last = own[-1]
    return UserError(
        f"{last.filename}, line {last.lineno}, in {last.name}:\n    {last.line}\n"
        f"{type(error).__name__}: {error}"
    )


@contextmanager
def users_errors(name: str) -> Iterator[None]:
    """Raise any error from trying out the plug-in `name` as a UserError."""
    try:
        yield
    except (UserError, RunError):
        raise
    except Exception as error:
        if (worded := at_users_line(error)) is error:
            worded = UserError(f"{name} could not be used: {type(error).__name__}: {error}")
        raise worded from error
