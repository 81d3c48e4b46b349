import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from marl.training import signals
from marl.training.collect import Collector
from marl.training.runner import Runner
from tests.runs.helpers import outcome, small_run

pytestmark = [
    pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals"),
    pytest.mark.usefixtures("safeguards"),
]


def run(out):
    return small_run(out, "vdn", "game:two_step", 60)


def record(folder):
    content = json.loads((folder / "run.json").read_text())
    return content["status"], content["steps"]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("marl.analysis.run_plot.draw_run", lambda *arguments: b"")
        return outcome(run(tmp_path_factory.mktemp("unbroken")).path)


def at_fifth_call(patch, owner, name, action):
    method, calls = getattr(owner, name), []

    def disturbed(*arguments, **options):
        calls.append(1)
        if len(calls) == 5:
            action()
        return method(*arguments, **options)

    patch.setattr(owner, name, disturbed)


@pytest.mark.parametrize("name", ["SIGHUP", "SIGUSR1", "SIGPIPE"])
def test_a_warning_or_a_closed_pipe_saves_the_run(tmp_path, unbroken, name):
    number = getattr(signal, name)
    reader, writer = os.pipe()
    os.close(reader)
    previous = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may be under nohup

    def stop():
        print("lost", flush=True) if name == "SIGPIPE" else signal.raise_signal(number)

    with open(writer, "w") as closed, pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdout", closed)
        at_fifth_call(patch, Runner, "train_on_rollout", stop)
        with pytest.raises(SystemExit, match=str(128 + number)):
            run(tmp_path)
    signal.signal(signal.SIGHUP, previous)
    assert record(tmp_path) == ("interrupted", 24)
    assert outcome(run(tmp_path).path) == unbroken


def test_nohup_is_respected(tmp_path, monkeypatch):
    at_fifth_call(monkeypatch, Collector, "play", lambda: signal.raise_signal(signal.SIGHUP))
    previous = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        run(tmp_path)
    finally:
        signal.signal(signal.SIGHUP, previous)
    assert record(tmp_path) == ("finished", 60)


def hang():
    signal.raise_signal(signal.SIGTERM)
    time.sleep(300)


def hang_and_catch_everything():
    with suppress(BaseException):
        hang()


@pytest.mark.parametrize(
    ("owner", "name", "action"),
    [
        (Collector, "play", hang),
        (Runner, "_check_finite", hang),  # the weights have moved, and the counts have not
        (Runner, "_check_finite", hang_and_catch_everything),
    ],
)
def test_without_a_safe_point_the_last_checkpoint_stands(tmp_path, unbroken, owner, name, action):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match="143"):
        patch.setattr(signals, "GRACE_SECONDS", 0.05)
        at_fifth_call(patch, owner, name, action)
        run(tmp_path)
    assert record(tmp_path) == ("interrupted", 0)
    assert outcome(run(tmp_path).path) == unbroken


def test_a_slow_save_is_waited_for(tmp_path, monkeypatch):
    monkeypatch.setattr(signals, "GRACE_SECONDS", 0.05)
    stopper, saved = signals.Signals(tmp_path / "run.json"), []
    with pytest.raises(SystemExit), stopper.deferred(), stopper.saving():
        signal.raise_signal(signal.SIGTERM)
        time.sleep(0.5)
        saved.append(True)
    assert saved


HOLDS_THE_GIL = """
import ctypes, pathlib, signal
from marl.training import signals
signals.GRACE_SECONDS = 0.05
stopper = signals.Signals(pathlib.Path("run.json"))
with stopper.deferred(), stopper.owning_folder():
    signal.raise_signal(signal.SIGTERM)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG])  # as code that retries on EINTR
    ctypes.PyDLL(None).sleep(300)
"""


def test_a_hang_in_compiled_code_is_ended_with_a_true_status(tmp_path, pytestconfig):
    (tmp_path / "run.json").write_text('{"status": "running", "steps": 7}')
    variables = os.environ | {"PYTHONPATH": str(pytestconfig.rootpath)}
    done = subprocess.run([sys.executable, "-c", HOLDS_THE_GIL], cwd=tmp_path, env=variables)
    assert done.returncode == -signal.SIGKILL
    assert record(tmp_path) == ("interrupted", 7)


def terminate_self():
    signal.raise_signal(signal.SIGTERM)


def test_an_environments_forked_helper_can_be_terminated_without_stopping_the_run(tmp_path):
    stopper = signals.Signals(tmp_path / "run.json")
    previous = signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with stopper.deferred():
        helper = multiprocessing.get_context("fork").Process(target=terminate_self)
        helper.start()
        helper.join()
    signal.signal(signal.SIGTERM, previous)
    assert helper.exitcode == -signal.SIGTERM
