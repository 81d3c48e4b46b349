import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import marl
from marl.envs import make_env
from marl.networks.actors import RandomActor
from marl.runs.planning import Plan
from marl.store.storage import read_state
from marl.sweeps import child
from marl.tools.inspect import inspect_run
from marl.training.collect import Collector
from marl.training.history import History, rolling_mean
from marl.training.process import isolated_torch
from tests.runs.helpers import contents, small_run
from tests.samples import SPEC, random_episodes


def test_the_run_folder_holds_consistent_curves(tmp_path, drawing):
    result = small_run(tmp_path / "a $b$ run", steps=500, settings={"eval_episodes": 7})
    steps, wins, returns = (
        np.load(result.path / f"{name}.npy")
        for name in ("evaluate_itr", "win_rates", "episodes_rewards")
    )
    with open(result.path / "metrics.csv") as table:
        rows = list(csv.DictReader(table))
    record = json.loads((result.path / "run.json").read_text())

    assert steps[0] == 0 and steps[-1] == result.steps >= 500 and (np.diff(steps) > 0).all()
    assert wins.shape == steps.shape and returns.shape == (len(steps), 7)
    assert [int(row["steps"]) for row in rows] == steps.tolist()
    assert [float(row["eval_return"]) for row in rows] == pytest.approx(returns.mean(axis=1))
    logged = {name for name, value in rows[-1].items() if value}
    assert logged >= {"episodes", "train_return", "train_win_rate", "train_length", "loss"}
    assert logged >= {"epsilon", "grad_norm", "steps_per_second", "seconds", "value_estimate"}
    assert (record["format"], record["status"], record["threads"]) == (2, "finished", 1)
    assert {"marl", "torch", "battle"} <= set(record["versions"])
    assert np.asarray(Image.open(result.path / "curves.png")).std() > 10
    best = max(zip(wins, returns.mean(axis=1), steps, strict=True))[2]
    assert read_state(result.path / "best.safetensors")["steps"] == best
    assert read_state(result.path / "final.safetensors")["steps"] == result.steps


def test_a_task_without_wins_has_no_win_rate(tmp_path):
    result = small_run(tmp_path, env="game:two_step", steps=20)
    assert result.win_rate is None and marl.evaluate(result, episodes=3).win_rate is None
    assert not (tmp_path / "win_rates.npy").exists()
    assert "win" not in (tmp_path / "metrics.csv").read_text()


def test_qmix_learns_3m_and_stops_at_a_confirmed_target(tmp_path):
    result = marl.train("battle:3m", "qmix", stop_at_win_rate=0.6, out=tmp_path, quiet=True)
    record = json.loads((tmp_path / "run.json").read_text())

    assert result.reached_target and result.win_rates[0] < 0.6 <= result.win_rate
    assert record["confirmation"]["episodes"] == 200 and record["confirmation"]["win_rate"] >= 0.6
    assert marl.evaluate(tmp_path, episodes=200).win_rate > 0.5
    again = marl.train("battle:3m", "qmix", stop_at_win_rate=0.6, out=tmp_path, quiet=True)
    assert again.steps == result.steps


def test_a_lucky_evaluation_does_not_stop_a_run(tmp_path):
    # One bit in three steps: even an untrained policy sometimes wins a single episode.
    settings = {"env.bits": 3, "eval_episodes": 1, "eval_every": 5, "lr": 1e-9}
    result = small_run(tmp_path, "iql", "game:bit_flip", 300, settings, stop_at_win_rate=1.0)
    assert result.win_rates.max() == 1
    assert not result.reached_target and result.steps >= 300


def test_training_leaves_the_callers_torch_as_it_was(tmp_path):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    small_run(tmp_path, steps=100, threads=threads + 1)
    marl.evaluate(tmp_path, episodes=2)
    assert torch.equal(torch.get_rng_state(), state) and torch.get_num_threads() == threads


