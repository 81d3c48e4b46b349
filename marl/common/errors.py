"""The errors that are shown to users without a traceback, and helpers to word them."""

import difflib
import errno
from collections.abc import Iterable
from importlib import import_module
from types import ModuleType

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class UserError(ValueError):
    """A mistake in what was asked for. The message names the cause and the remedy."""


class RunError(RuntimeError):
    """A failure during valid work, such as a NaN loss, a full disk or a dead worker."""


def unknown(kind: str, name: str, valid: Iterable[str]) -> UserError:
    """Return the error for a name that is not among `valid`, offering the nearest one."""
    choices = {choice.lower(): choice for choice in valid}
    message = f"Unknown {kind} {name!r}."
    nearest = difflib.get_close_matches(str(name)[:100].lower(), choices, n=1, cutoff=0.4)
    if nearest:
        message += f" Did you mean {choices[nearest[0]]!r}?"
    if choices and (len(choices) <= 12 or not nearest):
        message += f" Valid: {', '.join(choices.values())}."
    return UserError(message)


def write_failure(error: OSError, path: object) -> UserError | RunError:
    """Return the error to show when `path` could not be written."""
    if error.errno in DISK_FULL:
        return RunError(
            f"The disk that holds {path} is full ({error.strerror}). "
            "Free some space and repeat the command."
        )
    return UserError(f"Cannot write {path}: {error.strerror}.")


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra provides it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise UserError(
            f"This needs {module}, which failed to import ({error}). "
            f'In the marl checkout, run: pip install -c constraints.txt ".[{extra}]"'
        ) from error
