import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

import marl
from marl.common.files import read_yaml
from marl.sweeps import child
from marl.sweeps.conduct import Sweep
from marl.sweeps.worker import Worker, request
from tests.sweeps.helpers import assert_same_run, record, wait_until, write_mixer

SCRIPT = """
import sys
import marl
from tests.envs.outside.toys import Walk

print("the script runs")

def make():
    print("so does the factory")
    return Walk()

result = marl.sweep(env=make, alg="vdn", seeds=2, steps=40, workers=1)
assert "torch" not in sys.modules
print("seeds:", result.table.seeds.tolist())
"""

TROUBLE = """
import os
def disturb(calls, trouble):
    if calls > 12 and trouble == "raise":
        raise KeyError("my bug")
    if calls > 12 and trouble == "die":
        os._exit(7)
"""


def test_from_a_script_without_a_main_guard(tmp_path, pytestconfig):
    (tmp_path / "script.py").write_text(SCRIPT)
    variables = os.environ | {"PYTHONPATH": str(pytestconfig.rootpath)}
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, env=variables, capture_output=True, text=True
    )
    assert done.stdout.splitlines() == ["the script runs", "seeds: [2]"], done.stderr
    assert (tmp_path / "results/comparison.png").exists()


@pytest.mark.usefixtures("workers_in_process")
def test_one_bad_run_keeps_all_from_starting(tmp_path):
    with pytest.raises(marl.UserError, match=r"(?s)Invalid lr.*No run was started"):
        marl.sweep(
            env="game:two_step", alg="vdn", settings={"lr": [1, -1]}, out=tmp_path, workers=1
        )
    assert not any(tmp_path.iterdir())


def test_failed_runs_do_not_stop_the_others_and_set_the_exit_code(tmp_path):
    write_mixer(tmp_path, TROUBLE)
    command = [sys.executable, "-m", "marl", "sweep", "--env", "game:two_step", "--seeds", "1"]
    command += ["--alg", "py:mixer.py:Sum", "--set", "mixer.trouble=die,raise,none"]
    done = subprocess.run(
        [*command, "--steps", "900"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1, done.stderr
    for words in "2 of 3 runs failed", "KeyError: 'my bug'", "died (exit code 7)":
        assert words in done.stderr
    assert "Traceback" not in done.stderr
    folders = {
        read_yaml(run / "config.yaml")["mixer"]["trouble"]: run
        for run in tmp_path.glob("results/*/*/seed-0")
    }
    statuses = {trouble: record(run)["status"] for trouble, run in folders.items()}
    assert statuses == {"die": "failed", "raise": "failed", "none": "finished"}
    assert record(folders["none"])["steps"] >= 900
    assert "disturbance.py" in (folders["raise"] / "train.log").read_text()
    assert (tmp_path / "results/comparison.csv").exists()


def gone(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.usefixtures("workers_in_process")
def test_signals_save_the_runs_leave_no_orphans_and_the_sweep_continues(tmp_path):
    settings = {"schedule_steps": 1000, "eval_every": 400, "checkpoint_seconds": 0.2}
    command = [sys.executable, "-m", "marl", "sweep", "--env", "game:rendezvous", "--alg", "vdn"]
    command += ["--seeds", "1", "--steps", "100000000", "--out", str(tmp_path / "sweep")]
    command += [f"--set={key}={value}" for key, value in settings.items()]

    def state():
        return next(map(record, tmp_path.glob("sweep/*/*/seed-0")), {})

    stops = [(os.killpg, signal.SIGINT, 130), (os.killpg, signal.SIGUSR1, 128 + signal.SIGUSR1)]
    for send, number, code in [*stops, (os.kill, signal.SIGKILL, -9)]:
        before = state().get("steps", 0)
        with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as sweep:
            try:
                wait_until(lambda: state().get("steps", 0) > before or sweep.poll())  # noqa: B023
                assert sweep.poll() is None, sweep.stderr.read()
                family = psutil.Process(sweep.pid).children(recursive=True)
                send(sweep.pid, number)
                assert sweep.wait(120) == code
                assert number == signal.SIGKILL or state()["status"] == "interrupted"
                assert family
                wait_until(lambda: all(map(gone, family)))  # noqa: B023
                assert b"Traceback" not in sweep.stderr.read()
            finally:
                sweep.kill()
        assert state()["status"] == "interrupted"

    run = {"env": "game:rendezvous", "alg": "vdn", "steps": state()["steps"] + 100}
    sweep = Sweep(None, run | {"seeds": 1}, settings, tmp_path / "sweep", {})
    sweep.run(quiet=True)
    unbroken = marl.train(**run, settings=settings, out=tmp_path / "unbroken", quiet=True)
    assert_same_run(sweep.jobs[0].plan.out, unbroken.path)

    log = (sweep.jobs[0].plan.out / "train.log").read_text()
    assert log.count("Continuing from") == 3
    sweep.run(quiet=True)
    assert [job.state for job in sweep.jobs] == ["done before"]
    assert (sweep.jobs[0].plan.out / "train.log").read_text() == log


@pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")
def test_a_busy_worker_leaves_even_if_a_library_took_its_sigterm(tmp_path):
    def deaf():
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        (tmp_path / "deaf").touch()
        time.sleep(0.5)

    class Deafens:
        def __reduce__(self):
            return deaf, ()

    worker = Worker()
    worker.ask(request("check", Deafens()))
    wait_until((tmp_path / "deaf").exists)
    worker.stop()
    process = worker._process
    worker.join()
    assert gone(process)


@pytest.mark.usefixtures("workers_in_process")
def test_a_folders_comparison_holds_all_its_sweeps_and_spares_a_users_file(tmp_path):
    (tmp_path / "comparison.csv").write_text("mine")
    for lr in 0.01, 0.02:
        run = {"env": "game:two_step", "alg": "vdn", "steps": 1, "lr": lr, "seed": 0}
        marl.train(settings=run, out=child.check(run, tmp_path).out, quiet=True)
    result = marl.sweep(settings=run, out=tmp_path, workers=1, quiet=True)
    assert len(result.table) == 1
    table = (tmp_path / "comparison-2.csv").read_text()
    assert "lr=0.01" in table and "lr=0.02" in table
    assert (tmp_path / "comparison.csv").read_text() == "mine"
