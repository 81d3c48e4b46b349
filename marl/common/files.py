"""Reading users' text files within limits, and writing files without losing any."""

import hashlib
import io
import json
import math
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any

import charset_normalizer
from ruamel.yaml import YAML, events
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.representer import SafeRepresenter
from ruamel.yaml.resolver import VersionedResolver

from marl.common.errors import UserError, write_failure
from marl.common.settings import Dotted

MAX_YAML_BYTES = 256 * 2**10
MAX_YAML_VALUES = 50_000
MAX_YAML_DEPTH = 20
MAX_JSON_BYTES = 128 * 2**20
PARTIAL_SUFFIX = ".partial"
LEDGER = ".marl-outputs"
"""Lists the checksum and name of each file that `write_output` has put into its folder."""

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in short files, other code pages would be guesses
_SWITCHES = {f(word) for word in ("yes", "no", "on", "off") for f in (str, str.title, str.upper)}


def read_text(path: Path, max_bytes: int) -> str:
    """Return a file's text as editors and spreadsheets save it: UTF-8, UTF-16 or Windows-1252."""
    try:
        with open(path, "rb") as file:
            data = file.read(min(max_bytes, 2**20) + 1)
            if len(data) > 2**20 and os.fstat(file.fileno()).st_size <= max_bytes:
                data += file.read(max_bytes)
            too_large = len(data) > max_bytes or bool(file.read(1))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    if too_large:
        raise UserError(f"{path} is larger than the limit of {max_bytes // 1024:,} KiB.")
    readings = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    if not readings:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    # Not `best()`, which takes some valid UTF-8 for Windows-1252.
    return str(min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding)))


def read_json(path: Path, max_bytes: int = MAX_JSON_BYTES) -> Any:
    """Return the content of a JSON file."""
    text = read_text(path, max_bytes)
    try:
        return json.loads(text)
    except RecursionError:
        raise UserError(f"{path} is nested too deeply to be read.") from None
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON: {error}.") from None


class _Resolver(VersionedResolver):
    """YAML 1.2, except that `no` and `off` are false, `None` is null, and a date stays text.

    An environment's options have no declared types, and the string "no" would count as true.
    """

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is ScalarNode and implicit[0] and value in _SWITCHES:
            value = "true"
        elif kind is ScalarNode and implicit[0] and value == "None":
            value = "null"
        tag = super().resolve(kind, value, implicit)
        return self.DEFAULT_SCALAR_TAG if str(tag).endswith((":timestamp", ":value")) else tag


class _Constructor(SafeConstructor):
    def construct_yaml_float(self, node: Any) -> float:
        number = super().construct_yaml_float(node)
        return Dotted(number) if Dotted.PATTERN.fullmatch(node.value) else number


_Constructor.add_default_constructor("float")


class _Representer(SafeRepresenter):
    """Writes what readers of YAML 1.1 understand too: to them, 1e-05 is text."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_data(self, data: Any) -> Any:
        node = super().represent_data(float(data) if isinstance(data, Dotted) else data)
        if isinstance(data, float) and "." not in node.value:
            node.value = node.value.replace("e", ".0e")
        elif isinstance(data, str) and data[:1].isdigit():
            node.style = "'"
        return node


def _yaml() -> YAML:
    """A new one for each text, since a `%YAML` line would change how it reads the next."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Resolver, yaml.Constructor, yaml.Representer = _Resolver, _Constructor, _Representer
    yaml.default_flow_style = yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    return yaml


def _check_extent(text: str, source: str) -> None:
    """Refuse deep or alias-inflated YAML from its event stream, before anything is built."""
    sizes: dict[str, tuple[int, int]] = {}  # anchor -> (values, depth) that an alias brings in
    open_nodes: list[list[Any]] = []  # anchor, values before it, deepest level inside it
    values = 0
    for event in _yaml().parse(text):
        depth = len(open_nodes)
        if isinstance(event, events.CollectionStartEvent):
            open_nodes.append([event.anchor, values, depth + 1])
            values, depth = values + 1, depth + 1
        elif isinstance(event, events.CollectionEndEvent):
            anchor, before, depth = open_nodes.pop()
            sizes[anchor] = (values - before, depth - len(open_nodes))
        elif isinstance(event, events.AliasEvent):
            if any(node[0] == event.anchor for node in open_nodes):
                raise UserError(f"{source} has an alias that contains itself.")
            count, height = sizes.get(event.anchor or "", (1, 0))
            values, depth = values + count, depth + height
        elif isinstance(event, events.ScalarEvent):
            values += 1
        if open_nodes:
            open_nodes[-1][2] = max(open_nodes[-1][2], depth)
        if depth > MAX_YAML_DEPTH:
            raise UserError(f"{source} is nested deeper than the limit of {MAX_YAML_DEPTH}.")
        if values > MAX_YAML_VALUES:
            raise UserError(f"{source} expands to more than {MAX_YAML_VALUES:,} values.")


