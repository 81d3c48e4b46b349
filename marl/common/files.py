"""Reading users' text files within limits, and writing files atomically."""

import codecs
import json
import os
import re
from pathlib import Path
from typing import Any

import yaml

from marl.common.errors import UserError

MAX_YAML_BYTES = 256 * 2**10
MAX_YAML_VALUES = 50_000
MAX_YAML_DEPTH = 20
MAX_JSON_BYTES = 128 * 2**20
PARTIAL_SUFFIX = ".partial"


def read_text(path: Path, max_bytes: int) -> str:
    """Return a file's text as editors save it: UTF-8 or UTF-16, with or without a BOM."""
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
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path} is not UTF-8 text (line {line}). Save it as UTF-8.") from None


def read_json(path: Path, max_bytes: int = MAX_JSON_BYTES) -> Any:
    """Return the content of a JSON file."""
    text = read_text(path, max_bytes)
    try:
        return json.loads(text)
    except RecursionError:
        raise UserError(f"{path} is nested too deeply to be read.") from None
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON: {error}.") from None


class _Loader(yaml.SafeLoader):
    """Safe YAML in which `5e-4` is a number, `010` is ten and a repeated key is an error."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"the key {key.value!r} appears twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    """Quotes every string that `_Loader` would read as something else."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


_TAG = "tag:yaml.org,2002:"
_INTEGER = re.compile(r"[-+]?\d[\d_]*$")
_FLOAT = re.compile(
    r"[-+]?(?:(?:\d[\d_]*\.?[\d_]*|\.\d[\d_]*)(?:[eE][-+]?\d+)?|\.(?:inf|Inf|INF|nan|NaN|NAN))$"
)
# YAML 1.1's dates, octals and base-60 numbers only ever misread a setting.
_Loader.yaml_implicit_resolvers = {
    first: [rule for rule in rules if not rule[0].endswith(("int", "float", "timestamp"))]
    for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
for _kind in (_Loader, _Dumper):
    _kind.add_implicit_resolver(_TAG + "int", _INTEGER, list("-+0123456789"))
    _kind.add_implicit_resolver(_TAG + "float", _FLOAT, list("-+0123456789."))
_Loader.add_constructor(_TAG + "int", lambda _, node: int(node.value.replace("_", "")))


def _check_extent(text: str, source: str) -> None:
    """Refuse deep or alias-inflated YAML from its event stream, before anything is built."""
    sizes: dict[str, tuple[int, int]] = {}  # anchor -> (values, depth) that an alias brings in
    open_nodes: list[list[Any]] = []  # anchor, values before it, deepest level inside it
    values = 0
    for event in yaml.parse(text, Loader=_Loader):
        depth = len(open_nodes)
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append([event.anchor, values, depth + 1])
            values, depth = values + 1, depth + 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before, depth = open_nodes.pop()
            sizes[anchor] = (values - before, depth - len(open_nodes))
        elif isinstance(event, yaml.AliasEvent):
            if any(node[0] == event.anchor for node in open_nodes):
                raise UserError(f"{source} has an alias that contains itself.")
            count, height = sizes.get(event.anchor or "", (1, 0))
            values, depth = values + count, depth + height
        elif isinstance(event, yaml.ScalarEvent):
            values += 1
        if open_nodes:
            open_nodes[-1][2] = max(open_nodes[-1][2], depth)
        if depth > MAX_YAML_DEPTH:
            raise UserError(f"{source} is nested deeper than the limit of {MAX_YAML_DEPTH}.")
        if values > MAX_YAML_VALUES:
            raise UserError(f"{source} expands to more than {MAX_YAML_VALUES:,} values.")


def parse_yaml(text: str, source: str) -> Any:
    """Return the value of YAML text; `source` names it in errors."""
    try:
        _check_extent(text, source)
        return yaml.load(text, Loader=_Loader)
    except UserError:
        raise
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{source}{line}: not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError) as error:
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
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def write_atomic(path: Path, data: bytes | str, durable: bool = False) -> None:
    """Replace `path` so that a reader sees either the old file or the new one, whole.

    A `durable` file has reached the disk on return, so it also survives a power cut.
    """
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        with open(partial, "wb") as file:
            file.write(data.encode() if isinstance(data, str) else data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)
    if durable and os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def check_output(path: Path, *suffixes: str) -> None:
    """Raise a UserError, before any work, unless a file of one of these kinds can go at `path`."""
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise UserError(f"Cannot write {path}: name a file that ends in {', '.join(suffixes)}.")
    existing = next(folder for folder in path.absolute().parents if folder.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise UserError(f"Cannot write {path}: {existing} is not a folder that can be written.")
