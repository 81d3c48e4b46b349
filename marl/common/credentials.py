"""Keys and passwords among an environment's options, of which only a reference is ever stored.

`api_key: hunter2` becomes `api_key: ${MARL_ENV_API_KEY}`. The value lives in that environment
variable, and is put back only for the environment's constructor.

Secrets are recognised at any depth: by names such as `api_key`, `password`, `auth` and
`credentials`; in URLs and connection strings; and by prefixes such as `sk-`. `key`, `token`,
`license` and `secret` count unless the value is a short word or number.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from marl.common.errors import UserError

PREFIX = "MARL_ENV_"
PLAIN = "plain:"
"""Begins a value that only looks like a secret. It is stored, and passed on without this."""

_REFERENCE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_KEY_OF = "api|access|secret|private|licen[cs]e|auth|app|client|subscription|encryption|signing"
_ALWAYS = re.compile(
    rf"(^|_)(({_KEY_OF})_?keys?(_id)?|(api|access|auth|bearer|refresh|session)_?tokens?"
    r"|client_?secret|credentials?|creds|auth|authori[sz]ation|bearer|cookies?|jwt|pwd?|pin"
    r"|\w*pass(word|wd|phrase|code)s?(_\w+)?)(_?\d+)?$"
)
_PERHAPS = re.compile(r"(^|_)(keys?|\w*tokens?|\w*secrets?|pass|sig|signature|licen[cs]e)(_?\d+)?$")
_HARMLESS = re.compile(
    r"(^|_)(win|obs|observation|reward|info|state|action|mask|goal|success|done|image|sort|agent"
    r"|metric|score|cost|dict|data)s?_keys?$|_(file|path|dir|folder|length)$"
)
_WORD = re.compile(r"[A-Za-z_]{0,7}|\d{1,7}")
_BY_SHAPE = re.compile(
    r"(sk[-_]|gh[pos]_|github_pat_|glpat-|hf_|xox[abp]-|AKIA|AIza|eyJ)[\w.-]{16,}|Bearer \S+"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY.*",
    re.DOTALL,
)
_IN_URL = re.compile(  # user:PASSWORD@host, or ://TOKEN@host
    r"((?:(?<=://)[^\s/:@]*|^(?!py:)[\w.-]+):(?!//|\d+[/?])|(?<=://)(?=[^\s/:@]{8,}@))"
    r"([^\s@]+(?:@[^\s@/?]*(?=@))*)(?=@)"
)
_IN_PAIR = re.compile(r"(?<![\w-])([\w-]{1,64})=([^\s&;#]+)")

_Path = tuple[str, ...]
_known: dict[str, str] = {}
"""The reference for each secret that this process has handled."""


def masked(options: Mapping[str, Any]) -> dict[str, Any]:
    """Put its usual reference in the place of each secret. For showing and comparing options."""
    return _mapped(options, lambda path, value: _replaced(path, value, lambda v, _: f"${{{v}}}"))


def masked_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The same for all of a run's settings, by dotted key."""
    return {
        key: masked({key[4:]: value})[key[4:]] if key.startswith("env.") else value
        for key, value in settings.items()
    }


def concealed(options: Mapping[str, Any]) -> dict[str, Any]:
    """Move each secret into a variable of this process, and leave a reference in its place."""
    taken: dict[str, str] = {}

    def move(variable: str, secret: str) -> str:
        if _REFERENCE.fullmatch(secret):
            return secret
        while taken.setdefault(variable, secret) != secret:
            variable += "_"
        os.environ[variable], _known[secret] = secret, f"${{{variable}}}"
        return _known[secret]

    return _mapped(options, lambda path, value: _replaced(path, value, move))


