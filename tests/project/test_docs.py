"""The manual's links resolve, and its settings page is current."""

import re
import runpy

from tests.project.manual import FENCE, PAGES, ROOT, SPAN


def test_the_settings_page_is_generated_from_the_current_configs():
    page = runpy.run_path(str(ROOT / "docs" / "generate_settings.py"))["page"]()
    assert (ROOT / "docs" / "settings.md").read_text() == page


def resolves(page, link):
    """Whether the file exists, and has the heading that GitHub would give this anchor."""
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    if not (target.exists() and anchor):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def prose(page):
    return re.sub(f"{FENCE}|{SPAN}", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE)


def test_links_resolve():
    broken = [
        f"{page.name}: {link}"
        for page in PAGES
        for groups in re.findall(r'\]\(([^)]+)\)|src="([^"]+)"', prose(page))
        if not (link := "".join(groups)).startswith("http") and not resolves(page, link)
    ]
    assert broken == []


def test_the_readme_names_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_sites_menu_names_every_page():
    menu = re.findall(r": (\S+\.md)$", (ROOT / "mkdocs.yml").read_text(), re.MULTILINE)
    assert sorted(menu) == sorted(["index.md", *(page.name for page in PAGES[1:])])
