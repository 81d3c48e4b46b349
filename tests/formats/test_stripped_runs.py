"""Reference results are run folders without checkpoints or policies."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import marl
from tests.runs.helpers import command, contents

RUN = Path("results/reference/game-two_step/qmix/seed-0")
SAME = "--env game:two_step --alg qmix --steps 200"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    return marl.train("game:two_step", "qmix", steps=200, out=out, quiet=True)


@pytest.fixture(autouse=True)
def reference(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    RUN.mkdir(parents=True)
    for pattern in "config.yaml", "run.json", "metrics.csv", "*.npy":
        for file in trained.path.glob(pattern):
            shutil.copy(file, RUN)


@pytest.mark.parametrize(
    ("option", "folder"), [("", "results/game-two_step/qmix/seed-0"), ("--out mine", "mine")]
)
def test_its_config_repeats_the_run_in_a_new_folder(trained, capsys, option, folder):
    before = contents(RUN)
    assert command(f"train --config {RUN}/config.yaml {option}", capsys)[0] == 0

    assert contents(RUN) == before
    for name in "final.safetensors", "episodes_rewards.npy", "config.yaml":
        assert Path(folder, name).read_bytes() == (trained.path / name).read_bytes()


def test_it_is_repeated_beside_a_users_own_run_with_another_budget(trained):
    own = marl.train("game:two_step", "qmix", steps=100, quiet=True)
    again = marl.train(config=RUN / "config.yaml", quiet=True)
    assert again.path != own.path
    assert np.array_equal(again.episodes_rewards, trained.episodes_rewards)


NO_POLICY = f"no policy. To train the same run again: marl train --config {RUN}/config.yaml"
NO_CHECKPOINT = f"{RUN} holds results but no checkpoint"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"evaluate {RUN}", NO_POLICY),
        (f"watch {RUN}", NO_POLICY),
        (f"export {RUN}", NO_POLICY),
        (f"train {SAME} --init-from {RUN}", NO_POLICY),
        (f"inspect {RUN}", NO_CHECKPOINT),
        (f"train {SAME} --out {RUN}", NO_CHECKPOINT),
        (f"train {SAME} --set lr=0.1 --out {RUN}", NO_CHECKPOINT),
        (f"train --config {RUN}/config.yaml --steps 400 --out {RUN}", NO_CHECKPOINT),
        (f"train --config {RUN}", "is a folder. Name a YAML file"),
        (f"sweep {SAME} --seeds 2 --workers 1 --out results/reference", NO_CHECKPOINT),
        (f"sweep {SAME} --out {RUN}", "is a single run's folder"),
        (f"sweep {RUN}", "is a folder. Name a YAML file"),
    ],
)
@pytest.mark.usefixtures("workers_in_process")
def test_what_needs_more_than_curves_is_refused_and_changes_nothing(capsys, line, message):
    before = sorted(Path().rglob("*")), contents(Path())
    code, _, error = command(line, capsys)
    assert code == 2 and message in error
    assert (sorted(Path().rglob("*")), contents(Path())) == before


def test_curves_without_even_their_record_are_not_overwritten():
    (RUN / "run.json").unlink()
    with pytest.raises(marl.UserError, match="no checkpoint"):
        marl.train(config=RUN / "config.yaml", out=RUN)
