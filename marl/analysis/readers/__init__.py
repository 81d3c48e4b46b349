"""Finding runs under folders, and telling their formats apart by content."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from marl.analysis.metrics import key_of
from marl.analysis.readers import harl, on_policy, sb3, tensorboard, wandb, xuance
from marl.analysis.readers.arrays import NUMBERED, THREE_ARRAYS, read_numbered, read_three_arrays
from marl.analysis.readers.columns import x_unit
from marl.analysis.readers.marl_eval import read_marl_eval
from marl.analysis.readers.places import method_and_seed
from marl.analysis.readers.plain_csv import read_table
from marl.analysis.readers.run_folder import read_run_folder
from marl.analysis.readers.sacred import read_sacred
from marl.analysis.readers.spreadsheet import read_sheet
from marl.analysis.readers.values import names_a_run, read_config, read_results
from marl.analysis.runs import Request, Run, Skipped
from marl.common.errors import UserError

Found = Run | Skipped
Source = tuple[Path, Callable[[], Run | Sequence[Found]]]

_NEVER_RUNS = {"_sources", "checkpoint", "wandb", "__pycache__", "__MACOSX", "node_modules"}
_COPIES = {"tensorboard", "logs"}
"""Inside a run's folder, these hold its results once more."""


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
        if isinstance(entry, Run) and not entry.curves and not entry.failed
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
        if "sacred" in inside:
            inside.discard("tb_logs")  # PyMARL logs every run to both
        if not entries and names_a_run(folder.name):
            yield _refusal(folder, "The folder is empty.")
        elif on_policy.is_logs(folder, files, inside):
            inside.clear()
            yield folder / "summary.json", partial(on_policy.read_logs, folder, request)
        elif source := _whole_folder(folder, files, request):
            inside -= _COPIES
            yield source
        else:
            for name in sorted(files):
                yield from _single_file(folder / name, request, named=False)
            events = sorted(filter(tensorboard.is_events, files))
            if events and "progress.csv" not in files:
                yield folder, partial(tensorboard.read_events, folder, events, request)
        pending += [folder / name for name in sorted(inside - _NEVER_RUNS, reverse=True)]


def _whole_folder(folder: Path, files: set[str], request: Request) -> Source | None:
    """The reader for a folder that is one run."""
    if "config.yaml" in files and ("run.json" in files or "metrics.csv" in files):
        return folder, partial(read_run_folder, folder, request)
    if files & THREE_ARRAYS:
        if "run.json" in files and _has_key(folder / "run.json", "format"):
            return folder, partial(read_run_folder, folder, request)
        return folder, partial(read_three_arrays, folder, request)
    if harl.is_run(folder, files):
        return folder, partial(harl.read_harl, folder, request)
    curves = files & {xuance.CURVE, xuance.SCORES}
    if len(curves) == 2 or (curves and _has_key(folder / "config.json", "env_id")):
        return folder, partial(xuance.read_xuance, folder, request)
    if "config.json" in files and (
        files & {"info.json", "cout.txt"} or _has_key(folder / "config.json", "env_args")
    ):
        return folder, partial(read_sacred, folder)
    if names_a_run(folder.name) and files & {"config.yaml", "run.json", "info.json"}:
        holds_curves = "metrics.json" in files or any(
            name.endswith(".csv") or tensorboard.is_events(name) for name in files
        )
        if "info.json" in files or not holds_curves:
            return _refusal(folder, "Its settings or its curves are missing.")
    return None


def _named_file(path: Path, request: Request) -> Iterator[Source]:
    """One of a run's own files stands for the run."""
    parts = {"config.yaml", "config.json", "run.json", "info.json", "metrics.json", "metrics.csv"}
    parts |= {"progress.txt", xuance.CURVE, xuance.SCORES}
    files = {name for name in parts | THREE_ARRAYS if path.with_name(name).is_file()}
    if path.name in files and (source := _whole_folder(path.parent, files, request)):
        yield source
    elif path.is_file() and tensorboard.is_events(path.name):
        yield path, partial(tensorboard.read_events, path.parent, [path.name], request)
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
        yield path, partial(_read_json, path, request)
    elif suffix in (".csv", ".tsv") or (named and suffix in (".txt", ".dat")):
        yield path, partial(_read_csv, path, request, named)
    elif named and suffix in (".xlsx", ".xls", ".ods"):
        yield _refusal(path, "Workbooks are not read. Save the sheet as CSV.")


def _read_json(path: Path, request: Request) -> Sequence[Found]:
    content = read_results(path)
    return on_policy.read_summary(path, content, request) or read_marl_eval(path, content)


def _read_csv(path: Path, request: Request, named: bool) -> Run | Sequence[Found]:
    """A table without a column such as "steps" is passed over, unless the user `named` it.

    An empty file that is named like a seed is never passed over.
    """

    def is_x(title: str) -> bool:
        return bool(x_unit(title)) or key_of(title) == key_of(request.x_column or "steps")

    sheet = read_sheet(path, is_x)
    if wandb.is_chart(sheet) and len(sheet.lines):
        return wandb.read_chart(path, sheet, request)
    is_seed = not sheet.columns and method_and_seed(path.stem)[0] != path.stem
    if not (named or is_seed or any(map(is_x, sheet.columns))):
        return []
    if not len(sheet.lines):
        raise UserError("It holds no rows of steps and values.")
    if request.x_column is None and sb3.is_progress(sheet):
        return sb3.read_progress(path, sheet, request)
    if request.x_column is None and tensorboard.is_download(sheet):
        return tensorboard.read_download(path, sheet, request)
    return read_table(path, sheet, request)


def _refusal(path: Path, reason: str) -> Source:
    return path, lambda: [Skipped(str(path), reason)]


def _has_key(path: Path, key: str) -> bool:
    try:
        return key in read_config(path)
    except UserError:
        return False
