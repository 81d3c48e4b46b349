"""The gate for names that come from a stored file, which anyone may have written.

Such a name is loaded only if this user has named it too, or if its source shows, without being
run, that it is the kind of thing that the file says it is.
"""

import ast
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from platformdirs import user_state_path

from marl.common import credentials
from marl.common.errors import UserError
from marl.common.user_code.definitions import Definition, Reader
from marl.common.user_code.files import (
    digest,
    imports,
    is_importable,
    is_users,
    last_name,
    module_file,
    search_path,
    syntax,
)
from marl.common.user_code.names import Name


@dataclass(frozen=True)
class Kind:
    """What a plug-in must be."""

    noun: str
    option: str
    """How users name one themselves, with {} for the name."""
    methods: tuple[str, ...] = ()
    """A class has these. With none, it is a function of the user's with `arguments` parameters."""
    arguments: int = 0
    mentions: tuple[str, ...] = ()
    """The class also uses one of these names."""
    bases: tuple[str, ...] = ()
    """Or else, it is a class that extends one of ours by these names."""


ENVIRONMENT = Kind(
    "an environment",
    "--env {}",
    methods=("reset", "step"),
    mentions=("observation_space", "observation_spaces", "possible_agents", "get_obs"),
)
OPPONENTS = Kind("a function that plays opponents", "--env and --set env.opponents={}", arguments=2)
ALGORITHM = Kind(
    "a mixer or an algorithm",
    "marl train --config and --alg {}",
    methods=("forward",),
    bases=("Algorithm", "OffPolicy", "QLearner", "PPO", "MADDPG"),
)
MIXER = Kind("a mixer", "--set mixer={}", methods=("forward",))
AGENT = Kind(
    "an agent",
    "--agent {0}, or in training --set agent={0}",
    ("encode", "decode"),
    bases=("Agent",),
)
CALLBACK = Kind(
    "a callback", "--set callbacks.LABEL={}", ("on_start", "on_end"), bases=("Callback",)
)
_SCENARIO = Kind("an environment", "--env {}", methods=("make_world",))


def check_stored(name: Any, kind: Kind, file: str | os.PathLike[str]) -> None:
    """Raise a UserError unless `name`, which `file` holds, may be loaded as a `kind`."""
    parts = Name.of(name)
    if not parts.is_code or _marker(kind.noun, parts).exists():
        return
    source = _source(parts)
    exists = parts.path.is_file() if parts.path else is_importable(parts.source)
    if not exists and parts.source != "__main__":
        return  # nothing can run, and loading says what is missing
    if source and _came_with(source, Path(file)):
        fault = "is code that came with it"
    elif _is_a(kind, parts, source):
        return
    else:
        fault = f"cannot be seen to be {kind.noun}"
    raise UserError(
        f"{os.fspath(file)} names {name!r:.200}, which {fault}, so it was not run. "
        f"If you trust that code, name it yourself, with {kind.option.format(name):.300}."
    )


def check_stored_options(options: Mapping[str, Any], file: str | os.PathLike[str]) -> None:
    """The same for an environment's options, which may name code, or a variable to be read."""
    for key, value in credentials.leaves(options):
        if Name.of(value).family == "py":
            check_stored(value, OPPONENTS, file)
        for variable in credentials.variables_in(value):
            if not variable.startswith(credentials.PREFIX) and not _marker("", variable).exists():
                raise UserError(
                    f"{os.fspath(file)} would pass your environment variable {variable} to "
                    f"env.{key}. If you want that, say so: --env, and --set env.{key}=VALUE."
                )


def vouch(name: Any, kind: Kind) -> None:
    """Remember that the user has had `name` loaded as a `kind`, with success."""
    if (parts := Name.of(name)).is_code:
        _remember(_marker(kind.noun, parts))


def vouch_for_options(options: Mapping[str, Any]) -> None:
    for _, value in credentials.leaves(options):
        if Name.of(value).family == "py":
            vouch(value, OPPONENTS)
        for variable in credentials.variables_in(value):
            _remember(_marker("", variable))


