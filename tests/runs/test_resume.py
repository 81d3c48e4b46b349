import errno
import json
import os
import shutil
import signal
import sys
from functools import wraps
from multiprocessing import get_context

import numpy as np
import pytest
import torch

import marl
from marl.algorithms import find_recipe
from marl.algorithms.q_learning.core import QLearner
from marl.cli.main import main
from marl.runs.recorder import Recorder
from marl.runs.trial import Noise
from marl.store import storage
from marl.training.collect import Collector
from marl.training.runner import Runner
from marl.training.signals import Interrupted
from tests.runs.helpers import ONLINE, contents, outcome, small_run, small_settings

TASKS = {
    "discrete": ("battle:3m", {}),
    "continuous": ("sport:tennis", {}),
    "parameterised": ("sport:half_field", {"env.horizon": 20}),
}
ONE_KIND = {"happo": "continuous", "trpo": "discrete", "hatrpo": "discrete", "mat": "continuous"}
CASES = [
    (alg, *TASKS[kind])
    for alg in ONLINE
    for kind in find_recipe(alg).action_kinds
    if kind in TASKS and kind == ONE_KIND.get(alg, kind)
]
CASES += [("qmix", "game:rendezvous", {"her": 2, "env.horizon": 12})]
CASES += [("qmix", "battle:3m", {"priority": 0.6})]
TRUSTED = {"model.tolerance": 100, "model.warmup": 2, "model.fits": 0.3, "model.updates": 0.5}
CASES += [
    (alg, env, {"model": model, "model.hidden": 8, "buffer_episodes": 20, **TRUSTED})
    for alg, env, model in [("qmix", "battle:3m", "ensemble"), ("maddpg", "battle:3m", "gan")]
]


def status(folder):
    return json.loads((folder / "run.json").read_text())["status"]


@pytest.mark.parametrize(("alg", "env", "settings"), CASES)
def test_an_interrupted_run_continues_bit_for_bit(tmp_path, monkeypatch, alg, env, settings):
    small_run(tmp_path / "whole", alg, env, 600, settings)
    play, calls = Collector.play, []

    def play_until_interrupted(self, *arguments, **options):
        if not isinstance(self.env, Noise):  # a trial on noise comes before the run
            calls.append(1)
            if len(calls) in (5, 9):
                signal.raise_signal(signal.SIGINT)
        return play(self, *arguments, **options)

    monkeypatch.setattr(Collector, "play", play_until_interrupted)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            small_run(tmp_path / "broken", alg, env, 600, settings)
        assert status(tmp_path / "broken") == "interrupted"
    shutil.move(tmp_path / "broken", tmp_path / "moved away")
    torch.manual_seed(5)
    small_run(tmp_path / "moved away", alg, env, 600, settings)

    assert outcome(tmp_path / "moved away") == (whole := outcome(tmp_path / "whole"))
    assert "model" not in settings or float(whole["metrics"][-2]["model_share"]) > 0


def victim(command, number, prefix, count):
    """Run a command, in a process that signals itself just before its Nth replacement of a file.

    The new content is then on disk under a temporary name, and the checkpoint is half made.
    """
    replace, seen = os.replace, []

    def replace_or_signal(source, target):
        if os.path.basename(target).startswith(prefix):
            seen.append(target)
            if len(seen) == count:
                os.kill(os.getpid(), number)
        replace(source, target)

    os.replace, sys.argv = replace_or_signal, ["marl", *command]
    main()


def test_real_signals_during_saves_lose_nothing(tmp_path, capfd, safeguards):
    small_run(tmp_path / "whole", steps=1500)
    out = tmp_path / "signalled"
    settings = small_settings("qmix", checkpoint_seconds=0)
    command = ["train", "--env=battle:3m", "--alg=qmix", "--steps=1500", f"--out={out}"]
    command += [f"--set={key}={value}" for key, value in settings.items()]
    for number, file, count, code in [
        (signal.SIGKILL, "state", 4, -9),
        (signal.SIGTERM, "replay", 2, 143),
        (signal.SIGINT, "state", 3, 130),
        (signal.SIGKILL, "evaluate_itr", 4, -9),
    ]:
        process = get_context("fork").Process(target=victim, args=(command, number, file, count))
        process.start()
        process.join()
        said = capfd.readouterr().err
        assert process.exitcode == code, said
        assert "qmix on battle:3m" in said and "Traceback" not in said
        assert status(out) == ("running" if code < 0 else "interrupted")

    small_run(out, steps=1500)

    assert outcome(out) == outcome(tmp_path / "whole")
    assert not list(out.rglob("*.partial"))


def test_the_seed_determines_the_run_and_evaluation_does_not_affect_training(tmp_path):
    small_run(tmp_path / "a")
    small_run(tmp_path / "other seed", seed=1)
    small_run(tmp_path / "evaluated more", settings={"eval_every": 20, "eval_episodes": 5})
    marl.train(config=tmp_path / "a" / "config.yaml", out=tmp_path / "repeated", quiet=True)

    final = {folder.name: outcome(folder)["final.safetensors"] for folder in tmp_path.iterdir()}

    assert outcome(tmp_path / "repeated") == outcome(tmp_path / "a")
    assert final["evaluated more"] == final["a"] != final["other seed"]


