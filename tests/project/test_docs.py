"""The manual's links resolve, its settings page is current, and its core examples run."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

from marl.cli.main import main
from marl.training import train
from marl.training.plan import plan_run

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_settings_page_is_generated_from_the_current_configs():
    page = runpy.run_path(str(ROOT / "docs" / "generate_settings.py"))["page"]()
    assert (ROOT / "docs" / "settings.md").read_text() == page


def test_links_resolve_and_the_readme_names_every_page():
    broken = [
        f"{page.name}: {target}"
        for page in PAGES
        for target in re.findall(r"\]\((?!http)([^)#]+)[^)]*\)", page.read_text())
        if not (page.parent / target).exists()
    ]
    assert broken == []
    assert [
        page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()
    ] == []


@pytest.fixture
def tiny_budgets(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    tiny = {"steps": 50, "confirm_episodes": 2}  # neither changes a default folder's name
    monkeypatch.setattr(train, "plan_run", lambda settings, *rest: plan_run(settings | tiny, *rest))


@pytest.mark.parametrize("page", ["README.md", "docs/training.md", "docs/environments.md"])
def test_examples_run(page, tiny_budgets, monkeypatch):
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, {})
        for line in re.findall(r"^marl .*", code, re.MULTILINE):
            monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True))
            with pytest.raises(SystemExit) as stop:
                main()
            assert stop.value.code == 0, line


def test_the_smac_runner_and_the_example_config_run(tiny_budgets, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["smac_train.py", "3m", "--alg", "vdn"])
    runpy.run_path(str(ROOT / "runners" / "smac_train.py"), run_name="__main__")
    assert "of 200 fresh battles in the built-in simulator" in capsys.readouterr().out
    assert train.train(config=ROOT / "configs" / "qmix_2s3z.yaml", quiet=True).steps >= 50