@lru_cache(maxsize=32)
def _parsed(text: str, source: str) -> Any:
    """Parsing is slow, and a run that continues reads its config.yaml many times."""
    _check_extent(text, source)
    with warnings.catch_warnings(action="ignore"):  # about valid YAML, such as a reused anchor
        return _yaml().load(text)


def parse_yaml(text: str, source: str) -> Any:
    """Return the value of YAML text; `source` names it in errors."""
    try:
        return deepcopy(_parsed(text, source))
    except UserError:
        raise
    except MarkedYAMLError as error:
        if isinstance(error, DuplicateKeyError):
            key = error.problem.split('"')[1]
            error.problem = f"the key {key!r} appears twice"
        if ":\xa0" in text or "\n\xa0" in text:
            error.problem += " (the text has no-break spaces, as if pasted from a web page)"
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{source}{line}: not valid YAML: {error.problem}.") from None
    except (YAMLError, ValueError, LookupError, AttributeError, TypeError, AssertionError) as error:
        raise UserError(f"{source} is not valid YAML: {error}") from None


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the mapping in a YAML file. An empty file is an empty mapping."""
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a YAML file.")
    content = parse_yaml(read_text(path, MAX_YAML_BYTES), str(path))
    if content is None:
        return {}
    if not isinstance(content, dict) or not all(isinstance(key, str) for key in content):
        raise UserError(f"{path} must hold 'key: value' lines with names as keys.")
    return content


def dump_yaml(content: Any) -> str:
    """Return YAML text that `parse_yaml` reads back unchanged."""
    text = io.StringIO()
    _yaml().dump(content, text)
    return text.getvalue()


def write_atomic(path: Path, data: bytes | str, durable: bool = False) -> None:
    """Replace `path` so that a reader sees either the old file or the new one, whole.

    A `durable` file has reached the disk on return, so it also survives a power cut.
    """
    partial = _partial(path)
    try:
        with open(partial, "wb") as file:
            file.write(data.encode() if isinstance(data, str) else data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(partial, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            partial.unlink()
    if durable and os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def check_output(path: Path, *suffixes: str) -> None:
    """Raise a UserError, before any work, unless a file of one of these kinds can go at `path`."""
    if path.suffix.lower() not in suffixes or os.path.isdir(path):
        raise UserError(f"Cannot write {path}: name a file that ends in {', '.join(suffixes)}.")
    check_writable(path.parent)
    check_replaceable(path)


def check_writable(folder: Path) -> None:
    """Raise a UserError unless `folder` can be written to, or created."""
    existing = next(filter(os.path.exists, (folder, *folder.absolute().parents)))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise UserError(
            f"Cannot write to {folder}: {existing} is not a folder that can be written."
        )


def is_replaceable(path: Path) -> bool:
    """Whether nothing would be lost: `path` is absent, empty, or as `write_output` left it."""
    if not os.path.lexists(path):
        return True
    try:
        if not path.is_file() or not path.stat().st_size:
            return path.is_file()
        return _ledger_entry(path, path) in path.with_name(LEDGER).read_bytes()
    except OSError:
        return False


def check_replaceable(path: Path) -> None:
    """Raise a UserError if `path` holds something other than our own earlier output."""
    if not is_replaceable(path):
        raise UserError(
            f"{path} exists, and marl has no record of writing it as it is now. "
            "Move or delete it, or choose another --out."
        )


def write_output(path: Path, data: bytes | str) -> None:
    """Write a command's result among the user's files, replacing only an earlier result."""
    with writing_output(path) as partial:
        partial.write_bytes(data.encode() if isinstance(data, str) else data)


@contextmanager
def writing_output(path: Path) -> Iterator[Path]:
    """`write_output` in pieces: fill the file that this yields, which then becomes `path`."""
    check_replaceable(path)
    partial = _partial(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        check_replaceable(path)  # again, as writing may have taken long
        # First, and by appending, so that neither a kill nor another process can disown a file.
        with open(path.with_name(LEDGER), "ab") as ledger:
            ledger.write(_ledger_entry(partial, path))
        os.replace(partial, path)
    except OSError as error:
        raise write_failure(error, path) from None
    finally:
        with suppress(OSError):
            partial.unlink()


def _partial(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.getpid()}{PARTIAL_SUFFIX}")


def _ledger_entry(content: Path, path: Path) -> bytes:
    with open(content, "rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    return os.fsencode(f"{checksum}  {path.name}\n")
