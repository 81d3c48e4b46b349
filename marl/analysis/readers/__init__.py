"""Finding runs under folders, and telling their formats apart by content."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from marl.analysis.readers.arrays import NUMBERED, THREE_ARRAYS, read_numbered, read_three_arrays
from marl.analysis.readers.marl_eval import read_marl_eval
from marl.analysis.readers.plain_csv import read_csv
from marl.analysis.readers.run_folder import read_run_folder
from marl.analysis.readers.sacred import read_sacred
from marl.analysis.readers.values import names_a_run, read_config, read_results
from marl.analysis.runs import Request, Run, Skipped
from marl.common.errors import UserError

Found = Run | Skipped
Source = tuple[Path, Callable[[], Run | Sequence[Found]]]

_NEVER_RUNS = {"_sources", "checkpoint", "wandb", "__pycache__", "__MACOSX", "node_modules"}


def find_runs(paths: Iterable[Path], request: Request) -> tuple[list[Run], list[Skipped]]:
    """Read every run under `paths` once. One that cannot be read is skipped, with the reason."""
    found: list[Found] = []
    seen: set[str] = set()
    for path in paths:
        if not path.exists():
            raise UserError(f"There is no file or folder {path}.")
        holds_runs = False
        for where, read in _walk(path, request) if path.is_dir() else _named_file(path, request):
            if (real := os.path.realpath(where)) in seen:
                holds_runs = True
            elif entries := _attempt(where, read):
                seen.add(real)
                for entry in entries:
                    if isinstance(entry, Run) and path.is_dir() and where != path:
                        entry.source = str(path)
                found += entries
                holds_runs = True
        if not holds_runs:
            found.append(Skipped(str(path), "It holds no results in a known format."))
    runs = [entry for entry in found if isinstance(entry, Run)]
    return runs, [entry for entry in found if isinstance(entry, Skipped)]


def _attempt(where: Path, read: Callable[[], Run | Sequence[Found]]) -> list[Found]:
    try:
        result = read()
    except (UserError, OSError) as error:
        return [Skipped(str(where), str(error))]
    return [
        Skipped(entry.path, "It has no evaluation.")
        if isinstance(entry, Run) and not entry.curves
        else entry
        for entry in ([result] if isinstance(result, Run) else result)
    ]


def _walk(top: Path, request: Request) -> Iterator[Source]:
    """Visit folders in name order, following links but never round a loop."""
    pending, visited = [top], set()
    while pending:
        folder = pending.pop()
        if (real := os.path.realpath(folder)) in visited:
            continue
        visited.add(real)
        try:
            with os.scandir(folder) as listing:
                entries = [entry for entry in listing if not entry.name.startswith(".")]
            files = {entry.name for entry in entries if entry.is_file()}
            inside = {entry.name for entry in entries if entry.is_dir()}
        except OSError as error:
            yield _refusal(folder, f"It cannot be listed: {error.strerror}.")
            continue
        pending += [folder / name for name in sorted(inside - _NEVER_RUNS, reverse=True)]
        if not entries and names_a_run(folder.name):
            yield _refusal(folder, "The folder is empty.")
        elif source := _whole_folder(folder, files, request):
            yield source
        else:
            for name in sorted(files):
                yield from _single_file(folder / name, request, named=False)


def _whole_folder(folder: Path, files: set[str], request: Request) -> Source | None:
    """The reader for a folder that is one run."""
    if "config.yaml" in files and ("run.json" in files or "metrics.csv" in files):
        return folder, partial(read_run_folder, folder, request)
    if files & THREE_ARRAYS:
        if "run.json" in files and _has_key(folder / "run.json", "format"):
            return folder, partial(read_run_folder, folder, request)
        return folder, partial(read_three_arrays, folder, request)
    if "config.json" in files and (
        files & {"info.json", "cout.txt"} or _has_key(folder / "config.json", "env_args")
    ):
        return folder, partial(read_sacred, folder)
    if names_a_run(folder.name) and files & {"config.yaml", "run.json", "info.json"}:
        holds_curves = "metrics.json" in files or any(name.endswith(".csv") for name in files)
        if "info.json" in files or not holds_curves:
            return _refusal(folder, "Its settings or its curves are missing.")
    return None


def _named_file(path: Path, request: Request) -> Iterator[Source]:
    """One of a run's own files stands for the run."""
    parts = {"config.yaml", "config.json", "run.json", "info.json", "metrics.json", "metrics.csv"}
    files = {name for name in parts | THREE_ARRAYS if path.with_name(name).is_file()}
    if path.name in files and (source := _whole_folder(path.parent, files, request)):
        yield source
    elif path.is_file():
        yield from _single_file(path, request, named=True)


def _single_file(path: Path, request: Request, named: bool) -> Iterator[Source]:
    suffix = path.suffix.lower()
    if match := NUMBERED.fullmatch(path.name):
        wins = path.with_name(f"win_rates_{match[1]}.npy")
        yield (
            wins if wins.exists() else path,
            partial(read_numbered, path.parent, match[1], request),
        )
    elif suffix == ".json":
        yield path, lambda: read_marl_eval(path, read_results(path))
    elif suffix in (".csv", ".tsv") or (named and suffix in (".txt", ".dat")):
        yield path, partial(read_csv, path, request, named)
    elif named and suffix in (".xlsx", ".xls", ".ods"):
        yield _refusal(path, "Workbooks are not read. Save the sheet as CSV.")


def _refusal(path: Path, reason: str) -> Source:
    return path, lambda: [Skipped(str(path), reason)]


def _has_key(path: Path, key: str) -> bool:
    try:
        return key in read_config(path)
    except UserError:
        return False
