import json
import os
import time
from concurrent.futures import Future
from contextlib import redirect_stderr
from unittest.mock import patch

import numpy as np

from marl.sweeps import child

# A mixer that adds, and calls `disturb(calls, trouble)` from the file beside it while it trains.
MIXER = """
import os
from torch import nn
import marl
from disturbance import disturb

class Settings(marl.Config):
    trouble: str = "none"

class Sum(nn.Module):
    def __init__(self, config: Settings, spec):
        super().__init__()
        self.trouble, self.calls = config.trouble, 0

    def forward(self, q, context):
        if "MARL_CORES" in os.environ:  # set once a sweep has begun to train
            self.calls += 1
            disturb(self.calls, self.trouble)
        return q.sum(dim=-1)
"""


class InProcessWorker:
    """Answers a sweep's requests as its child process would, with a run's log where it belongs."""

    def ask(self, packed):
        answer = Future()
        with open(2, "w", 1, closefd=False) as log, redirect_stderr(log), patch.dict(os.environ):
            answer.set_result(child.answer(packed))
        return answer

    def stop(self):
        """There is no process to end."""

    join = kill = stop


def write_mixer(folder, disturbance):
    (folder / "mixer.py").write_text(MIXER)
    (folder / "disturbance.py").write_text(disturbance)


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def record(folder):
    path = folder / "run.json"
    return json.loads(path.read_text()) if path.exists() else {}


def assert_same_run(one, other):
    for name in "evaluate_itr.npy", "episodes_rewards.npy":
        np.testing.assert_array_equal(np.load(one / name), np.load(other / name))
    assert (one / "final.safetensors").read_bytes() == (other / "final.safetensors").read_bytes()
