"""Tables from a timing benchmark's output, which is kept as benchmarks/results/NAME.md."""

import re

from benchmarks import study


def printed_table(name: str, columns: list[str]) -> str:
    """These columns of the first table in NAME.md that has them all."""
    text = (study.RESULTS / f"{name}.md").read_text(encoding="utf-8")
    for block in re.findall(r"^(?:\|.*\n)+", text, re.MULTILINE):
        rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in block.splitlines()]
        if set(columns) <= set(rows[0]):
            places = [rows[0].index(title) for title in columns]
            return "".join("| " + " | ".join(row[i] for i in places) + " |\n" for row in rows)
    raise LookupError(f"No table in benchmarks/results/{name}.md has the columns {columns}.")
