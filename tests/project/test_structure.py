import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import marl

PACKAGE = Path(marl.__file__).parent
ORDER = [
    {"common"},
    {"data"},
    {"rl"},
    {"networks"},
    {"algorithms"},
    {"training", "store"},
    {"runs"},
    {"sweeps", "tools"},
    {"cli"},
    {"__main__"},
]
"""A folder may import those on earlier lines only."""
MAY_IMPORT = {name: set().union(*ORDER[:i]) for i, names in enumerate(ORDER) for name in names}
for earlier in MAY_IMPORT.values():
    earlier |= {"envs"} if "algorithms" in earlier else set()
    earlier |= {"analysis"} if "training" in earlier else set()
MAY_IMPORT |= {"envs": {"common"}, "analysis": {"common"}, "__init__": set()}
MODULES = {
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): file
    for file in PACKAGE.rglob("*.py")
}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_go_one_way():
    wrong = []
    for file in MODULES.values():
        layer = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        allowed = MAY_IMPORT[layer] | {layer, "__version__"}
        for name in imports(file):
            root, *rest = name.split(".")
            if (root == "marl" and rest and rest[0] not in allowed) or (
                root == "torch" and layer in ("analysis", "common")
            ):
                wrong.append(f"{file.relative_to(PACKAGE)} imports {name}")
    assert wrong == []


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions, and those for types alone, count too."""
    graph = {
        module: {name if name in MODULES else name.rpartition(".")[0] for name in imports(file)}
        for module, file in MODULES.items()
    }
    order = list(TopologicalSorter(graph).static_order())  # raises, and names the circle
    assert order.index("marl.common.spec") < order.index("marl.training.runner")


def private_names(file):
    """What a file takes from the package beyond its public names and `baselines/`."""
    public = {"marl", "marl.rl", *(f"marl.{name}" for name in marl.__all__)}
    public |= {f"marl.rl.{name}" for name in marl.rl.__all__}
    nodes = list(ast.walk(ast.parse(file.read_text())))
    members = [node for node in nodes if isinstance(node, ast.Attribute)]
    used = {*imports(file)}
    for node in members:
        if home := {"marl": "marl", "rl": "marl.rl"}.get(getattr(node.value, "id", None)):
            used.add(f"{home}.{node.attr}")
    used = {name for name in used - public if name.startswith("marl.")}
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    own |= {node.attr for node in members if isinstance(node.ctx, ast.Store)}
    hidden = {node.attr for node in members if re.match("_[^_]", node.attr)} - own
    return hidden | {name for name in used if not name.startswith("marl.algorithms.baselines.")}


def test_baselines_use_public_names_alone(tmp_path):
    (prying := tmp_path / "prying.py").write_text(
        "from marl.rl.choices import one_hot\nmarl.Batch, marl.runs, rl.gae, self._share()"
    )
    assert private_names(prying) == {"marl.rl.choices.one_hot", "marl.runs", "_share"}
    for file in (PACKAGE / "algorithms" / "baselines").rglob("*.py"):
        assert not private_names(file), f"{file.name} needs a public seam"


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"]])
def test_help_imports_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "marl", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and "Train a team" in done.stdout
    assert not imported & {"torch", "numba", "pandas", "matplotlib"}
