"""Users' files and the machine's failures, across the commands that write."""

import errno
import os
import sys

import pytest

from tests.runs.helpers import command

WATCH = "watch random --env game:rendezvous"


@pytest.fixture(autouse=True)
def in_a_folder_with_a_curve(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "curve.csv").write_text("step,return\n0,1\n10,2\n")


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (WATCH, "watch.gif"),
        (WATCH, "watch.trajectory.json"),
        ("export some-run", "policy.onnx"),
        ("compare curve.csv", "comparison.png"),
        ("compare curve.csv --out a.md --out b.tex", "b.tex"),
    ],
)
def test_a_users_file_is_refused_before_anything_is_written(tmp_path, capsys, line, name):
    (tmp_path / name).write_text("mine")
    code, _, error = command(line, capsys)
    assert code == 2 and name in error
    assert (tmp_path / name).read_text() == "mine"
    assert set(os.listdir()) == {"curve.csv", name}


@pytest.mark.parametrize("line", [WATCH, "compare curve.csv --out a.md"])
def test_a_command_may_be_repeated(capsys, line):
    assert [command(line, capsys)[0] for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(
    ("number", "words"),
    [(errno.ENOSPC, "is full"), (errno.EROFS, "Read-only"), (errno.EACCES, "Permission denied")],
)
@pytest.mark.parametrize(
    "line", [WATCH, "compare curve.csv --out a.md", "train --env game:two_step --alg vdn --steps 1"]
)
def test_a_failed_write_is_one_line(capsys, monkeypatch, line, number, words):
    def fail(*paths):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(os, "replace", fail)
    code, _, error = command(line, capsys)
    assert code == (1 if number == errno.ENOSPC else 2)
    assert words in error.splitlines()[-1] and ".partial" not in error


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_printing_to_a_full_disk_is_an_error(capsys):
    with open("/dev/full", "w") as full, pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        code, _, error = command("compare curve.csv --json", capsys)
    assert code == 1 and "is full" in error
