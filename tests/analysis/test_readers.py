import json
import os

import numpy as np
import pytest
from numpy.lib.format import open_memmap

import marl
from tests.analysis.files import marl_eval, own_run, sacred, three_arrays


def runs(*paths, **options):
    return marl.compare(*paths, **options).to_dict()["runs"]


def only(*paths, **options):
    (run,) = runs(*paths, **options)
    return run


def test_own_run(tmp_path):
    run = only(own_run(tmp_path / "any name", seed=3))
    expected = {"path": str(tmp_path / "any name"), "env": "battle:3m", "alg": "qmix", "seed": 3}
    assert (
        run.items() >= (expected | {"points": 3, "final_win_rate": 1, "final_return": 20}).items()
    )


def test_live_run_is_read_up_to_its_shortest_array(tmp_path):
    own_run(tmp_path, status="running")
    np.save(tmp_path / "evaluate_itr.npy", np.array([0, 1000]))
    run = only(tmp_path)
    assert (run["points"], run["final_win_rate"], run["final_return"]) == (2, 0.5, 10)


def test_logged_metric_against_the_clock(tmp_path):
    frame = marl.compare(own_run(tmp_path), metric="loss", x="seconds").frame
    assert frame[["x", "value"]].values.tolist() == [[1.5, 1], [3, 2]]
    assert marl.compare(tmp_path, x="seconds").frame.x.tolist() == [0, 1.5, 3]


def test_a_run_reached_by_several_paths_counts_once(tmp_path):
    own_run(tmp_path / "a/seed-0")
    (tmp_path / "link").symlink_to(tmp_path / "a")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    result = marl.compare(tmp_path, tmp_path / "a", tmp_path / "link/seed-0/metrics.csv")
    assert (len(result.to_dict()["runs"]), result.skipped) == (1, [])


@pytest.mark.parametrize(
    ("folder", "env", "alg", "unit"),
    [
        ("2s3z/qtran_alt_5w_200/0", "2s3z", "qtran_alt", "steps"),
        ("2s3z/qmix_100w_200_her=0.8/3", "2s3z", "qmix", "steps"),
        ("vdn/3m/1", "3m", "vdn", "unknown"),
        ("mine/3m/1", "3m", "mine", "unknown"),
        ("vdn/3m/1/2020-06-01", "3m", "vdn", "unknown"),
        ("vdn/3m/2020-06-01/1", "3m", "vdn", "unknown"),
        ("3m/vdn/seed-1", "3m", "vdn", "unknown"),
    ],
)
def test_three_array_layouts(tmp_path, folder, env, alg, unit):
    run = only(three_arrays(tmp_path / folder))
    assert (run["env"], run["alg"], run["x_unit"], run["seed"]) == (env, alg, unit, None)
    assert (run["final_win_rate"], run["final_return"]) == (1, 20)


def test_three_array_runs_pool_only_within_one_experiment(tmp_path):
    for folder in "a/3m/qmix_5w_200/0", "a/3m/qmix_5w_200/1", "b/3m/qmix_5w_200/0":
        three_arrays(tmp_path / folder)
    table = marl.compare(tmp_path).table
    assert dict(zip(table.label, table.seeds, strict=True)) == {
        "qmix (folder=a)": 2,
        "qmix (folder=b)": 1,
    }
    assert marl.compare(tmp_path, ignore="folder").table.seeds.tolist() == [3]


def test_numbered_arrays_need_their_interval_and_unit(tmp_path):
    folder = tmp_path / "result/qmix/3m"
    folder.mkdir(parents=True)
    np.save(folder / "win_rates_0.npy", [0, 0.25, 0.5])
    np.save(folder / "episode_rewards_0.npy", [1.0, 2, 3])
    np.save(folder / "win_rates_1.npy", [0, 0.75])
    for options in {}, {"interval": 100}, {"x_unit": "steps"}:
        with pytest.raises(marl.UserError, match="--interval 5000 --x-unit"):
            marl.compare(tmp_path, **options)
    found = runs(tmp_path, interval=100, x_unit="iterations")
    assert [(r["env"], r["alg"], r["seed"], r["last_x"], r["final_return"]) for r in found] == [
        ("3m", "qmix", None, 200, 3),
        ("3m", "qmix", None, 100, None),
    ]


def test_sacred_trusts_its_config_and_reads_wrapped_numbers(tmp_path):
    wrapped = [{"dtype": "float64", "py/object": "numpy.float64", "value": v} for v in (0.2, 0.4)]
    info = {"test_return_mean": wrapped, "test_return_mean_T": [50, 900]}
    info |= {"battle_won_mean": [0.9], "battle_won_mean_T": [40]}
    info |= {"grad_norm": [{"py/reduce": [{"py/function": "builtins.print"}]}], "grad_norm_T": [1]}
    run = only(sacred(tmp_path / "MMM2/vdn/1", info, env="gymma", env_args={"key": "lbf:F-v3"}))
    assert (run["env"], run["alg"], run["seed"]) == ("gym:lbf:F-v3", "qmix", 7)
    assert (run["final_return"], run["final_win_rate"]) == (0.4, None)
    with pytest.raises(marl.UserError, match="Unknown metric"):
        marl.compare(tmp_path, metric="grad_norm")


