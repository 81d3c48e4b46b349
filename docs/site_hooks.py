"""MkDocs hooks: the README as the home page, the API page, and the source that pages cite."""

import re
from collections.abc import Iterator
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page
from pymdownx.slugs import slugify

import marl

ROOT = Path(__file__).parents[1]
OUTSIDE = re.compile(r"(?<=\]\()\.\./([^)]*)")  # a link to the rest of the repository
RESULTS = [
    "marl.runs.train.TrainResult",
    "marl.tools.evaluate.Evaluation",
    "marl.tools.evaluate.Difference",
    "marl.store.loaded.LoadedPolicy",
    "marl.analysis.comparison.Comparison",
]


def on_config(config: MkDocsConfig) -> None:
    config.mdx_configs["toc"]["slugify"] = slugify(case="lower")  # the anchors that GitHub gives


def on_files(files: Files, config: MkDocsConfig) -> Files:
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    files.append(File.generated(config, "index.md", content=re.sub(r'(?<=[("])docs/', "", readme)))
    pages = (path.read_text(encoding="utf-8") for path in ROOT.glob("docs/*.md"))
    cited = {link for page in pages for link in OUTSIDE.findall(page)}
    for name, text in dict(page for link in cited for page in source_pages(ROOT / link)).items():
        content = f"---\nsearch: {{exclude: true}}\nhide: [toc]\n---\n# `{name}`\n\n{text}"
        hidden = InclusionLevel.NOT_IN_NAV
        files.append(File.generated(config, f"source/{name}.md", content=content, inclusion=hidden))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    if page.file.src_uri.startswith("source/"):
        return markdown
    return OUTSIDE.sub(r"source/\1.md", markdown).replace("<!-- docstrings -->", docstrings())


def source_pages(path: Path) -> Iterator[tuple[str, str]]:
    """The name and Markdown of a file, or of a folder and everything in it."""
    name = path.relative_to(ROOT).as_posix()
    if path.is_file():
        text = path.read_text(encoding="utf-8")
        yield name, text if path.suffix == ".md" else f"````{path.suffix[1:]}\n{text}````\n"
        return
    inside = [each for each in sorted(path.glob("[!.]*")) if each.name != "__pycache__"]
    yield name, "".join(f"- [`{each.name}`]({path.name}/{each.name}.md)\n" for each in inside)
    for each in inside:
        yield from source_pages(each)


def docstrings() -> str:
    """A directive for each public name, where it is defined: the packages load names lazily."""
    sections = {
        "`marl`": [f"{home}.{name}" for name, home in marl._HOMES.items()],
        "`marl.rl`": [f"{home}.{name}" for home, names in marl.rl._HOMES.items() for name in names],
        "Results": RESULTS,
    }
    return "\n".join(
        f"## {title}\n\n" + "".join(f"::: {path}\n\n" for path in paths)
        for title, paths in sections.items()
    )
