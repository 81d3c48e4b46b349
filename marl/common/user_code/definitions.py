"""What a name in a source file stands for, read from the source without running it."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from marl.common.user_code.files import last_name, module_file, search_path, syntax

MAX_LOOKUPS = 2000


@dataclass(frozen=True)
class Definition:
    """A class, function or assigned value, in `file` and perhaps in the function `scope`."""

    node: ast.AST
    file: Path
    scope: ast.AST | None = None


class Reader:
    """Answers one question. It follows imports, and finds nothing once it has looked too far."""

    def __init__(self, beside: Path | None) -> None:
        self.folders = search_path(beside)
        self._asked: set[object] = set()

    def find(
        self, file: Path | None, dotted: Sequence[str], scope: ast.AST | None = None
    ) -> Iterator[Definition]:
        """Each definition that `a.b.c` may stand for in `file`."""
        if file is None or not dotted or not self._is_new(file, tuple(dotted), scope):
            return
        head, *rest = dotted
        for node in (*_statements(scope), *_statements(syntax(file))):
            if isinstance(node, ast.ClassDef | ast.FunctionDef):
                if node.name == head and not rest:
                    yield Definition(node, file)
            elif isinstance(node, ast.Assign):
                if head in map(last_name, node.targets) and not rest:
                    yield Definition(node.value, file, scope)
            elif isinstance(node, ast.Import):
                for alias in node.names:
                    module = alias.name if alias.asname else alias.name.partition(".")[0]
                    if head == (alias.asname or module):
                        yield from self.find(module_file(module, self.folders), rest)
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    if (alias.asname or alias.name) in (head, "*"):
                        member = head if alias.name == "*" else alias.name
                        yield from self.find(self._imported(node, file), [member, *rest])
        if file.name == "__init__.py":
            yield from self.find(module_file(head, [file.parent]), rest)

    def classes(self, definition: Definition) -> Iterator[Definition]:
        """The classes that calling it may build: itself, or what it returns or wraps."""
        node, file, scope = definition.node, definition.file, definition.scope
        inner: list[Definition] = []
        if isinstance(node, ast.ClassDef):
            yield definition
        elif isinstance(node, ast.FunctionDef):
            returned = [each.value for each in _statements(node) if isinstance(each, ast.Return)]
            inner = [Definition(value, file, node) for value in returned if value]
        elif isinstance(node, ast.Lambda):
            inner = [Definition(node.body, file, scope)]
        elif isinstance(node, ast.Call):
            wraps = any(word in last_name(node.func) for word in ("partial", "wrap"))
            inner = [Definition(each, file, scope) for each in (node.func, *node.args[:wraps])]
        else:
            inner = list(self.find(file, _dotted(node), scope))
        for each in inner:
            yield from self.classes(each)

    def lineage(self, kind: Definition) -> Iterator[ast.ClassDef]:
        """A class and its ancestors."""
        assert isinstance(kind.node, ast.ClassDef)
        yield kind.node
        for base in kind.node.bases:
            generic = base.value if isinstance(base, ast.Subscript) else base
            for parent in self.classes(Definition(generic, kind.file)):
                yield from self.lineage(parent)

    def _imported(self, node: ast.ImportFrom, file: Path) -> Path | None:
        folders = file.parents[node.level - 1 : node.level] if node.level else self.folders
        if node.module:
            return module_file(node.module, folders)
        return Path(folders[0], "__init__.py") if folders else None

    def _is_new(self, *question: object) -> bool:
        is_new = question not in self._asked and len(self._asked) < MAX_LOOKUPS
        self._asked.add(question)
        return is_new


def _statements(scope: ast.AST | None) -> Iterator[ast.AST]:
    """Those of one scope, inside `if` and `try` too."""
    for node in ast.iter_child_nodes(scope) if scope else ():
        if isinstance(node, ast.stmt | ast.ExceptHandler):
            yield node
            if not isinstance(node, ast.ClassDef | ast.FunctionDef):
                yield from _statements(node)


def _dotted(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Attribute) and (owner := _dotted(node.value)):
        return [*owner, node.attr]
    return [node.id] if isinstance(node, ast.Name) else []
