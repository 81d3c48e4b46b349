"""The figures that people publish: whose they are, and what they were measured on."""

import csv
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

import marl
from marl.analysis.text import run_title
from tests.analysis.files import marl_eval, own_run, sacred, three_arrays
from tests.analysis.results import groups, labels, texts, warned


def outputs(result, folder):
    """The text of the printed tables and of every kind of file."""
    found = {"printed": repr(result)}
    for kind in "svg", "csv", "md", "tex", "json":
        result.save(path := folder / f"out.{kind}")
        text = path.read_text()
        found[kind] = " ".join(ElementTree.fromstring(text).itertext()) if kind == "svg" else text
    return {kind: " ".join(text.split()) for kind, text in found.items()}


def test_a_stopped_run_scores_its_confirmation_and_no_lucky_evaluation(tmp_path):
    target = {"stop_at_win_rate": 0.9, "confirm_episodes": 200}
    confirmation = {"episodes": 200, "win_rate": 0.92, "return": 18.5, "dead_allies": 0.75}
    own_run(tmp_path, implied=target, wins=(0, 0.97, 1), recorded={"confirmation": confirmation})
    (tmp_path / "metrics.csv").write_text("steps,eval_dead_allies\n0,3\n1000,2\n2000,0\n")
    result = marl.compare(tmp_path)
    assert result.table[["final", "to_threshold"]].values.tolist() == [[0.92, 2000]]
    assert result.to_dict()["runs"][0]["final_return"] == 18.5
    for name in "dead_allies", "eval_dead_allies":
        assert marl.compare(tmp_path, metric=name).frame.value.tolist() == [3, 2, 0.75]
    early = marl.compare(tmp_path, until=1500).table
    assert early[["final", "seeds_reaching"]].values.tolist() == [[0.97, 0]]


def test_crashed_seeds_stay_out_of_the_score_and_every_output_says_so(tmp_path):
    runs = tmp_path / "runs"
    own_run(runs / "0")
    own_run(runs / "1", seed=1, status="failed", steps=(0, 1000), wins=(0, 0.1))
    (own_run(runs / "2", seed=2, status="failed") / "evaluate_itr.npy").unlink()
    result = marl.compare(runs)
    (group,) = result.to_dict()["groups"]
    assert (group["final"], group["seeds"], group["paths"]) == (1, 1, [str(runs / "0")])
    assert group["left_out"] == [str(runs / "1"), str(runs / "2")]
    assert [run["scored"] for run in result.to_dict()["runs"]] == [True, False]
    written = outputs(result, tmp_path)
    assert "qmix [2 failed left out]" in written.pop("json")
    for kind, text in written.items():
        assert "seed 1 failed after 1k, seed 2 failed at the start" in text, kind
    assert result.figure().axes[0].lines[0].get_ydata().tolist() == [0, 0.5, 1]
    assert marl.compare(runs, until=1000).table.final[0] == pytest.approx(0.3)


def test_where_every_seed_failed_there_are_curves_but_no_score(tmp_path):
    result = marl.compare(own_run(tmp_path, status="failed"))
    assert (result.to_dict()["groups"][0]["final"], len(result.frame)) == (None, 3)
    assert "qmix, n=0 of 1" in texts(result.figure())


@pytest.mark.parametrize("status", ["running", "interrupted"])
def test_unfinished_seeds_count_only_until_one_has_finished(tmp_path, status):
    own_run(tmp_path / "1", seed=1, status=status, steps=(0, 1000), wins=(0, 0.1))
    row = marl.compare(tmp_path).table.iloc[0]
    assert row.final == 0.1 and "not final" in row.note
    own_run(tmp_path / "0")
    row = marl.compare(tmp_path).table.iloc[0]
    assert row.final == 1 and "seed 1 unfinished at 1k" in row.note


def test_other_programs_crashed_seeds_stay_out_too(tmp_path):
    early = {"test_battle_won_mean": [0.1], "test_battle_won_mean_T": [30]}
    for seed, (status, info) in enumerate(
        [("RUNNING", None), ("FAILED", early), ("RUNNING", early)]
    ):
        folder = sacred(tmp_path / f"sacred/{seed}", info, seed=seed)
        (folder / "run.json").write_text(json.dumps({"status": status}))
    for seed, steps in enumerate([(0, 500, 1000), (0, 500, 990), (0, 100, 200)]):
        three_arrays(tmp_path / f"8m/vdn_5w_200/{seed}", steps, (0, 0, steps[-1] / 1000))
    table = marl.compare(tmp_path).table
    assert table[["seeds", "seeds_left_out", "final"]].values.tolist() == [
        [2, 1, 0.995],
        [1, 2, 0.75],
    ]


