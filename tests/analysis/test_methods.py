"""Which runs count as seeds of one method, and what it is called, beside reference runs too."""

import pytest

import marl
from marl.training.run_config import ADJUSTABLE
from tests.analysis.files import own_run, sacred
from tests.analysis.results import groups, labels, warned

BUDGETS = {"battle:3m": 200_000, "battle:2s3z": 400_000}
OTHER_WINS = (0, 0.25, 0.75)


def sweep(folder, algs, budgets=BUDGETS, seeds=(0, 1), **more):
    for env, steps in budgets.items():
        implied = {"steps": steps, "schedule_steps": steps, "lr": 600 / BUDGETS[env]}
        for alg in algs:
            for seed in seeds:
                place = folder / env.replace(":", "-") / alg / f"seed-{seed}"
                own_run(place, env, alg, seed, implied=implied, **more)
    return folder


@pytest.fixture
def reference(tmp_path):
    return sweep(tmp_path / "results/reference/battles", ["qmix", "vdn"]).parent


def on_3m(*paths, **options):
    return {label: n for (env, label), n in groups(*paths, **options).items() if env == "battle:3m"}


def across(*paths):
    (summary,) = marl.compare(*paths).to_dict()["across_tasks"]
    return sorted(entry["label"] for entry in summary["iqm"]), summary["left_out"]


def test_differing_settings_split_and_name_groups(tmp_path):
    own_run(tmp_path / "a")
    own_run(tmp_path / "b", changed={"her": 4})
    own_run(tmp_path / "c", alg="vdn", changed={"lr": 0.1})
    assert labels(tmp_path) == ["qmix (her=0)", "qmix (her=4)", "vdn (lr=0.1)"]
    renamed = labels(tmp_path, rename={"qmix (her=4)": "Ours", "vdn": "VDN"})
    assert renamed == ["Ours", "qmix (her=0)", "VDN (lr=0.1)"]
    with pytest.raises(marl.UserError, match="same name"):
        labels(tmp_path, rename={"qmix (her=4)": "qmix (her=0)"})


def test_presets_are_named_instead_of_what_they_imply(tmp_path):
    own_run(tmp_path / "a")
    implied = {"lr": 5e-4, "batch": 32}
    own_run(tmp_path / "b", changed={"preset": "pymarl"}, implied=implied)
    assert groups(tmp_path) == {("battle:3m", "qmix (fast)"): 1, ("battle:3m", "qmix (pymarl)"): 1}


