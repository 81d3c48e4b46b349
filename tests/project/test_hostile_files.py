"""Files built to exhaust memory are refused by every reader, under a cap that they would break."""

import subprocess
import sys

import numpy as np
import pytest

from tests.common.test_files import BOMB

SCRIPT = """
import resource, psutil, marl
marl.train, marl.sweep, marl.compare, marl.parallel_env, marl.load_policy
import marl.envs.battle.env
cap = psutil.Process().memory_info().vms + 2**30
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
attempts = [lambda: marl.load_policy("huge.safetensors"), lambda: marl.compare("pickled")]
attempts += [lambda: marl.compare("huge.json"), lambda: marl.compare("deep.json")]
for name in ("bomb.yaml", "deep.yaml", "huge.yaml"):
    attempts += [
        lambda name=name: marl.train(config=name),
        lambda name=name: marl.sweep(name),
        lambda name=name: marl.parallel_env(f"battle:{name}"),
    ]
for attempt in attempts:
    try:
        attempt()
    except marl.UserError as error:
        print("refused:", " ".join(str(error).split()))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_bombs_are_refused_under_a_memory_cap(tmp_path):
    (tmp_path / "bomb.yaml").write_text(BOMB)
    (tmp_path / "deep.yaml").write_text("a: " + "[" * 100_000)
    (tmp_path / "deep.json").write_text('{"a":' * 500_000)
    for name in ("huge.yaml", "huge.json", "huge.safetensors"):
        with open(tmp_path / name, "wb") as file:
            file.truncate(4 * 2**30)  # sparse, so it takes no space
    (tmp_path / "pickled").mkdir()
    for name in ("evaluate_itr", "win_rates", "episodes_rewards"):
        np.save(tmp_path / "pickled" / name, np.array([{}, {}]), allow_pickle=True)

    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
    refusals = [line for line in done.stdout.splitlines() if line.startswith("refused:")]
    causes = ["huge.safetensors", "object", "limit", "nested"]
    causes += ["expands"] * 3 + ["nested"] * 3 + ["limit"] * 3
    for refusal, cause in zip(refusals, causes, strict=True):
        assert cause in refusal
