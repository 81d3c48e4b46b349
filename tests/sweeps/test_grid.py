"""What a sweep decides before it starts any process."""

from pathlib import Path

import pytest
from rich.console import Console

import marl
from marl.cli.sweep import parse_axes
from marl.common.files import dump_yaml
from marl.runs.planning import plan_run
from marl.sweeps import child
from marl.sweeps.board import Board
from marl.sweeps.conduct import Sweep, _as_jobs
from marl.sweeps.grid import read_sweep
from marl.sweeps.job import WORKER_BYTES, Checked, Job
from marl.sweeps.local import Capacity
from tests.runs.helpers import command

CONFIGS = sorted((Path(__file__).parents[2] / "configs").glob("sweep*.yaml"))


def runs_of(tmp_path, text, **overrides):
    (tmp_path / "sweep.yaml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    return read_sweep(tmp_path / "sweep.yaml", overrides)[0]


def test_lists_are_axes_and_seeds_vary_slowest(tmp_path):
    text = "env: {name: e, payoff: [[1, 2]]}\nalg: a, b\nseeds: 2\nmixer: {x: 1}\nlr: [5e-4]\n"
    shared = {"env": "e", "env.payoff": [1, 2], "mixer.x": 1, "lr": 5e-4}
    assert runs_of(tmp_path, text) == [
        shared | {"alg": alg, "seed": seed} for seed in (0, 1) for alg in "ab"
    ]


def test_grids_build_on_shared_keys_and_options_override_both(tmp_path):
    text = "alg: a\nsteps: 5\nseeds: '1'\ngrids:\n- {env: e, seeds: [7, 8]}\n- {env: f, steps: 9}\n"
    assert [(r["env"], r["steps"], r["seed"]) for r in runs_of(tmp_path, text)] == [
        ("e", 5, 7),
        ("f", 9, 0),
        ("e", 5, 8),
    ]
    assert [(r["steps"], r["seed"]) for r in runs_of(tmp_path, text, steps=1, seed=[3, 3])] == [
        (1, 3),
        (1, 3),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("env: e", "no alg"),
        ("env: e\nalg: []", "no values"),
        ("env: e\nalg: a\nseeds: 0", "positive count"),
        ("env: e\nalg: a\nseeds: yes", "positive count"),
        ("env: e\nalg: a\nseeds: 2\nseed: 1", "not both"),
        ("env: e\nalg: a\nseeds: 1000000000000", "limit"),
        ("env: e\nalg: a\n" + "".join(f"k{i}: [1, 2, 3]\n" for i in range(60)), "limit"),
        ("grids: {env: e}", "must be a list"),
    ],
)
def test_bad_files_are_refused(tmp_path, text, message):
    with pytest.raises(marl.UserError, match=message):
        runs_of(tmp_path, text)


@pytest.mark.parametrize("seeds", ["seed", "seeds"])
def test_a_runs_config_may_be_swept_but_not_over_what_it_overrides(tmp_path, seeds):
    recorded = plan_run({"env": "game:two_step", "alg": "vdn"}, root=tmp_path).settings()
    del recorded["seed"]
    text = dump_yaml(recorded | {seeds: 1})
    assert [run["lr"] for run in runs_of(tmp_path, text, lr=[1, 2], alg="vdn")] == [1, 2]
    for key, values in ("preset", "pymarl"), ("preset", ["fast", "pymarl"]), ("alg", "qmix"):
        with pytest.raises(marl.UserError, match=f"cannot change their {key}"):
            runs_of(tmp_path, text, **{key: values})


def test_set_splits_at_commas_outside_brackets():
    assert parse_axes(["lr=1e-3,5e-4", "env.p=[[1,2],[3,4]]", "f=py:a.py:B,'x,y'"]) == {
        "lr": [1e-3, 5e-4],
        "env.p": [[[1, 2], [3, 4]]],
        "f": ["py:a.py:B", "x,y"],
    }


