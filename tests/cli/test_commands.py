import io
import json
import sys
from types import SimpleNamespace

import pytest

from marl.algorithms import ALGORITHMS
from marl.training.progress import ProgressBar, console_reporter
from tests.runs.helpers import command


@pytest.fixture
def marl_command(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    return lambda line: command(line, capsys)


def test_train_logs_plain_lines_and_evaluate_prints_one_json_object(marl_command):
    code, out, log = marl_command("train --env battle:3m --alg vdn --steps 100 --set lr=5e-5")
    assert (code, out) == (0, "")
    assert "built-in simulator" in log and "win rate" in log and "steps/s" in log
    assert "\x1b" not in log and "\r" not in log

    line = "evaluate results/battle-3m/vdn-lr=5e-05/seed-0 --episodes 5 --json"
    code, out, _ = marl_command(line)
    result = json.loads(out)
    assert code == 0 and len(result["returns"]) == 5
    assert result["mean_return"] == pytest.approx(sum(result["returns"]) / 5)
    assert 0 <= result["win_rate"] <= 1 <= result["mean_length"]
    assert marl_command(line)[1] == out


def test_the_heuristic_beats_random_play(marl_command):
    scores = [
        json.loads(marl_command(f"evaluate {policy} --env battle:3m --json")[1])["mean_return"]
        for policy in ("random", "heuristic")
    ]
    assert scores[1] > 2 * scores[0] > 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train --env 3m --alg qmix", "battle:3m"),
        ("train --env battle:3m --alg qmix --set lr", "KEY=VALUE"),
        ("train --config missing.yaml", "missing.yaml"),
        ("evaluate random", "--env"),
        ("evaluate random --env battle:3m --episodes 0", "episodes=0"),
        ("evaluate random --env battle:3m --set lr=1", "env.lr"),
        ("evaluate heuristic --env game:two_step", "no built-in heuristic"),
    ],
)
def test_a_mistake_exits_with_2_and_a_short_message(marl_command, line, message):
    code, out, error = marl_command(line)
    assert (code, out) == (2, "")
    assert message in error and error.count("\n") == 1


def test_list_names_every_algorithm_and_the_built_in_tasks(marl_command):
    code, out, _ = marl_command("list")
    assert code == 0
    assert {*ALGORITHMS, "battle:MMM2", "game:two_step", "sport:tennis"} <= set(
        out.replace(",", " ").split()
    )


def test_a_terminal_gets_a_bar_with_speed_and_win_rate(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    bar = console_reporter(1000)
    bar.say("in [red]runs")
    bar.on_evaluation(None, {"eval_win_rate": 0.75, "eval_return": 3.0})
    for steps in (100, 200, 300):
        bar.advance(SimpleNamespace(steps=steps, unit="steps"))
    bar.on_end(None)

    assert isinstance(bar, ProgressBar)
    for text in ("[red]runs", "300/1,000", "75%", "steps/s"):
        assert text in terminal.getvalue()
