"""One page that needs no other file: figures, tables, settings, and how to repeat each run."""

import base64
import os
import re
import shlex
from collections.abc import Iterator
from html import escape
from pathlib import Path

from marl.analysis.figure import draw, render
from marl.analysis.grouping import Panel
from marl.analysis.options import Options
from marl.analysis.readers.run_folder import read_settings
from marl.analysis.runs import OWN_FORMAT, Run, split
from marl.analysis.scores import AcrossTasks
from marl.analysis.tables import Table
from marl.analysis.tasks import is_of_the_method
from marl.analysis.text import as_text, printable, revision_detail
from marl.common.credentials import masked_settings

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Comparison of runs</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 66rem; margin: 2rem auto; padding: 0 1rem;
  color: #222; background: white; overflow-wrap: break-word; }
h2 { margin-top: 2.5rem; }
img { display: block; max-width: 100%; margin: 1rem auto; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; border-block: 2px solid; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .6rem; text-align: left; vertical-align: top; }
th { vertical-align: bottom; border-bottom: 1px solid; }
.right { text-align: right; }
.total { border-top: 1px solid; }
.highlight { background: #fff3d1; }
small { color: #555; }
td small { display: block; white-space: nowrap; }
.details td small { display: inline; }
summary { cursor: pointer; margin: .4rem 0; }
pre { background: #f5f5f5; padding: .6rem; overflow-x: auto; }
</style>
<h1>Comparison of runs</h1>"""


def as_report(
    panels: list[Panel],
    summaries: list[AcrossTasks],
    options: Options,
    scores: list[Table],
    details: list[Table],
    warnings: list[str],
) -> bytes:
    figures = [_figure(panels, [], options, ("curves",), "Learning curves")]
    figures += [
        _figure(panels, [each], options, ("aggregate", "profile"), "Scores across tasks")
        for each in summaries
    ]
    sections = {
        "Final scores": list(map(_table, scores)),
        "Figures": figures,
        "Warnings": [f"<p>{_text(warning)}</p>" for warning in warnings],
        "Details": [f'<div class="details">{_table(table)}</div>' for table in details],
        "Settings that differ": list(_settings(panels)),
        "Repeating the runs": list(_commands(panels)),
    }
    parts = [_HEAD]
    for title, content in sections.items():
        parts += [f"<h2>{title}</h2>", *content] if content else []
    return "\n".join([*parts, "</html>\n"]).encode(errors="replace")


def _text(text: str) -> str:
    return escape(printable(text))


def _embedded(data: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def _figure(
    panels: list[Panel],
    summaries: list[AcrossTasks],
    options: Options,
    plot: tuple[str, ...],
    title: str,
) -> str:
    figure = draw(panels, summaries, options.model_copy(update={"plot": plot}))
    source = _embedded(render(figure, "svg", outlines=True), "image/svg+xml")
    return f'<img alt="{title}" width="{figure.get_figwidth() * 156:.0f}" src="{source}">'


def _table(table: Table) -> str:
    def cell(tag: str, column: int, content: str) -> str:
        classes = [table.alignment[column], *["highlight"] * (column in table.highlighted)]
        return f'<{tag} class="{" ".join(classes)}">{content}</{tag}>'

    def entry(row: int, column: int, text: str) -> str:
        first, *rest = re.split(r" (?=\[|n=|\()", text, maxsplit=2)
        if column < table.text_columns:
            return escape(text)
        shown = f"<b>{escape(first)}</b>" if (row, column) in table.bold else escape(first)
        return shown + "".join(f" <small>{escape(part)}</small>" for part in rest)

    lines = ["<tr>" + "".join(cell("th", *pair) for pair in enumerate(map(escape, table.header)))]
    for row, texts in enumerate(table.rows):
        is_total = table.has_total and row == len(table.rows) - 1
        cells = (cell("td", column, entry(row, column, text)) for column, text in enumerate(texts))
        lines.append(('<tr class="total">' if is_total else "<tr>") + "".join(cells))
    grid = "</tr>\n".join([*lines, ""])
    notes = f"<p><small>{escape(' '.join(table.notes))}</small></p>" if table.notes else ""
    return f'<p>{escape(table.caption)}</p>\n<div class="scroll"><table>{grid}</table></div>{notes}'


def _settings(panels: list[Panel]) -> Iterator[str]:
    """A table for each task. Tasks whose tables would be the same share one."""
    for (header, *rows), some in split(panels, _differences).items():
        if rows:
            caption = "A dash: the method has no such setting, or does not record it."
            table = Table(caption, list(header), list(map(list, rows)), len(header))
            tasks = _text(", ".join(panel.task for panel in some))
            tag = "<details open>" if len(rows) <= 12 or panels[0] is some[0] else "<details>"
            yield f"{tag}<summary>{tasks} ({len(rows)})</summary>{_table(table)}</details>"


def _differences(panel: Panel) -> tuple[tuple[str, ...], ...]:
    """The header, and a row for each setting. Those that most methods have come first."""
    methods = [
        masked_settings(run.settings)
        | {
            revision_detail(k, "").strip(): v
            for k, v in run.revisions.items()
            if is_of_the_method(k)
        }
        for run in (group.members[0] for group in panel.groups)
    ]
    rows = [
        (key, *(f"{as_text(method[key]):.200}" if key in method else "-" for method in methods))
        for key in sorted({key for method in methods for key in method})
    ]
    rows = sorted((row for row in rows if len(set(row[1:])) > 1), key=lambda row: row.count("-"))
    return ("Setting", *(group.label for group in panel.groups)), *rows


def _commands(panels: list[Panel]) -> Iterator[str]:
    yield (
        "<p>Run these, in a POSIX shell, where <code>marl compare</code> was run. Elsewhere, save "
        "a run's <code>config.yaml</code> from its link. A repeat is exact with the same "
        "processor, versions and revisions, unless the run was extended.</p>"
    )
    number = 0
    for panel in panels:
        yield f"<details{' open' * (len(panel.runs) <= 12)}><summary>{_text(panel.task)}</summary>"
        for group in panel.groups:
            runs = [run for run in group.members if run.format == OWN_FORMAT]
            if not runs:
                yield f"<p>{_text(group.label)}: from another program.</p>"
                continue
            number += 1
            name = re.sub(r"[^a-z0-9]+", "-", f"{number} {group.label:.40}".lower()).strip("-")
            lines = [
                _command(run, f"again/{name}/run-{index}")
                for index, run in enumerate(runs, start=1)
            ]
            yield f"<p>{_text(group.label)}: {', '.join(map(_link, runs))}</p>"
            yield "<pre>" + escape("\n".join(lines)) + "</pre>"
        yield "</details>"


def _command(run: Run, out: str) -> str:
    config = os.path.join(".", run.path, "config.yaml")  # so that no path reads as an option or ~
    return shlex.join(["marl", "train", "--config", config, "--out", out])


def _link(run: Run) -> str:
    config = Path(run.path, "config.yaml")
    settings = read_settings(config)
    if masked_settings(settings) != settings:  # format 1 stored secrets
        return f"seed {run.seed}"
    source = _embedded(config.read_bytes(), "application/yaml")
    return f'<a download="config.yaml" href="{source}">seed {run.seed}</a>'