def test_more_steps_extend_a_run_and_keep_the_schedules_that_it_was_given(tmp_path):
    first = small_run(tmp_path / "extended", steps=300, settings={"schedule_steps": 300})
    longer = small_run(tmp_path / "extended", steps=700, settings={"schedule_steps": 300})
    small_run(tmp_path / "whole", steps=700, settings={"schedule_steps": 300})

    assert first.steps < 700 <= longer.steps
    assert np.array_equal(
        longer.episodes_rewards[: len(first.evaluate_itr)], first.episodes_rewards
    )
    assert outcome(tmp_path / "extended") == outcome(tmp_path / "whole")


def test_repeating_a_finished_run_changes_nothing(tmp_path):
    first = small_run(tmp_path)
    before = contents(tmp_path)
    assert small_run(tmp_path).steps == small_run(tmp_path, steps=100).steps == first.steps
    assert contents(tmp_path) == before


def test_a_checkpoint_writes_only_new_episodes_and_drops_old_ones(tmp_path, monkeypatch):
    written, write = [], storage.write_atomic
    monkeypatch.setattr(
        storage, "write_atomic", lambda path, *rest: written.append(path.stem) or write(path, *rest)
    )
    small_run(tmp_path, steps=600, settings={"checkpoint_seconds": 0})

    parts = [name for name in written if name.startswith("replay")]
    assert parts == [f"replay-{3 * i}-{3 * i + 3}" for i in range(len(parts))]
    assert len(parts) > 4 == len(list(tmp_path.glob("checkpoint/replay-*")))


@pytest.mark.parametrize("victim", ["state*", "replay*"])
@pytest.mark.parametrize("damage", ["cut", "flip"])
def test_a_damaged_checkpoint_is_named_and_nothing_is_overwritten(tmp_path, victim, damage):
    small_run(tmp_path)
    file = next((tmp_path / "checkpoint").glob(victim))
    data = file.read_bytes()
    file.write_bytes(data[:-40] if damage == "cut" else data[:-1] + bytes([data[-1] ^ 1]))
    before = contents(tmp_path)

    with pytest.raises(marl.UserError, match=f"{file.name} is missing, cut short or damaged"):
        small_run(tmp_path, steps=900)
    assert contents(tmp_path) == before


def test_a_nan_loss_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path, monkeypatch):
    small_run(tmp_path / "whole", steps=600)
    losses = QLearner.losses

    @wraps(losses)  # with a user's losses, the learner would not rescale its values
    def spoiled(learner, batch):
        factor = np.nan if learner.tally.updates > 5 else 1
        return {name: factor * loss for name, loss in losses(learner, batch).items()}

    with monkeypatch.context() as patch:
        patch.setattr(QLearner, "losses", spoiled)
        with pytest.raises(marl.RunError, match=r"(?s)loss became NaN.*from step [1-9].* is kept"):
            small_run(tmp_path / "run", steps=600, settings={"checkpoint_seconds": 0})
    assert status(tmp_path / "run") == "failed"

    small_run(tmp_path / "run", steps=600)
    assert outcome(tmp_path / "run") == outcome(tmp_path / "whole")


def test_a_full_disk_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path, monkeypatch):
    small_run(tmp_path / "whole", steps=600)
    rollout = Runner.train_on_rollout

    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:

        def fill_disk_midway(runner):
            rollout(runner)
            if runner.rollouts == 3:
                patch.setattr(os, "fsync", no_space)

        patch.setattr(Runner, "train_on_rollout", fill_disk_midway)
        with pytest.raises(marl.RunError, match=r"(?s)is full.*from step [1-9].* is kept"):
            small_run(tmp_path / "run", steps=600, settings={"checkpoint_seconds": 0})

    assert not list(tmp_path.rglob("*.partial"))
    small_run(tmp_path / "run", steps=600)
    assert outcome(tmp_path / "run") == outcome(tmp_path / "whole")


def test_a_disk_that_fills_while_an_interrupted_run_is_saved_is_named(tmp_path, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def interrupt(runner):
        monkeypatch.setattr(os, "fsync", no_space)
        raise Interrupted

    monkeypatch.setattr(Runner, "train_on_rollout", interrupt)
    with pytest.raises(marl.RunError, match=r"(?s)is full.*from step 0 is kept"):
        small_run(tmp_path)


def test_a_signal_while_a_finished_run_is_confirmed_is_an_ordinary_one(tmp_path, monkeypatch):
    small_run(tmp_path, steps=1)
    monkeypatch.setattr(Recorder, "versions", lambda _: signal.raise_signal(signal.SIGINT) or {})
    with pytest.raises(KeyboardInterrupt):
        small_run(tmp_path, steps=1, stop_at_return=-1)


@pytest.mark.usefixtures("safeguards")
def test_a_runs_outputs_reach_the_disk_before_it_is_marked_finished(tmp_path, monkeypatch):
    synced, fsync = set(), os.fsync
    monkeypatch.setattr(
        os, "fsync", lambda file: synced.add(identity(os.fstat(file))) or fsync(file)
    )

    def identity(stat):
        return stat.st_ino, stat.st_mtime_ns

    small_run(tmp_path, steps=1)
    outputs = [*tmp_path.glob("*.npy"), *tmp_path.glob("*.safetensors"), tmp_path / "metrics.csv"]
    assert len(outputs) == 6 and {identity(file.stat()) for file in outputs} <= synced