def test_a_changed_task_never_has_the_standard_title(tmp_path):
    own_run(tmp_path / "a", "sport:soccer", changed={"env.opponent": "random"})
    assert list(groups(tmp_path / "a")) == [("sport:soccer (opponent=random)", "qmix")]
    own_run(tmp_path / "b", "smac:3m", changed={"env.difficulty": "1"})
    for name, difficulty in ("c", "1"), ("d", "7"), ("e", "3"):
        sacred(tmp_path / name, env_args={"map_name": "3m", "difficulty": difficulty})
    assert list(groups(tmp_path))[:4] == [
        ("smac:3m", "qmix (Sacred)"),
        ("smac:3m (difficulty=1)", "qmix"),
        ("smac:3m (difficulty=1)", "qmix (Sacred)"),
        ("smac:3m (difficulty=3)", "qmix (Sacred)"),
    ]


def test_an_edited_map_file_is_another_task(tmp_path):
    for seed, limit in enumerate((60, 90)):
        own_run(tmp_path / str(seed), "battle:a.yaml", seed=seed, implied={"env.map.limit": limit})
    assert [env for env, _ in groups(tmp_path)] == [
        f"battle:a.yaml (map.limit={n})" for n in (60, 90)
    ]


def test_a_runs_own_picture_names_its_options_preset_and_agent():
    config = {"env": {"name": "battle:3m"}, "alg": "py:mix.py:Mix", "seed": 2, "preset": "fast"}
    title = run_title(config | {"sort_units": True}, {"env.step_mul": 4, "lr": 1}, {"battle": "4"})
    assert title.splitlines() == [
        "Mix on battle:3m (step_mul=4) · built-in simulator, seed 2",
        "Preset fast, agent GRU + sorted units",
    ]


def averaged(folder, env="gym:Task-v0", seed=0, **spec):
    spec = {"n_agents": 3, "has_agent_rewards": True} | spec
    implied = {"env.team_reward": "mean"}
    own_run(folder, env, seed=seed, wins=None, implied=implied, recorded={"spec": spec})


@pytest.mark.parametrize(("own_rewards", "expected"), [(True, 60), (False, 20)])
def test_means_over_agents_become_sums_beside_epymarls(tmp_path, own_rewards, expected):
    averaged(tmp_path / "ours", has_agent_rewards=own_rewards)
    assert marl.compare(tmp_path).table.final.tolist() == [20]
    sacred(tmp_path / "old", env="gymma", env_args={"key": "Task-v0"})
    result = marl.compare(tmp_path, metric="return")
    assert result.table[["env", "final"]].values.tolist() == [
        ["gym:Task-v0", f] for f in (expected, 17)
    ]
    assert ("summed over agents" in repr(result)) == own_rewards


def test_means_and_sums_that_cannot_be_converted_share_no_table(tmp_path):
    sacred(tmp_path / "1", env="Suite", env_args={"key": "task"}, reward_scalarisation="sum")
    point = {"step_count": 2030, "return": [1], "agents_return": [1]}
    marl_eval(tmp_path / "benchmarl.json", {"seed_0": {"step_1": point}})
    averaged(tmp_path / "another task")
    result = marl.compare(tmp_path, metric="return", out=tmp_path / "out.md", table="details")
    tables = (tmp_path / "out.md").read_text().split("Test return, ")[1:]
    found = {
        text.split()[0]: [name for name in ("ippo", "Sacred", "gym:") if name in text]
        for text in tables
    }
    assert found == {"averaged": ["ippo", "gym:"], "summed": ["Sacred"]}
    assert warned(result, "drawn apart")


def revised(folder, env="battle:3m", alg="qmix", seed=0, **revisions):
    recorded = {"format": 2, "revisions": {"learner": "1"} | revisions}
    own_run(folder, env, alg, seed, recorded=recorded)


def test_another_simulator_is_another_task_and_another_learner_another_method(tmp_path):
    own_run(tmp_path / "released")
    revised(tmp_path / "same", seed=1, battle="3")
    revised(tmp_path / "fixed", seed=2, battle="3", learner="2")
    revised(tmp_path / "new", seed=3, battle="4")
    assert groups(tmp_path) == {
        ("battle:3m (battle revision 3)", "qmix (learner revision 1)"): 2,
        ("battle:3m (battle revision 3)", "qmix (learner revision 2)"): 1,
        ("battle:3m (battle revision 4)", "qmix (learner revision 1)"): 1,
    }
    result = marl.compare(tmp_path)
    assert warned(result, "the battle has another revision in some runs (3; 4)")
    assert warned(result, "the learner has another revision in some runs (1; 2)")
    revised(tmp_path / "both", battle="3, then 4")
    assert list(groups(tmp_path / "both")) == [("battle:3m (battle revision 3, then 4)", "qmix")]


def test_one_file_is_one_task_until_it_is_edited(tmp_path):
    for seed, path in enumerate(["./toy.py", "toy.py", "/home/a/toy.py"]):
        revised(tmp_path / str(seed), f"py:{path}:Toy", seed=seed, env_code="aa")
    assert groups(tmp_path) == {("py:toy.py:Toy", "qmix"): 3}
    revised(tmp_path / "edited", "py:toy.py:Toy", env_code="bb")
    assert groups(tmp_path) == {
        ("py:toy.py:Toy (env code aa)", "qmix"): 3,
        ("py:toy.py:Toy (env code bb)", "qmix"): 1,
    }
    assert warned(marl.compare(tmp_path), "the env code was edited")


