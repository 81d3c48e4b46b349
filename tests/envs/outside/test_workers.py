"""Worker processes: the same episodes, clear failures and no orphans."""

import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

from marl import RunError, UserError
from marl.common.plugins import CODE_COPY
from marl.envs import make_env, workers
from marl.envs.outside import pool
from tests.envs.outside.playing import assert_same, descendants, is_running, play, wait_until
from tests.envs.outside.toys import Corridor, Walk


@pytest.fixture(autouse=True)
def no_process_is_left():
    before = descendants()
    yield
    assert descendants() <= before


@pytest.mark.parametrize(
    ("name", "options"),
    [
        (Walk, {"noise": "global", "win_key": "scored"}),
        (Corridor, {}),
        ("pettingzoo:mpe2.simple_tag_v4", {"team": "agent", "max_cycles": 4}),
    ],
)
def test_workers_give_the_same_episodes_at_any_batch_size(name, options):
    here = make_env(name, options | {"workers": 0})
    with make_env(name, options | {"workers": 2}) as there:
        assert (there.spec, there.notes) == (here.spec, here.notes)
        for seeds in ([1, 2, 3, 4, 5], [6], [7, 8]):
            assert_same(play(there, seeds), play(here, seeds))


def test_auto_follows_the_cost_of_a_step_but_is_recorded_as_typed(monkeypatch):
    monkeypatch.setattr(pool, "SLOW_STEP_SECONDS", 1e9)
    cheap = make_env(Walk)
    monkeypatch.setattr(pool, "SLOW_STEP_SECONDS", 0)
    slow = make_env(Walk)
    assert cheap.n_workers == 0 < slow.n_workers
    assert cheap.options == slow.options and slow.options["workers"] == "auto"


def test_a_factory_that_cannot_travel_stays_here_unless_workers_were_asked_for(monkeypatch):
    monkeypatch.setattr(pool, "SLOW_STEP_SECONDS", 0)
    lock = threading.Lock()

    def factory():
        with lock:
            return Walk()

    assert len(play(make_env(factory), [0])) == 7
    with pytest.raises(UserError, match=r"env.workers=0"):
        make_env(factory, {"workers": 1})


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("raise", RunError, r"toys.py.*go_wrong.*lost my keys"),
        ("exit", RunError, r"died \(exit code 7\)"),
        ("segfault", RunError, r"died \(Segmentation fault.*toys.py.*go_wrong"),
        ("hang", RunError, r"hung.*env.worker_timeout.*toys.py.*go_wrong"),
        ("nan", UserError, r"'right_1', step 3"),
    ],
)
def test_a_failing_worker_is_reported_and_ended(fault, error, message):
    options = {"fault": fault, "workers": 1, "worker_timeout": 2 if fault == "hang" else 60}
    with pytest.raises(error, match=f"(?s){message}"):
        play(make_env(Walk, options), [1, 100])


def test_signals_meant_for_the_trainer_leave_workers_running():
    with make_env(Walk, {"workers": 1}) as env:
        env.reset(np.array([0]))
        for number in (signal.SIGINT, signal.SIGTERM):
            env._workers[0].process.send_signal(number)
        assert env.reset(np.array([0])).alive.all()


UNGUARDED = """
import sys
from marl.envs import make_env
from tests.envs.outside.playing import play
from tests.envs.outside.toys import Spawner

print("the script ran", flush=True)

class FromTheScript(Spawner):
    pass

note = sys.argv[1]
play(make_env(lambda: FromTheScript(note), {"workers": 1}), [100])
"""


def test_an_unguarded_script_runs_once_and_its_sigkill_leaves_no_orphan(tmp_path):
    script, note = tmp_path / "script.py", tmp_path / "note"
    script.write_text(UNGUARDED)
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([sys.executable, script, note], env=variables, **output) as parent:
        try:
            wait_until(lambda: note.exists() or parent.poll() is not None)
        finally:
            parent.kill()
        worker, its_child, has_torch = note.read_text().split()
        wait_until(lambda: not is_running(int(worker)) and not is_running(int(its_child)))
        assert parent.stdout.read().count(b"the script ran") == 1 and has_torch == "False"


def test_a_worker_finds_plug_ins_where_a_cluster_put_them(tmp_path, monkeypatch):
    copy = tmp_path.joinpath(*os.path.realpath("rival.py").split(os.sep))
    copy.parent.mkdir(parents=True)
    copy.write_text("def act(agent, observation):\n    return 0\n")
    monkeypatch.setenv(CODE_COPY, str(tmp_path))
    with make_env(Walk, {"team": "left", "opponents": "py:rival.py:act", "workers": 1}) as env:
        assert len(play(env, [0])) == 7


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "200000 100000"}, 2),
        ({"cpu.max": "20000 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
    ],
)
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(workers, "_CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.delenv("MARL_CORES", raising=False)
    assert workers.usable_cores() == cores