def _remember(marker: Path) -> None:
    with suppress(OSError):  # with a read-only home, the source must speak for itself
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()


def _marker(noun: str, name: Name | str) -> Path:
    """A name is trusted for the file that it meant, and not in any other working directory."""
    text = name if isinstance(name, str) else name.spelt(str(_source(name) or name.source))
    return user_state_path("coop-marl") / "trusted" / digest(noun, text)


def _source(name: Name) -> Path | None:
    if name.source == "__main__":
        script = getattr(sys.modules["__main__"], "__file__", None)
        return Path(script).resolve() if script else None
    return name.path or module_file(name.source, search_path())


def _came_with(source: Path, file: Path) -> bool:
    """Whether the code lies in the stored file's own folder, unless the user works there."""
    file = file.expanduser().resolve()
    folder = file if file.is_dir() else file.parent
    return (
        is_users(source) and source.is_relative_to(folder) and not Path.cwd().is_relative_to(folder)
    )


def _is_a(kind: Kind, name: Name, source: Path | None) -> bool:
    if name.family != "py" and kind is not ENVIRONMENT:
        return False
    if name.family != "py" and name.member:  # MODULE:ID
        if name.source in ("mpe2", "pettingzoo"):
            return True
        return source is not None and _registers(source, set())
    members = [[name.member]]
    if name.family == "vmas":
        kind, members = _SCENARIO, [["Scenario"]]
    elif name.family == "pettingzoo":
        if re.fullmatch(r"(pettingzoo|mpe2)\.[\w.]+_v\d+", name.source):
            return True
        top, *inside = name.source.split(".")  # a package may re-export the module
        source = module_file(top, search_path())
        members = [[*inside, factory] for factory in ("parallel_env", "env")]
    found = (each for member in members for each in Reader(name.path).find(source, member))
    return any(_fits(kind, name, definition) for definition in found)


def _fits(kind: Kind, name: Name, definition: Definition) -> bool:
    node, is_own = definition.node, is_users(definition.file)
    if not kind.methods:
        if not (is_own and isinstance(node, ast.FunctionDef | ast.Lambda)):
            return False
        answers = isinstance(node, ast.Lambda) or any(
            isinstance(each, ast.Return) and each.value for each in ast.walk(node)
        )
        return answers and len(node.args.args) - len(node.args.defaults) == kind.arguments
    # A library's function, such as gymnasium.make, may import whatever its arguments name.
    is_usual = name.family == "pettingzoo" or name.member in ("env", "parallel_env", "raw_env")
    if not (is_own or is_usual or isinstance(node, ast.ClassDef)):
        return False
    for built in Reader(name.path).classes(definition):
        lineage = list(Reader(name.path).lineage(built))
        extended = {last_name(base) for each in lineage for base in each.bases}
        if isinstance(node, ast.ClassDef) and extended & set(kind.bases):
            return True
        methods = {
            each.name for c in lineage for each in c.body if isinstance(each, ast.FunctionDef)
        }
        used = methods | {last_name(each) for c in lineage for each in ast.walk(c)}
        is_wrapper = not (is_own or is_usual) and any("Wrapper" in c.name for c in lineage)
        looks_right = not kind.mentions or used & set(kind.mentions)
        if methods >= set(kind.methods) and looks_right and not is_wrapper:
            return True
    return False


def _registers(file: Path, seen: set[Path]) -> bool:
    """Whether a module registers environments' IDs, or is a package whose modules do."""
    seen.add(file)
    nodes, found = list(ast.walk(syntax(file))), list(imports(file, search_path()))
    calls = {last_name(node.func) for node in nodes if isinstance(node, ast.Call)}
    if any(call.startswith("register") for call in calls) and any(
        name.startswith(("gym", "pettingzoo")) for name, _ in found
    ):
        return True
    inside = [path for _, path in found if path.is_relative_to(file.parent)]
    is_package = file.name == "__init__.py"
    return is_package and any(path not in seen and _registers(path, seen) for path in inside)