def test_many_differences_are_abridged_but_never_pooled(tmp_path):
    for index in range(3):
        sacred(tmp_path / str(index), a=index // 2, b=index // 2, c=index // 2, d=index % 2)
    assert labels(tmp_path) == [f"qmix (a={a}, d={d}, +2 more)" for a, d in ("00", "01", "10")]


def test_of_what_may_change_on_continuing_only_the_ending_splits_a_group(tmp_path):
    ending = {"steps", "stop_at_win_rate", "stop_at_return"}
    for seed in 1, 2:
        own_run(tmp_path / str(seed), seed=seed, implied=dict.fromkeys(ADJUSTABLE - ending, seed))
    assert groups(tmp_path) == {("battle:3m", "qmix"): 2} and not marl.compare(tmp_path).warnings
    for key in ending:
        own_run(tmp_path / key, seed=3, implied=dict.fromkeys(ADJUSTABLE - ending, 1) | {key: 1})
    assert sorted(groups(tmp_path).values()) == [1, 1, 1, 2]


def test_threads_split_a_group_only_against_the_clock(tmp_path):
    own_run(tmp_path / "a", implied={"threads": 1})
    own_run(tmp_path / "b", seed=1, implied={"threads": 8})
    assert labels(tmp_path) == ["qmix"]
    assert labels(tmp_path, x="seconds") == ["qmix (threads=1)", "qmix (threads=8)"]


@pytest.mark.parametrize(
    ("share", "expected"), [(0.1, ["qmix", "qmix (schedule_steps=1k)"]), (1.0, ["qmix"])]
)
def test_an_extended_seed_is_apart_only_if_something_decays(tmp_path, share, expected):
    own_run(tmp_path / "a", implied={"schedule_steps": 2000, "lr_final_share": share})
    own_run(tmp_path / "b", seed=1, implied={"schedule_steps": 1000, "lr_final_share": share})
    assert labels(tmp_path) == expected


def test_ignoring_the_budget_pools_extended_seeds_but_not_a_chosen_schedule(tmp_path):
    decay = {"lr_final_share": 0.1, "schedule_steps": 1000}
    own_run(tmp_path / "first", implied={"steps": 1000} | decay)
    own_run(tmp_path / "extended", seed=1, implied={"steps": 2000} | decay)
    own_run(tmp_path / "chosen", seed=2, implied=decay, changed={"schedule_steps": 500})
    assert on_3m(tmp_path, ignore="steps") == {"qmix": 2, "qmix (schedule_steps=500)": 1}


def test_another_budget_is_another_line_and_the_reference_keeps_its_name(tmp_path, reference):
    mine = sweep(tmp_path / "mine", ["qmix"], dict.fromkeys(BUDGETS, 10**6), seeds=(7, 8, 9))
    expected = {"qmix": 2, "qmix (steps=1M)": 3, "vdn": 2}
    assert on_3m(reference, mine) == on_3m(mine, reference) == on_3m(tmp_path) == expected
    assert across(reference, mine) == (list(expected), [])
    assert on_3m(reference, mine, ignore="steps") == {"qmix": 5, "vdn": 2}


def test_a_variant_has_one_name_on_all_tasks_whatever_runs_beside_it(tmp_path, reference):
    sweep(tmp_path / "mine/a", ["qmix"], {"battle:3m": 9, "battle:2s3z": 8}, changed={"lr": 0.1})
    sweep(tmp_path / "mine/b", ["qmix"], {"battle:3m": 9}, changed={"her": 4})
    assert across(reference, tmp_path / "mine") == (
        ["qmix", "qmix (lr=0.1)", "vdn"],
        ["qmix (her=4)"],
    )
    assert "left out: qmix (her=4)" in " ".join(repr(marl.compare(tmp_path)).split())


def test_a_variant_alone_on_its_task_does_not_pass_for_the_baseline(tmp_path, reference):
    own_run(tmp_path / "mine/a", "battle:8m", changed={"her": 4})
    own_run(tmp_path / "mine/b", "battle:8m", "vdn", changed={"preset": "pymarl"})
    assert labels(tmp_path)[-2:] == ["qmix (her=4)", "vdn (pymarl)"]


def test_many_changes_are_abridged_to_those_that_tell(tmp_path):
    own_run(tmp_path / "plain", implied=dict.fromkeys("abcde", 0))
    for last in 1, 2:
        own_run(tmp_path / str(last), changed=dict.fromkeys("abcd", 1) | {"e": last})
    assert labels(tmp_path) == ["qmix", *(f"qmix (a=1, b=1, e={e}, +2 more)" for e in (1, 2))]


@pytest.mark.parametrize("progress", [{}, {"steps": (0, 1000), "wins": (0, 0.5)}])
def test_a_repeat_of_a_reference_run_counts_once(tmp_path, reference, progress):
    mine = sweep(tmp_path / "mine", ["qmix"], {"battle:3m": 200_000}, seeds=[0], **progress)
    result = marl.compare(reference, mine)
    assert result.table.equals(marl.compare(reference).table) and not result.warnings
    ((path, reason),) = result.skipped
    assert path.startswith(str(mine)) and f"It repeats {reference}" in reason


def test_a_repeat_with_other_results_is_a_line_of_its_own(tmp_path, reference):
    mine = sweep(tmp_path / "mine", ["qmix"], {"battle:3m": 200_000}, [0, 5], wins=OTHER_WINS)
    expected = {"qmix": 2, "qmix (folder=mine)": 2, "vdn": 2}
    assert on_3m(reference, mine) == on_3m(mine, reference) == on_3m(tmp_path) == expected
    one = mine.joinpath("battle-3m/qmix/seed-0").rename(tmp_path / "again")
    assert on_3m(reference, one) == {"qmix": 2, "qmix (folder=again)": 1, "vdn": 2}
    assert warned(marl.compare(reference, one, ignore="folder"), "seed 0 counts 2 times")


def test_one_seed_with_two_results_in_one_folder_is_never_two_seeds(tmp_path):
    own_run(tmp_path / "a")
    own_run(tmp_path / "b", wins=OTHER_WINS)
    assert labels(tmp_path) == ["qmix (folder=a)", "qmix (folder=b)"]


def test_further_seeds_of_a_reference_method_are_pooled_with_a_warning(tmp_path, reference):
    mine = sweep(tmp_path / "mine", ["qmix"], {"battle:3m": 200_000}, seeds=[5])
    assert on_3m(reference, mine) == {"qmix": 3, "vdn": 2}
    assert warned(marl.compare(reference, mine), f"2 from {reference}, 1 from {mine}")


def test_pooling_with_the_reference_is_pointed_out_however_the_folders_are_named(reference):
    results = reference.parent
    assert not marl.compare(results).warnings
    sweep(results, ["qmix"], {"battle:3m": 200_000}, seeds=[5])
    mine, theirs = results / "battle-3m/qmix", reference / "battles/battle-3m/qmix"
    for paths in [results], [reference, mine / "seed-5"]:
        assert warned(marl.compare(paths), f"2 from {theirs}, 1 from {mine}")


def test_another_programs_repeated_seed_counts_again_only_with_other_results(tmp_path):
    sacred(tmp_path / "1")
    sacred(tmp_path / "copy")
    assert list(groups(tmp_path).values()) == [1]
    sacred(tmp_path / "2", {"test_battle_won_mean": [0.5], "test_battle_won_mean_T": [2030]})
    assert list(groups(tmp_path).values()) == [2]
    assert warned(marl.compare(tmp_path), "seed 7 counts 2 times")


def test_another_programs_budgets_are_lines_of_their_own(tmp_path):
    for seed, budget in enumerate((2_005_000, 2_050_000, 10_050_000)):
        sacred(tmp_path / str(seed), seed=seed, t_max=budget)
    assert groups(tmp_path) == {
        ("smac:3m", "qmix (steps=2M)"): 2,
        ("smac:3m", "qmix (steps=10M)"): 1,
    }


def test_the_summary_covers_the_most_methods_that_share_two_tasks(tmp_path, reference):
    sweep(tmp_path / "results/reference/more", ["iql", "qplex"])
    for env in "battle:8m", "battle:25m", "battle:MMM":
        own_run(tmp_path / f"mine/{env[7:]}", env, "mine")
    assert across(tmp_path) == (["iql", "qmix", "qplex", "vdn"], ["mine"])


def test_no_two_methods_of_a_panel_share_a_colour(tmp_path):
    for index in range(20):
        own_run(tmp_path / str(index), "game:a" if index % 2 else "game:b", f"alg{index}")
    for axes in marl.compare(tmp_path).figure().axes:
        assert len({line.get_color() for line in axes.lines}) == 10


def test_intervals_do_not_depend_on_the_order_of_the_paths(tmp_path):
    for seed, final in enumerate((0.13, 0.97, 0.41, 0.29, 0.77)):
        sweep(tmp_path / str(seed), ["qmix"], seeds=[seed], wins=(0, 0, final))
    folders = sorted(tmp_path.iterdir())
    forth, back = (marl.compare(some).to_dict() for some in (folders, folders[::-1]))
    assert forth["across_tasks"] == back["across_tasks"]


def test_other_defaults_for_pictures_do_not_split_a_task_that_has_none(tmp_path):
    own_run(tmp_path / "old", implied={"env.images": "grids", "env.image_size": 96})
    own_run(tmp_path / "new", seed=1, implied={"env.images": "auto", "env.image_size": None})
    assert on_3m(tmp_path) == {"qmix": 2}
