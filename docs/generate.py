"""Rewrite what the manual takes from the code and from benchmarks: python docs/generate.py

A page asks for a table of results with `<!-- results: STUDY -->` or `STUDY.TABLE`, on a line of
its own; benchmarks/tables.py has other layouts. The table follows after an empty line.
`<!-- algorithms -->` asks for the guide, and
`<!-- printed: NAME | COLUMN | ... -->` for columns of a table in benchmarks/results/NAME.md.
"""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))  # run as a script, from any folder

from benchmarks.printed import printed_table  # noqa: E402
from benchmarks.tables import table  # noqa: E402
from marl.algorithms.guide import GUIDE, aliases  # noqa: E402

MARKED = re.compile(r"^(<!-- (results|printed|algorithms):? ?(.*) -->\n)(?:\n?(?:\|.*\n)+)?", re.M)


def guide() -> str:
    lines = ["| `--alg` | Suits | Actions | Learns from |", "|---|---|---|---|"]
    for row in GUIDE:
        names = (f"`{name}`" + "".join(f" (`{x}`)" for x in aliases(name)) for name in row.names)
        link = f"[{', '.join(names)}]({row.page})"
        lines.append(f"| {link} | {row.suits} | {row.actions} | {row.learns_from} |")
    return "\n".join([*lines, ""])


def generated(kind: str, request: str) -> str:
    if kind == "printed":
        name, *columns = request.split(" | ")
        return printed_table(name, columns)
    return table(request) if kind == "results" else guide()


def with_results(page: str) -> str:
    return MARKED.sub(lambda match: f"{match[1]}\n{generated(match[2], match[3])}", page)


if __name__ == "__main__":
    for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        path.write_text(with_results(path.read_text(encoding="utf-8")), encoding="utf-8")
