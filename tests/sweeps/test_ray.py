"""A real Ray cluster of two nodes, on the loopback interface."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import psutil
import pytest

import marl
from marl.sweeps import child
from tests.sweeps.helpers import assert_same_run, record, wait_until, write_mixer

pytestmark = pytest.mark.skipif(
    find_spec("ray") is None or sys.platform != "linux", reason="needs Ray on Linux"
)

# On the node that is to be removed, a run stops in mid-course and says so.
STALL = """
import os, pathlib, time
def disturb(calls, trouble):
    if calls > 20 and (marker := os.environ.get("DOOMED")):
        pathlib.Path(marker + ".new").write_text(str(os.getpid()))
        os.rename(marker + ".new", marker)
        time.sleep(300)
"""


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory(prefix="r") as folder:
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps Ray to 127.0.0.1
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))  # so none is saved in ~/.ray
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("RAY_memory_monitor_refresh_ms", "0")
        from ray._private.node import Node
        from ray.cluster_utils import Cluster

        # Even with the dashboard and usage statistics off, this process would ask cloud
        # providers' metadata services where it is running.
        patch.setattr(Node, "start_api_server", lambda *args, **options: None)
        handler = signal.getsignal(signal.SIGTERM)
        nodes = Cluster()
        try:
            quick = {"health_check_period_ms": 500, "health_check_initial_delay_ms": 0}
            add_node(nodes, include_dashboard=False, no_monitor=True, _system_config=quick)
            yield nodes
        finally:
            nodes.shutdown()
            signal.signal(signal.SIGTERM, handler)


def add_node(cluster, **options):
    options |= {"num_cpus": 1, "memory": 2**31, "object_store_memory": 80 * 2**20}
    return cluster.add_node(node_ip_address="127.0.0.1", include_log_monitor=False, **options)


def test_the_cluster_listens_on_loopback_only(cluster):
    family = psutil.Process().children(recursive=True)
    pids = {process.pid for process in family}
    sockets = [link for link in psutil.net_connections() if link.pid in pids]
    listening = {link.laddr.ip for link in sockets if link.status == psutil.CONN_LISTEN}
    assert listening
    assert listening <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


def test_losing_a_node_mid_run_changes_no_curve(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "code").mkdir()
    write_mixer(tmp_path / "code", STALL)
    grid = {"env": "game:rendezvous", "alg": "py:code/mixer.py:Sum", "seeds": 2, "steps": 4000}
    grid |= {"settings": {"eval_every": 500, "checkpoint_seconds": 0, "n_envs": 4}, "quiet": True}
    for seed in 0, 1:
        run = (
            {key: grid[key] for key in ("env", "alg", "steps")} | grid["settings"] | {"seed": seed}
        )
        marl.train(settings=run, out=child.check(run, tmp_path / "alone").out, quiet=True)

    marker = tmp_path / "stalled"
    with monkeypatch.context() as patch:
        patch.setenv("DOOMED", str(marker))
        doomed = add_node(cluster)

    def remove_node():
        wait_until(lambda: marker.exists() or finished)
        if marker.exists():
            for file in (tmp_path / "code").glob("*.py"):
                file.unlink()  # from here on, only the shipped copies exist
            run = psutil.Process(int(marker.read_text()))
            run.suspend()  # a lost machine saves nothing
            cluster.remove_node(doomed, allow_graceful=False)
            if run.is_running():
                run.kill()

    finished = False
    with ThreadPoolExecutor(1) as pool:
        removal = pool.submit(remove_node)
        try:
            result = marl.sweep(**grid, out="ray", ray=cluster.address)
        finally:
            finished = True
        removal.result()

    assert result.table.seeds.tolist() == [2]
    folders = sorted(tmp_path.glob("ray/*/*/seed-*"))
    logs = "".join((folder / "train.log").read_text() for folder in folders)
    assert logs.count("Continuing from step") == 1
    assert "Continuing from step 0" not in logs
    for folder in folders:
        assert record(folder)["status"] == "finished"
        assert_same_run(folder, tmp_path / "alone" / folder.relative_to(tmp_path / "ray"))


def test_the_runs_of_a_killed_sweep_are_saved(cluster, tmp_path):
    command = [sys.executable, "-m", "marl", "sweep", "--env=game:rendezvous", "--alg=vdn"]
    command += ["--seeds=1", "--steps=100000000", f"--ray={cluster.address}", f"--out={tmp_path}"]

    def status():
        return next(map(record, tmp_path.glob("*/*/seed-0")), {}).get("status")

    with subprocess.Popen(command) as sweep:
        try:
            wait_until(lambda: status() or sweep.poll())
        finally:
            sweep.kill()
    wait_until(lambda: status() != "running", 60)
    assert status() == "interrupted"


def test_a_ray_that_the_user_has_started_is_used_and_left_running(cluster, tmp_path, monkeypatch):
    import ray

    monkeypatch.chdir(tmp_path)
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/__init__.py").write_text("WORD = 'both arrived'")
    (tmp_path / "env.py").write_text(
        "import importlib, marl\n"
        "word = importlib.import_module('the' + 'irs').WORD\n"
        "raise marl.UserError(f'{word} in {__file__}')"
    )
    ray.init(address=cluster.address, runtime_env={"py_modules": [str(tmp_path / "theirs")]})
    try:
        shutil.rmtree("theirs")
        with pytest.raises(marl.UserError, match=r"both arrived in .*marl_shipment"):
            marl.sweep(env="py:env.py:Env", alg="vdn", seeds=1, ray=cluster.address)
        assert ray.is_initialized()
    finally:
        ray.shutdown()


def test_a_machine_outside_the_cluster_is_told_so(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(psutil, "process_iter", lambda attributes: [])
    with pytest.raises(marl.UserError, match="not one of its nodes"):
        marl.sweep(env="game:two_step", alg="vdn", out=tmp_path, ray=cluster.address)


def test_a_folder_that_nodes_cannot_see_is_refused(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # so this path leads elsewhere in the node's processes
    with pytest.raises(marl.UserError, match="does not see"):
        marl.sweep(env="game:two_step", alg="vdn", out="/proc/self/cwd/runs", ray=cluster.address)
    assert os.listdir(tmp_path / "runs") == []


def test_a_request_that_no_node_can_meet_is_refused(cluster, tmp_path):
    with pytest.raises(marl.UserError, match=r"0\.5 GPUs"):
        marl.sweep(env="game:two_step", alg="vdn", out=tmp_path, ray=cluster.address, gpus=0.5)


def test_cuda_is_refused_by_a_cluster_without_a_gpu(cluster, tmp_path):
    with pytest.raises(marl.UserError, match="No node of the cluster has a GPU"):
        marl.sweep(env="game:two_step", alg="vdn", device="cuda", out=tmp_path, ray=cluster.address)


def test_an_address_without_a_cluster_is_refused(tmp_path):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(marl.UserError, match="No Ray cluster answers"):
            marl.sweep(env="game:two_step", alg="vdn", out=tmp_path, ray=address)