def test_sacred_metrics_file_gives_values_and_the_clock(tmp_path):
    times = ["2024-08-15T17:00:00.5", "2024-08-15T17:01:00.5"]
    metrics = {"test_return_mean": {"steps": [5, 9], "timestamps": times, "values": [1, 2]}}
    sacred(tmp_path / "1", info={}, metrics=metrics)
    assert only(tmp_path)["last_x"] == 9
    assert only(tmp_path, x="seconds")["last_x"] == 60


@pytest.mark.parametrize("env", ["sc2wrapped", "sc2v2", "sc2_v2", "smacv2"])
def test_sacred_smacv2_gets_our_name_for_the_task(tmp_path, env):
    options = {"map_name": "10gen_zerg", "capability_config": {"n_units": 10, "n_enemies": 11}}
    assert only(sacred(tmp_path / "1", env=env, env_args=options))["env"] == "smacv2:zerg_10_vs_11"


def test_epymarl_names_a_smacv2_task_by_its_file(tmp_path):
    run = only(sacred(tmp_path / "1", env="sc2v2", env_args={"map_name": "protoss_5_vs_5"}))
    assert run["env"] == "smacv2:protoss_5_vs_5"


def test_marl_eval_files_merge_and_sort_by_step_count(tmp_path):
    for seed in 0, 1:
        steps = {f"STEP_{i}": {"step_count": 100 * i, "return": [i, i + 2]} for i in (10, 1, 2)}
        entry = steps | {"absolute_metrics": {"return": [99]}}
        marl_eval(tmp_path / str(seed) / "metrics.json", {f"seed_{seed}": entry})
    result = marl.compare(tmp_path)
    assert result.table[["env", "seeds", "final"]].values.tolist() == [["Suite:task", 2, 11]]
    assert result.frame.x.tolist() == [100, 200, 1000] * 2


def test_mava_win_rates_are_percentages_even_when_small(tmp_path):
    point = {"step_count": 5, "elapsed_time": 2.0, "mean_episode_return": [3], "win_rate": [0.5]}
    run = only(marl_eval(tmp_path / "metrics.json", {"seed_0": {"step_0": point}}))
    assert (run["final_win_rate"], run["final_return"]) == (0.005, 3)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a file was unpickled",)


def header_only(path, shape):
    with open(path, "wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)


def sparse(path):
    with open(path, "wb") as file:
        file.truncate(2**33)


DAMAGE = {
    "pickled": ("win_rates.npy", lambda p: np.save(p, np.array([Trap()] * 3)), "pickled"),
    "empty": ("win_rates.npy", lambda p: p.write_bytes(b""), "empty"),
    "cut": ("win_rates.npy", lambda p: p.write_bytes(p.read_bytes()[:-8]), "cut short"),
    "claims too much": ("win_rates.npy", lambda p: header_only(p, (10**12,)), "cut short"),
    "too large": ("win_rates.npy", lambda p: open_memmap(p, "w+", "u1", (2**26,)), "limit"),
    "unequal": ("win_rates.npy", lambda p: np.save(p, [0.5]), "unequal"),
    "percent": ("win_rates.npy", lambda p: np.save(p, [0, 50, 99]), "outside 0 to 1"),
    "backwards": ("evaluate_itr.npy", lambda p: np.save(p, [0, 9, 5]), "out of order"),
    "not started": ("evaluate_itr.npy", os.remove, "no evaluation"),
    "newer": ("run.json", lambda p: p.write_text('{"format": 99}'), "Upgrade"),
    "deep": ("run.json", lambda p: p.write_text("[" * 200_000), "nested"),
    "huge": ("run.json", sparse, "limit"),
    "deep config": ("config.yaml", lambda p: p.write_text("[" * 5000), "nested"),
    "no config": ("config.yaml", os.remove, "missing"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_damaged_run_is_skipped_and_named(tmp_path, kind):
    name, damage, reason = DAMAGE[kind]
    own_run(tmp_path / "good")
    damage(own_run(tmp_path / "bad", seed=1) / name)
    result = marl.compare(tmp_path)
    (skipped,) = result.skipped
    assert skipped.path == str(tmp_path / "bad")
    assert reason in skipped.reason.replace(str(tmp_path), "")
    assert result.table.seeds.tolist() == [1]


def test_foreign_runs_without_results_are_named_and_other_files_passed_over(tmp_path):
    sacred(tmp_path / "1")
    sacred(tmp_path / "2", info={"return_mean": [1], "return_mean_T": [5]})
    (sacred(tmp_path / "3") / "info.json").write_text('{"test_ret')
    (tmp_path / "4").mkdir()
    three_arrays(tmp_path / "5", steps=(0, 1))
    sparse(tmp_path / "6.json")
    (tmp_path / "package.json").write_text(json.dumps({"name": "x"}))
    (tmp_path / "notes.csv").write_text("a,b\n1,2\n")
    result = marl.compare(tmp_path)
    assert sorted(os.path.basename(path) for path, _ in result.skipped) == [*"2345", "6.json"]


def test_nothing_readable_is_an_error(tmp_path):
    with pytest.raises(marl.UserError, match="no results in a known format"):
        marl.compare(tmp_path)
    with pytest.raises(marl.UserError, match="no file or folder"):
        marl.compare(tmp_path / "absent")
