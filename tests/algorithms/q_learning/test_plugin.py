"""The mixer in docs/own-method.md, as its reader would use it."""

import json
import re
import runpy
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

import marl
from marl.cli.main import app
from tests.runs.helpers import outcome

PAGE = (Path(__file__).parents[3] / "docs/own-method.md").read_text(encoding="utf-8")
PAGE = PAGE[PAGE.index("## A mixer") : PAGE.index("## A loss")]
EXAMPLE = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
ALG = "py:my_mixer.py:WeightedSum"


@pytest.fixture(autouse=True)
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "my_mixer.py"
    path.write_text(EXAMPLE)
    return path


def train(out, steps, **settings):
    settings = {"schedule_steps": 1000, "eval_every": 100} | settings
    return marl.train("game:two_step", ALG, steps=steps, out=out, settings=settings)


def test_the_documented_commands_check_train_and_inspect_the_example():
    runpy.run_path("my_mixer.py", run_name="__main__")
    for line in re.findall(r"^marl ((?:train|inspect) .*)$", PAGE, re.MULTILINE):
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == 0, result.output
    assert f"{ALG} on game:two_step, after 2,000 steps" in result.output
    assert json.loads(Path("results/mine/run.json").read_text())["changed"] == {"mixer.hidden": 16}


def test_it_resumes_exactly_and_its_policy_needs_no_file(file):
    whole, _ = train("whole", 400), train("parts", 200)
    assert outcome(train("parts", 400).path) == outcome(whole.path)
    file.unlink()
    assert marl.evaluate("whole/final.safetensors").mean_return == whole.mean_return


def test_an_edit_is_another_run_and_a_comment_is_not(file):
    train("run", 100)
    file.write_text(EXAMPLE + "# a comment\n")
    assert train("run", 200).steps == 200
    file.write_text(EXAMPLE.replace("nn.ReLU()", "nn.Tanh()"))
    with pytest.raises(marl.UserError, match="code of the mixer has changed"):
        train("run", 300)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (".sum(dim=-1)", "", r"must map q \(2, 7, 2\) to \(2, 7\)"),
        (".sum(dim=-1)", ".sum(dim=-1).cumsum(dim=1)", "depend on other steps"),
        ("config: WeightedSumConfig", "config", "config: MyConfig"),
        ("class WeightedSum(", "class Weighted(", "Did you mean 'Weighted"),
        ("hidden: int = Field(64,", "hidden: int = Field(", "mixer.hidden is required"),
    ],
)
def test_a_faulty_mixer_is_refused_before_any_work(file, old, new, message):
    file.write_text(EXAMPLE.replace(old, new))
    with pytest.raises(marl.UserError, match=message):
        train("run", 100)
    assert not Path("run").exists()


def test_a_noisy_mixer_may_train(file):
    file.write_text(EXAMPLE.replace("* q)", "* (q + 0.1 * q.detach().clone().normal_()))"))
    assert train("run", 200).steps == 200


def test_a_file_saved_on_windows_in_a_folder_with_spaces_trains(tmp_path):
    path = tmp_path / "my mixers" / "mixer 1.py"
    path.parent.mkdir()
    path.write_text(EXAMPLE, encoding="utf-8-sig", newline="\r\n")
    assert marl.train("game:qtran", f"py:{path}:WeightedSum", steps=100, quiet=True).steps == 100