def test_keys_that_older_runs_lack_and_callbacks_split_no_group(tmp_path):
    own_run(tmp_path / "old")
    later = {"agent.name": None, "priority": 0.0, "env.fog": False}
    own_run(tmp_path / "new", seed=1, implied=later, changed={"callbacks.a.name": "py:a.py:A"})
    own_run(tmp_path / "used", seed=2, implied=later, changed={"priority": 0.6})
    assert groups(tmp_path) == {("battle:3m", "qmix"): 2, ("battle:3m", "qmix (priority=0.6)"): 1}


def test_users_algorithms_and_agents_get_short_labels(tmp_path):
    own_run(tmp_path / "a", alg="py:ideas/rnd.py:Curious")
    own_run(tmp_path / "b", changed={"agent.name": "py:sets.py:SetAgent", "agent.width": 8})
    own_run(tmp_path / "c", changed={"agent.name": "hpn"})
    assert labels(tmp_path) == [
        "Curious",
        "qmix (agent=hpn)",
        "qmix (agent=SetAgent, agent.width=8)",
    ]
    assert labels(tmp_path / "c") == ["qmix (agent=hpn)"]
    assert labels(tmp_path / "a", rename={"py:ideas/rnd.py:Curious": "RND"}) == ["RND"]
    own_run(tmp_path / "d", alg="py:other.py:Curious")
    assert labels(tmp_path)[:2] == ["py:ideas/rnd.py:Curious", "py:other.py:Curious"]


def test_every_table_and_figure_names_the_preset_and_agent(tmp_path):
    own_run(tmp_path / "runs/a", implied={"sort_units": True, "score_targets": True})
    talking = {
        "changed": {"agent.name": "py:a.py:Talk"},
        "recorded": {"centralised_execution": True},
    }
    own_run(tmp_path / "runs/b", alg="vdn", **talking)
    written = outputs(marl.compare(tmp_path / "runs"), tmp_path)
    assert "centralised execution" in written.pop("json")
    for kind, text in written.items():
        for words in "fast", "GRU + sorted units + target scores", "Talk (centralised execution)":
            assert words in text, kind


def test_only_a_revision_keeps_a_released_run_from_its_repeat_today(tmp_path):
    released = Path(__file__).parents[1] / "formats/v1/qmix_two_step"
    today = marl.train(config=released / "config.yaml", seed=5, out=tmp_path, quiet=True)
    found = labels(released, today)
    assert found == ["qmix"] or all(
        re.fullmatch(r"qmix \(learner revision \d+\)", f) for f in found
    )


EVALUATION = {"env": "battle:3m", "win_rate": 0.25, "mean_return": 7.5, "stats": {"goals": 2}}


@pytest.mark.parametrize(
    ("given", "options", "expected"),
    [
        (0.5, {}, {"baseline": 0.5}),
        (["rule (k=2)=-261", "1e1"], {"metric": "return"}, {"rule (k=2)": -261, "baseline": 10}),
        ("rule.json", {}, {"rule": 0.25}),
        ("Mine=rule.json", {"metric": "return"}, {"Mine": 7.5}),
        (json.dumps(EVALUATION), {}, {"baseline": 0.25}),
        ({"a": EVALUATION, "b": 0}, {}, {"a": 0.25, "b": 0}),
    ],
)
def test_a_baseline_is_a_row_and_a_line(tmp_path, monkeypatch, given, options, expected):
    monkeypatch.chdir(tmp_path)
    Path("rule.json").write_text(json.dumps(EVALUATION))
    result = marl.compare(own_run(tmp_path / "run"), baseline=given, out="out.csv", **options)
    rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))[1:]
    assert {row["label"]: float(row["final"]) for row in rows} == expected
    assert all(label in repr(result) for label in expected)
    if len(expected) > 1:
        figure = result.figure()
        assert [line.get_ydata()[0] for line in figure.axes[0].lines[1:]] == [*expected.values()]
        assert set(expected) <= set(texts(figure))


def test_a_baseline_belongs_to_the_task_that_it_was_played_in(tmp_path):
    own_run(tmp_path / "a")
    own_run(tmp_path / "b", changed={"env.size": 6})
    own_run(tmp_path / "c", "battle:8m")
    for changed, task in ({}, "battle:3m"), ({"changed": {"env.size": 6}}, "battle:3m (size=6)"):
        table = marl.compare(tmp_path, baseline=EVALUATION | changed).table
        assert table.env[table.statistic == "baseline"].tolist() == [task]
    for given, options, message in [
        (EVALUATION | {"env": "smac:3m"}, {}, "was played in smac:3m"),
        (EVALUATION | {"changed": {"env.size": 9}}, {}, "other options"),
        (EVALUATION, {"metric": "loss"}, "has no loss"),
        (5, {"metric": "return"}, "one task at a time"),
        (-261, {}, "--metric return"),
        ("nan", {}, "not a finite number"),
        ("absent.json", {}, "neither a number nor a file"),
        ([0.1, 0.2], {}, "Two lines are called"),
    ]:
        with pytest.raises(marl.UserError, match=message):
            marl.compare(tmp_path, baseline=given, **options)
