"""Other programs' result files, as their writers lay them out."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import marl
from tests.analysis.files import own_run, sacred
from tests.analysis.results import groups, warned

INPUTS = Path(__file__).parents[1] / "inputs"
# The task (None where only the folder names it), metric, last x, its unit, and seeds and finals.
RIGHT = {
    "wandb_export.csv": (None, "win_rate", 1000, "unknown", {"qmix": (1, 0.8), "vdn": (1, 0.5)}),
    "wandb_history.csv": (None, "return", 18_000, "steps", {"wandb_history": (1, 3.5)}),
    "sb3": ("maze", "return", 4000, "steps", {"sb3 (training episodes)": (1, 4)}),
    "nested": ("maze", "return", 200, "steps", {"qmix": (2, 9), "vdn": (2, 5)}),
    "seed_folders": ("spread", "return", 10_000, "steps", {"qmix": (2, -21), "vdn": (2, -32)}),
    "lrcol.csv": (
        *(None, "win_rate", 1000, "steps"),
        {"qmix (lr=0.001)": (2, 0.91), "qmix (lr=0.01)": (2, 0.11)},
    ),
    "meanstd2.csv": (None, "win_rate", 1000, "steps", {"qmix": (2, 0.85)}),
    "algsum.csv": (
        *(None, "win_rate", 1000, "steps"),
        {"qmix": (1, 0.9), "sum": (1, 0.8), "max": (1, 0.3)},
    ),
    "by_alg.csv": (
        *(None, "value", 2000, "steps"),
        {"QMIX": (1, 0.9), "VDN": (1, 0.7), "IQL": (1, 0.3)},
    ),
    "eplen2.csv": (None, "return", 4, "episodes", {"eplen2": (1, -90)}),
    "tb_resumed.csv": (None, "value", 2000, "steps", {"tb_resumed": (1, 0.95)}),
    "tb_logs": ("unknown task", "win_rate", 20_000, "steps", {"qmix": (1, 0.75)}),
    "on_policy": ("smac:3m", "win_rate", 9600, "steps", {"rmappo": (1, 0.875)}),
    "harl": ("smac:3m", "win_rate", 24_000, "steps", {"happo": (1, 0.875)}),
}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def events(folder, points):
    """Write (tag, step, value) as scalars, and as tensors where the value is a numpy number."""
    writing = pytest.importorskip("tensorboard.summary.writer.event_file_writer")
    from tensorboard.compat.proto import event_pb2
    from tensorboard.util.tensor_util import make_tensor_proto

    writer = writing.EventFileWriter(str(folder))
    for time, (tag, step, value) in enumerate(points):
        event = event_pb2.Event(step=step, wall_time=1.7e9 + time)
        kind = (
            {"simple_value": value}
            if type(value) is float
            else {"tensor": make_tensor_proto(value)}
        )
        event.summary.value.add(tag=tag, **kind)
        writer.add_event(event)
    writer.close()


@pytest.mark.parametrize("name", RIGHT)
def test_samples(name):
    if name == "tb_logs":
        pytest.importorskip("tensorboard")
    env, *shown, expected = RIGHT[name]
    result = marl.compare(INPUTS / name)
    rows = list(result.table.itertuples())
    assert {row.label: (row.seeds, round(row.final, 6)) for row in rows} == expected
    assert {(r.env, r.metric, r.longest, r.x_unit) for r in rows} == {(env or "inputs", *shown)}
    assert not result.skipped


def test_slowly_rising_percentages_must_be_declared(tmp_path):
    with pytest.raises(marl.UserError, match=r"say so in its title: 'win_rate \(%\)'"):
        marl.compare(INPUTS / "pct_slow.csv")
    text = (INPUTS / "pct_slow.csv").read_text().replace("win_rate", "win_rate (%)")
    assert marl.compare(write(tmp_path / "a.csv", text)).frame.value.tolist()[-2:] == [0.12, 0.45]


def test_a_wandb_chart_has_its_own_x_gaps_and_groups(tmp_path):
    titles = [
        f"{run} - {metric}{end}"
        for run in ("brave-sun-1", "calm-sea-2", "Group: ours")
        for metric in ("_step", "eval/return")
        for end in ("", "__MIN", "__MAX")
    ]
    rows = ["500,0,0,0,1,1,1,,,,,,,0,0,0,5,4,6", "900,1,1,1,2,2,2,0,0,0,3,3,3,1,1,1,7,6,8"]
    chart = write(tmp_path / "a.csv", "\n".join([",".join(["env_steps", *titles]), *rows]))
    assert marl.compare(chart).table[["label", "final", "longest", "x_unit"]].values.tolist() == [
        ["brave-sun-1", 2, 900, "steps"],
        ["calm-sea-2", 3, 900, "steps"],
        ["ours (mean of a group)", 7, 900, "steps"],
    ]


def test_wandbs_own_counter_is_never_called_steps(tmp_path):
    history = write(tmp_path / "a.csv", "_step,_runtime,loss,reward\n0,5,1,2\n1,9,1,3\n")
    assert marl.compare(history).table[["x_unit", "final"]].values.tolist() == [["unknown", 3]]
    assert marl.compare(history, x="seconds").frame.x.tolist() == [5, 9]


def test_sb3_evaluations_come_before_training_episodes(tmp_path):
    text = "eval/mean_reward,time/total_timesteps,rollout/ep_rew_mean\n,10,1\n7,20,\n,20,2\n"
    for run in "PPO_1", "PPO_2":
        write(tmp_path / f"maze/{run}/progress.csv", text)
    table = marl.compare(tmp_path).table
    assert table[["env", "label", "seeds", "final"]].values.tolist() == [["maze", "PPO", 2, 7]]
    for name in "train_return", "rollout/ep_rew_mean":
        assert marl.compare(tmp_path, metric=name).table.final.tolist() == [2]
    assert repr(marl.compare(INPUTS / "sb3")).startswith("Return at")


def test_events_after_a_restart_replace_those_that_they_go_back_over(tmp_path):
    steps = zip((0, 10, 20, 30, 10, 20), (0.0, 1.0, 2.0, 3.0, 5.0, np.float64(6)), strict=True)
    points = [("eval/mean_reward", *point) for point in steps] + [("weights", 5, np.ones(3))]
    events(tmp_path / "maze/ours/seed_4", points)
    result = marl.compare(tmp_path)
    assert result.frame[["env", "alg", "seed", "x", "value"]].values.tolist() == [
        ["maze", "ours", 4, x, value] for x, value in ((0, 0), (10, 5), (20, 6))
    ]
    assert warned(result, "restart")


def test_events_that_name_no_task_are_not_pooled_and_copies_are_not_read(tmp_path):
    for day in 1, 2:
        events(tmp_path / f"tb_logs/qmix__2024-01-0{day}_00-00-00", [("test_return_mean", 5, 1.0)])
    assert list(groups(tmp_path).values()) == [1, 1]
    assert list(groups(tmp_path, ignore="run").values()) == [2]
    sacred(tmp_path / "sacred/1")
    events(own_run(tmp_path / "ours") / "tensorboard", [("eval_return", 5, 1.0)])
    assert list(groups(tmp_path)) == [("battle:3m", "qmix"), ("smac:3m", "qmix (Sacred)")]


def test_without_tensorboard_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard.backend.event_processing.event_file_loader", None)
    with pytest.raises(marl.UserError, match=r"\[tensorboard\]"):
        marl.compare(INPUTS / "tb_logs")


def test_mappo_experiments_stay_apart_and_a_killed_run_is_found(tmp_path):
    (sample,) = INPUTS.glob("on_policy/**/summary.json")
    top = tmp_path / "StarCraft2/3m/rmappo"
    for run in "a/run1", "a/run2", "b/run1":
        write(top / run / "logs/summary.json", sample.read_text())
    for tag in "eval_win_rate", "value_loss":
        events(top / "a/run1/logs" / tag / tag, [(tag, 3200, 0.0)])
        events(top / "a/run3/logs" / tag / tag, [(tag, 3200, 0.0)])
    assert marl.compare(tmp_path).table[["label", "seeds", "seeds_left_out"]].values.tolist() == [
        ["rmappo (experiment=a)", 2, 1],
        ["rmappo (experiment=b)", 1, 0],
    ]
    assert groups(shutil.copy(sample, tmp_path / "moved.json")) == {("smac:3m", "rmappo"): 1}


@pytest.mark.parametrize(
    ("folder", "row", "finals"),
    [
        ("smac/3m/hasac", "9,18.5,0.5,0.875", (18.5, 0.875)),
        ("mamujoco/Ant-v2-4x2/hatd3", "9,18.5,1.0", (18.5, None)),
        ("football/corner/happo", "9,18.5,0.5", (18.5, None)),
        ("pettingzoo_mpe/spread/happo", "9,-60.5", (-60.5, None)),
    ],
)
def test_harls_columns_depend_on_its_runner(tmp_path, folder, row, finals):
    place = tmp_path / folder / "try/seed-00012-2024-01-01-00-00-00"
    write(place / "config.json", json.dumps({"algo_args": {"seed": {"seed": 12}}, "env_args": {}}))
    for path in tmp_path, write(place / "progress.txt", row + "\n"):
        (run,) = marl.compare(path).to_dict()["runs"]
        assert (run["seed"], run["final_return"], run["final_win_rate"]) == (12, *finals)


def test_a_xuance_run_that_never_wrote_its_config_did_not_finish(tmp_path):
    shutil.copytree(INPUTS / "seed_folders/spread/qmix", tmp_path / "spread/qmix")
    (tmp_path / "spread/qmix/results/seed_2/config.json").unlink()
    table = marl.compare(tmp_path).table
    assert table[["env", "label", "seeds", "seeds_left_out", "final"]].values.tolist() == [
        ["spread", "qmix", 1, 1, -20]
    ]
