"""The file or module that a name points to: `py:`, `gym:`, `pettingzoo:`, `vmas:` or a map."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from marl.common.plugins import is_file, locate


class Name(NamedTuple):
    family: str
    source: str
    """A file or a module. Empty if the name points to neither."""
    member: str = ""

    @classmethod
    def of(cls, name: Any) -> "Name":
        family, _, rest = name.partition(":") if isinstance(name, str) else ("", "", "")
        if family in ("py", "gym") or (family == "pettingzoo" and ":" in rest):
            source, _, member = rest.rpartition(":")
            return cls(family, source, member)
        is_own = family == "pettingzoo" or rest.lower().endswith((".py", ".yaml", ".yml"))
        return cls(family, rest if is_own or (family == "vmas" and is_file(rest)) else "")

    @property
    def path(self) -> Path | None:
        """Where the file is, if the source is one."""
        if not self.source or "\0" in self.source or self.family in ("gym", "pettingzoo"):
            return None
        if self.family == "py" and not is_file(self.source):
            return None
        return locate(self.source)

    @property
    def is_code(self) -> bool:
        return bool(self.source) and self.family in ("py", "gym", "pettingzoo", "vmas")

    def spelt(self, source: str) -> str:
        return ":".join(filter(None, (self.family, source, self.member)))


def tidy(name: Any) -> Any:
    """Drop what a file's path does not need: `py:./toy.py:Env` becomes `py:toy.py:Env`."""
    parts = Name.of(name)
    if parts.path is None:
        return name
    shorter = parts.spelt(os.path.normpath(parts.source))
    return shorter if Name.of(shorter).path == parts.path else name


def same_name(one: Any, other: Any) -> bool:
    """Whether two values are equal, or are names that spell the path of one file differently."""
    first, second = Name.of(one), Name.of(other)
    if first.path is None or second.path is None:
        return bool(one == other)
    return first.spelt(str(first.path)) == second.spelt(str(second.path))


def spellings(name: str) -> list[str]:
    """The usual ways to write `name` from the working directory, its own first."""
    parts = Name.of(name)
    if parts.path is None:
        return [name]
    paths = [parts.source, str(parts.path)]
    if parts.path.anchor == Path.cwd().anchor:
        relative = os.path.relpath(parts.path)
        paths += [relative, os.path.join(os.curdir, relative)]
    return [parts.spelt(path) for path in dict.fromkeys(paths)]