def test_a_run_on_one_thread_never_uses_more(tmp_path, monkeypatch):
    """Torch's thread pool, once started, hangs the processes that a script forks afterwards."""
    seen, build = [], Plan.make_algorithm

    def watched(*arguments):
        seen.append(torch.get_num_threads())
        return build(*arguments)

    monkeypatch.setattr(Plan, "make_algorithm", watched)
    with isolated_torch(2):
        marl.train("game:two_step", "qmix", steps=20, out=tmp_path, quiet=True)
        inspect_run(tmp_path)
    assert set(seen) == {1}


def test_milestones_are_passed_by_the_mean_of_a_full_hundred_episodes():
    history, steps, news = History(replace(SPEC, milestones=(0.5, 1.0, 3.0))), 0, []
    for score in [2] * 3 + [0] * 12 + [2] * 5:
        episodes = random_episodes(lengths=(1,) * 10)
        episodes.reward[:] = score
        news += history.pass_milestones([episodes], steps)
        steps += 10

    assert history.milestones == {
        "0.5": {"episode": 100, "steps": 100},
        "1.0": {"episode": 200, "steps": 200},
    }
    assert len(news) == 2
    assert rolling_mean(history.train_scores)[[0, 30, -1]].tolist() == [0.6, 0, 1]


def crashing(env, crashes):
    step, calls = env.step, []

    def step_or_crash(actions, active):
        result = step(actions, active)
        calls.append(1)
        return replace(result, failed=crashes(len(calls)) & (np.arange(len(active)) == 0))

    env.step = step_or_crash
    return Collector(env), RandomActor(env.spec.actions, np.random.default_rng(0))


def test_a_crashed_episode_is_discarded_counted_and_played_again():
    collector, actor = crashing(make_env("game:two_step"), lambda call: call == 1)
    episodes = collector.play(actor, np.arange(4))
    assert episodes.lengths.tolist() == [2] * 4 and collector.discarded == 1

    collector, actor = crashing(make_env("game:two_step"), lambda call: True)
    with pytest.raises(marl.RunError, match="crashed in 20 episodes in a row"):
        collector.play(actor, np.arange(4))


def test_a_batch_that_crashed_while_resetting_loses_no_wins_or_figures():
    env, calls = make_env("battle:3m"), []
    reset = env.reset

    def reset_or_crash(seeds):
        calls.append(1)
        return replace(reset(seeds), failed=np.full(len(seeds), len(calls) == 1))

    env.reset = reset_or_crash
    actor = RandomActor(env.spec.actions, np.random.default_rng(0))
    episodes = Collector(env).play(actor, np.arange(1))
    assert len(episodes.won) == len(episodes.stats["dead_allies"]) == 1


def test_repeating_a_finished_run_restores_any_missing_output(tmp_path):
    run = small_run(tmp_path).path
    before = contents(run)
    for file in sorted(path for path in run.glob("[a-z]*.*") if path.name != "run.json"):
        file.unlink()
        small_run(run)
        assert contents(run) == before, file


def test_a_sweep_goes_back_to_a_finished_run_that_lacks_an_output(tmp_path):
    settings = {"env": "game:two_step", "alg": "vdn", "steps": 1}
    run = marl.train(settings=settings, out=child.check(settings, tmp_path).out, quiet=True)
    assert child.check(settings, tmp_path).finished
    (run.path / "curves.png").unlink()
    assert not child.check(settings, tmp_path).finished


def test_a_stopped_runs_last_line_gives_its_confirmation(tmp_path, capsys):
    settings = {"eval_episodes": 1, "confirm_episodes": 7, "n_envs": 2, "eval_every": 8}
    marl.train("game:chain", "vdn", steps=400, stop_at_return=-1e6, out=tmp_path, settings=settings)
    confirmed = json.loads((tmp_path / "run.json").read_text())["confirmation"]["return"]
    assert f"return {confirmed:.2f}, over 7 fresh episodes" in capsys.readouterr().err