def revealed(options: Mapping[str, Any]) -> dict[str, Any]:
    """Put the variables' values in the place of the references."""

    def reveal(path: _Path, value: Any) -> Any:
        if isinstance(value, str) and value.startswith(PLAIN):
            return value.removeprefix(PLAIN)
        for variable in variables_in(value):
            if variable not in os.environ:
                key = ".".join(path)
                raise UserError(
                    f"env.{key} is a secret, so it is not stored. Set the environment variable "
                    f"{variable}, or give the option again with --set env.{key}=VALUE."
                )
            _known[os.environ[variable]] = f"${{{variable}}}"
        return _REFERENCE.sub(lambda m: os.environ[m[1]], value) if variables_in(value) else value

    return _mapped(options, reveal)


def restored(options: Mapping[str, Any], references: Mapping[str, Any]) -> dict[str, Any]:
    """Undo `revealed(references)` in the options that an environment made of it."""
    hidden = {
        key: value
        for key, value in leaves(references)
        if variables_in(value) or (isinstance(value, str) and value.startswith(PLAIN))
    }
    return _mapped(options, lambda path, value: hidden.get(".".join(path), value))


def redacted(text: str) -> str:
    for secret in sorted(_known, key=len, reverse=True):
        if len(secret) >= 4:  # anything shorter occurs by chance
            text = text.replace(secret, _known[secret])
    return text


@contextmanager
def errors_redacted() -> Iterator[None]:
    """An environment's errors may quote its secrets, and errors are printed, logged and stored."""
    try:
        yield
    except Exception as error:
        redact(error)
        raise


def redact(error: BaseException | None, depth: int = 20) -> None:
    """Take every secret out of an error and its causes, in place."""
    if error is not None and depth and _known:
        texts = [(arg, redacted(str(arg))) for arg in error.args]
        error.args = tuple(arg if text == str(arg) else text for arg, text in texts)
        for name in ("strerror", "filename", "reason", "msg", "cmd"):
            if (text := str(getattr(error, name, ""))) != redacted(text):
                setattr(error, name, redacted(text))
        redact(error.__cause__ or error.__context__, depth - 1)


def variables_in(value: Any) -> list[str]:
    return _REFERENCE.findall(value) if isinstance(value, str) else []


def leaves(options: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Every value at any depth, in lists too, by dotted key."""
    found: list[tuple[str, Any]] = []
    _mapped(options, lambda path, value: found.append((".".join(path), value)))
    return found


def _mapped(node: Any, change: Callable[[_Path, Any], Any], path: _Path = ()) -> Any:
    if isinstance(node, Mapping):
        return {key: _mapped(value, change, (*path, str(key))) for key, value in node.items()}
    if type(node) in (list, tuple):
        return type(node)(_mapped(item, change, (*path, str(i))) for i, item in enumerate(node))
    return change(path, node)


def _replaced(path: _Path, value: Any, hide: Callable[[str, str], str]) -> Any:
    """`hide(variable, secret)` stands in for `value`, or for the parts of it that are secret."""
    if type(value) not in (str, int) or (text := str(value)).startswith(PLAIN) or not text:
        return value
    names = [_snake(name) for part in path for name in part.split(".")]
    variable = PREFIX + "_".join(names).upper()
    if any(_is_secret(name, text) for name in names) or _BY_SHAPE.fullmatch(text):
        return hide(variable, text)
    if type(value) is int:
        return value

    def in_pair(match: re.Match[str]) -> str:
        name = _snake(match[1])
        if not _is_secret(name, match[2]):
            return match[0]
        return f"{match[1]}={hide(f'{variable}_{name.upper()}', match[2])}"

    text = _IN_URL.sub(lambda match: match[1] + hide(f"{variable}_PASSWORD", match[2]), text)
    return _IN_PAIR.sub(in_pair, text)


def _is_secret(name: str, text: str) -> bool:
    """A game may have a `key`, a `token` or a `secret` of its own, which is a word or a count."""
    if _HARMLESS.search(name) or (text.isdecimal() and len(text) < 4):
        return False
    if name.endswith(("key", "keys")) and re.fullmatch(r"(?!.*(secret|key))[a-z_]{1,16}", text):
        return bool(_ALWAYS.search(name))  # it names an entry of some dictionary
    return bool(_ALWAYS.search(name) or (_PERHAPS.search(name) and not _WORD.fullmatch(text)))


def _snake(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
