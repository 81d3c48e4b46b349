"""`marl inspect`."""

import io
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from marl.cli.common import JsonOption, print_json, stdout_reserved
from marl.cli.record import show
from marl.common.errors import UserError
from marl.common.files import check_output, write_output

if TYPE_CHECKING:
    from marl.tools.inspect import Inspection, StateValues

FIGURES = (".png", ".pdf", ".svg")
LINE_WIDTH = 100


def command(
    run: Annotated[Path, Argument(help="A value-based run on a small game, or recorded episodes.")],
    out: Annotated[Path | None, Option(help="Also draw the values: .png, .pdf or .svg.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Show the learned joint values of a small game beside the true ones, or sum up a data set."""
    if _is_dataset(run.expanduser()):
        if out is not None:
            raise UserError("--out draws a run's values, and this is a data set. Leave it out.")
        from marl.tools.record import inspect_recording

        show(inspect_recording(run), as_json)
        return
    if out is not None:
        check_output(out.expanduser(), *FIGURES)
    with stdout_reserved():
        from marl.tools.inspect import inspect_run

        found = inspect_run(run)
    title = f"{found.alg} on {found.env}, after {found.steps:,} {found.unit}"
    if out is not None:
        _draw(found, title, out.expanduser())
    if as_json:
        states = [_plain(state) for state in found.states]
        print_json({"env": found.env, "alg": found.alg, "steps": found.steps, "states": states})
        return
    print(f"{title}\nRows are agent 1's actions, and * marks the greedy joint action.")
    for state in found.states:
        print("", *_describe(state), sep="\n")


def _is_dataset(path: Path) -> bool:
    from marl.data.recorded.dataset import SUFFIXES, files_under

    if path.is_dir():
        return not (path / "config.yaml").exists() and any(files_under(path))
    return path.suffix.lower() in SUFFIXES


def _plain(state: "StateValues") -> dict[str, Any]:
    return {
        "name": state.name,
        **{label: table.tolist() for label, table in state.tables.items()},
        "utilities": [own.tolist() for own in state.utilities],
        "greedy": state.greedy,
    }


def _describe(state: "StateValues") -> list[str]:
    import numpy as np

    from marl.analysis.payoff_plot import as_matrix, value_text

    marks = np.full(state.true.shape, " ")
    marks[state.greedy] = "*"
    blocks = []
    for label, table in state.tables.items():
        matrix, columns, _ = as_matrix(np.char.add(np.vectorize(value_text)(table), marks))
        rows = [[label, *(f"{column} " for column in columns)]]
        rows += [[str(action), *cells] for action, cells in enumerate(matrix)]
        width = 1 + max(len(cell) for row in rows for cell in row[1:])
        cells = ["".join(cell.rjust(width) for cell in row[1:]) for row in rows]
        blocks.append([f"  {r[0]:>{len(label)}}{c}" for r, c in zip(rows, cells, strict=True)])
    if sum(len(block[0]) for block in blocks) <= LINE_WIDTH:
        blocks = [["  ".join(parts) for parts in zip(*blocks, strict=True)]]
    error = value_text(np.abs(state.learned - state.true).max())
    return [
        f"{state.name} (largest error {error})",
        *(line.rstrip() for block in blocks for line in block),
        *(
            f"  utilities of agent {number}: {', '.join(map(value_text, own))}"
            for number, own in enumerate(state.utilities, start=1)
        ),
    ]


def _draw(found: "Inspection", title: str, out: Path) -> None:
    from marl.analysis.payoff_plot import draw_values

    image = io.BytesIO()
    figure = draw_values(title, [(s.name, s.tables, s.greedy) for s in found.states])
    figure.savefig(image, format=out.suffix.lower()[1:], dpi=150)
    write_output(out, image.getvalue())
