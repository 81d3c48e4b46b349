"""Finding out what is missing from a StarCraft II set-up, without importing any of it."""

import errno
import os
import pkgutil
import re
import shlex
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

_PAGE = "https://github.com/oxwhirl/{}"
_ON_MAC = "SC2.app/Contents/MacOS/SC2"
_EXECUTE_INFO = "~/Library/Application Support/Blizzard/StarCraft II/ExecuteInfo.txt"


def _install_command(package: str) -> str:
    return f'pip install ".[{package}]" (in the marl checkout)'


def package_problem(package: str) -> str | None:
    """What is wrong with `smac` or `smacv2`, with the remedy."""
    spec = find_spec(package)
    if spec is None:
        warning = " Do not take smac from PyPI: that is an unrelated optimiser."
        return f"The package {package} is not installed. Run: {_install_command(package)}" + (
            "\n   " + warning
        ) * (package == "smac")
    folders = list(spec.submodule_search_locations or [])
    if "env" not in {module.name for module in pkgutil.iter_modules(folders)}:
        what = "PyPI's smac, which is SMAC3, an unrelated optimiser"
        what = what if package == "smac" and spec.origin else "not the StarCraft package"
        return (
            f"The {package} at {spec.origin or folders[0]} has no {package}.env, so it is {what}. "
            f"Run: pip uninstall {package}, then {_install_command(package)}"
        )
    return None


def import_problem(package: str, error: Exception) -> str:
    """Explain why an installed package failed to import."""
    if "descriptor" in str(error).lower() or "protobuf" in str(error).lower():
        return (
            f'{package} needs an older protobuf. Run: pip install "protobuf<3.21". TensorBoard, '
            "Weights & Biases and ONNX need a newer one, so keep them in another environment."
        )
    return f"{package} failed to import ({error!r:.300}). Run: {_install_command(package)}"


def game_folder() -> Path:
    """Where pysc2 looks for the game."""
    if named := os.environ.get("SC2PATH"):
        return Path(named).expanduser()
    if sys.platform != "darwin":
        return Path("~/StarCraftII").expanduser()
    # The game notes where it last ran: FOLDER/Versions/BaseN/SC2.app/Contents/MacOS/SC2.
    with suppress(OSError):
        note = Path(_EXECUTE_INFO).expanduser().read_text(errors="replace")
        if found := re.search(r"^\s*executable\s*=\s*(.+)(/[^/\n]+){6}$", note, re.MULTILINE):
            return Path(found[1])
    return Path("/Applications/StarCraft II")


def binary_problem(error: OSError) -> str:
    """Explain why the system would not start the game."""
    binary = error.filename or "The game's binary"
    if isinstance(error, PermissionError):
        remedy = f"Run: chmod +x {shlex.quote(str(binary))}, and keep it off disks mounted noexec."
    else:
        remedy = "Install the build for this system; Linux's needs an x86-64 processor and glibc."
    return f"{binary} cannot be executed ({error.strerror}). {remedy}"


def game_problems(package: str, map_file: str) -> list[str]:
    """What is wrong with the game and the map, with the remedies."""
    folder, problems = game_folder(), []
    binaries = [*folder.glob("Versions/Base*/SC2_x64"), *folder.glob(f"Versions/Base*/{_ON_MAC}")]
    newest = max(binaries, key=lambda path: (len(str(path)), path), default=None)
    if newest and not os.access(newest, os.X_OK):
        problems.append(binary_problem(PermissionError(errno.EACCES, "Permission denied", newest)))
    if not any(folder.glob("Versions/Base*/SC2*")):
        problems.append(
            f"StarCraft II is not in {folder}. Install it (for Linux, from "
            "https://github.com/Blizzard/s2client-proto), or set SC2PATH to its folder."
        )
    path = folder / "Maps" / "SMAC_Maps" / f"{map_file}.SC2Map"
    if not path.is_file():
        problems.append(
            f"The map {path} is missing. Copy the SMAC_Maps folder from "
            f"{_PAGE.format(package)} into {path.parent.parent}."
        )
    return problems


def report(package: str, task: str, problems: list[str]) -> str:
    listed = "".join(f"\n  - {problem}" for problem in problems)
    return (
        f"{package}:{task} needs StarCraft II, which is not ready:{listed}\n"
        f"The built-in simulator needs none of this: battle:{task}"
    )
