import sys

import pytest

import marl


def train(folder, steps, **settings):
    settings |= {"eval_every": 64}
    return marl.train(
        "game:two_step", "iql", steps=steps, out=folder, settings=settings, quiet=True
    )


def test_tensorboard_gets_every_evaluation_of_a_continued_run(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    train(tmp_path, 64, tensorboard=True)
    run = train(tmp_path, 192, tensorboard=True)
    logged = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("eval_return")
    assert [event.step for event in logged] == run.evaluate_itr.tolist()
    assert [event.value for event in logged] == pytest.approx(run.episodes_rewards.mean(axis=1))


def test_wandb_gets_the_rows_under_one_id_and_changes_nothing(tmp_path, monkeypatch):
    for name in "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR":
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setenv("WANDB_MODE", "offline")
    wandb = pytest.importorskip("wandb")
    rows, log = [], wandb.Run.log

    def spy(run, row):
        rows.append((run.id, run.config["alg"], row["steps"]))
        log(run, row)

    monkeypatch.setattr(wandb.Run, "log", spy)
    try:
        train(tmp_path / "logged", 64, wandb_project="test", schedule_steps=64)
        run = train(tmp_path / "logged", 128, wandb_project="test", schedule_steps=64)
    finally:
        wandb.teardown()
    assert rows == [(rows[0][0], "iql", steps) for steps in run.evaluate_itr]
    assert len(list(run.path.glob("wandb/offline-run-*/*.wandb"))) >= 1

    plain = train(tmp_path / "plain", 128, schedule_steps=64)
    assert (plain.path / "final.safetensors").read_bytes() == (
        run.path / "final.safetensors"
    ).read_bytes()
    assert not {"wandb", "tensorboard"} & {path.name for path in plain.path.iterdir()}


def test_a_missing_logger_is_named_before_training(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(marl.UserError, match=r"\[wandb\]"):
        train(tmp_path / "run", 64, wandb_project="test")
    assert not (tmp_path / "run").exists()
