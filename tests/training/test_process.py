import sys

import psutil
import pytest

import marl


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
@pytest.mark.parametrize(("name", "counted"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_a_replay_buffer_beyond_ulimit_is_refused(tmp_path, name, counted):
    from marl.runs.planning import plan_run

    settings = {"env": "gym:CartPole-v1", "alg": "iql", "steps": 10**9}
    settings |= {"buffer_episodes": 10**6, "buffer_steps": 2 * 10**7}
    needed = plan_run(settings, root=tmp_path).replay_bytes
    process, kind = psutil.Process(), getattr(psutil, name)
    soft, hard = process.rlimit(kind)
    process.rlimit(kind, (getattr(process.memory_info(), counted) + needed // 2, hard))
    try:
        with pytest.raises(marl.UserError, match="buffer_episodes"):
            plan_run(settings, root=tmp_path)
    finally:
        process.rlimit(kind, (soft, hard))