def test_index_picks_one_run(tmp_path):
    grid = {"env": "e", "alg": "a,b", "seeds": 2}
    assert Sweep(None, grid, {}, tmp_path, {"index": 2}).runs == {
        2: {"env": "e", "alg": "a", "seed": 1}
    }
    with pytest.raises(marl.UserError, match="0 to 3"):
        Sweep(None, grid, {}, tmp_path, {"index": 4})


@pytest.mark.parametrize("seeds", [1001, 1002])
def test_a_list_too_long_for_a_slurm_array_says_so(tmp_path, monkeypatch, capsys, seeds):
    monkeypatch.setattr(Sweep, "run", lambda *arguments, **options: None)
    _, _, said = command(f"sweep --env e --alg a --seeds {seeds} --list --out {tmp_path}", capsys)
    assert ("MaxArraySize" in said) == (seeds > 1001)


def test_aliases_count_once_and_rivals_for_a_folder_are_refused(tmp_path):
    def jobs(*changes):
        runs = [{"env": "game:two_step", "alg": "qplex"} | change for change in changes]
        return _as_jobs(dict(enumerate(runs)), [child.check(run, tmp_path) for run in runs])

    assert len(jobs({}, {"alg": "dmaq"}, {"lr": 0.123})) == 2
    with pytest.raises(marl.UserError, match="differ only in steps"):
        jobs({"steps": 10}, {"steps": 20})


def test_a_run_that_stopped_at_its_target_is_finished_until_the_target_moves(tmp_path):
    run = {"env": "game:two_step", "alg": "vdn", "steps": 5000, "stop_at_return": -1}
    run |= {"eval_every": 100}
    assert marl.train(settings=run, out=child.check(run, tmp_path).out, quiet=True).steps < 5000
    assert child.check(run, tmp_path).finished
    assert not child.check(run | {"stop_at_return": 100}, tmp_path).finished


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.name)
def test_example_sweeps_are_valid(tmp_path, path):
    runs, _ = read_sweep(path, {"seeds": 1})
    assert len({child.check(run, tmp_path).out for run in runs}) == len(runs) > 1


def plan(cores=1, memory=1):
    return Checked(Path("out/[red]run"), 100, cores, memory, 0, False, "")


def test_runs_are_fitted_to_cores_and_memory():
    machine = Capacity(cores=4, memory=10)
    assert machine.admits([plan(cores=2)] * 2)
    assert not machine.admits([plan(cores=2), plan(cores=3)])
    assert not machine.admits([plan(memory=6)] * 2)
    assert machine.admits([plan(cores=9, memory=99)])
    assert Capacity(cores=1, memory=10, workers=3).admits([plan()] * 3)
    assert not Capacity(cores=9, memory=10, workers=3).admits([plan()] * 4)


def test_the_live_table_keeps_running_jobs_on_a_small_screen(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plan().out.mkdir(parents=True)
    (plan().out / "metrics.csv").write_text("steps,eval_return,eval_win_rate\n0,1,0\n50,2,0.25\n")
    jobs = [Job(index, {}, plan(), "running" if index == 70 else "waiting") for index in range(99)]
    console = Console(width=100)
    with console.capture() as capture:
        console.print(Board(jobs, Path("out"), quiet=True).table())
    lines = capture.get().splitlines()
    assert len(lines) < 99
    assert any(line.split()[:2] == ["[red]run", "running"] and "25% wins" in line for line in lines)
    assert "1 running, 98 waiting" in lines[-1]


def test_an_environments_own_threads_count_as_cores(tmp_path):
    assert child.check({"env": "battle:3m", "alg": "vdn", "env.threads": 3}, tmp_path).cores == 3


def test_an_environments_workers_count_towards_memory(tmp_path):
    def memory(workers):
        run = {"env": "gym:CartPole-v1", "alg": "ippo", "threads": 2, "env.workers": workers}
        return child.check(run, tmp_path).memory

    assert memory(3) - memory(0) == 6 * WORKER_BYTES  # for collection and for evaluation
    assert memory("auto") - memory(0) == 4 * WORKER_BYTES
