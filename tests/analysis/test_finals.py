"""Final scores, and the installed baselines."""

import pytest

import marl
from marl.analysis.fresh import FreshScore, keep
from tests.analysis.files import own_run, sacred
from tests.analysis.results import groups, labels, warned


def kept(run, episodes, win_rate):
    figures = {"win_rate": win_rate, "return": 5.0}
    keep(run, FreshScore(episodes=episodes, seed=0, steps=2000, policy="", figures=figures))
    return run


@pytest.fixture
def installed(tmp_path, monkeypatch):
    folder = tmp_path / "reference"
    monkeypatch.setattr("marl.analysis.reference.FOLDER", folder)
    for alg in "qmix", "vdn":
        kept(own_run(folder / alg, alg=alg, seed=10, versions={"battle": "4"}), 1000, 0.7)
    own_run(folder / "8m", "battle:8m", versions={"battle": "4"})
    own_run(folder / "large", changed={"env.size": 6}, versions={"battle": "4"})
    return folder


def test_the_last_evaluations_are_averaged_in_every_output(tmp_path):
    run = own_run(tmp_path / "a", wins=(0, 0.5, 1))
    result = marl.compare(run, final="last:2", out=tmp_path / "table.md")
    content = result.to_dict()
    assert content["groups"][0]["final"] == content["runs"][0]["final_win_rate"] == 0.75
    for text in repr(result), (tmp_path / "table.md").read_text():
        assert "last 2 evaluations" in text
    assert warned(marl.compare(run, final="last:4"), "fewer than 4 evaluations")


def test_runs_without_a_policy_give_their_kept_score_or_say_that_they_have_none(tmp_path):
    kept(kept(own_run(tmp_path / "a", alg="a"), 100, 0.1), 500, 0.2)
    kept(kept(own_run(tmp_path / "b", alg="b"), 10, 0.3), 1000, 0.4)
    own_run(tmp_path / "c", alg="c")
    result = marl.compare(tmp_path, final="fresh:100", out=tmp_path / "table.md")
    assert result.table.final.tolist() == [0.1, 0.4, 1]
    text = (tmp_path / "table.md").read_text()
    assert "on 100 fresh episodes" in text and "0.40 (a) |" in text
    assert "(a) A kept score on 1,000 fresh episodes. (b) No fresh score" in text
    assert warned(result, "It has no final policy. Its kept score on 100 fresh")
    with pytest.raises(marl.UserError, match=r"No run has a fresh score.*no final policy"):
        marl.compare(tmp_path / "c", final="fresh:100")
    (tmp_path / "a/fresh.json").write_text('{"format": 2, "scores": [{}]}')
    assert warned(marl.compare(tmp_path, final="fresh:100"), "fresh.json is damaged")


def test_a_fresh_mean_over_agents_is_summed_like_its_curve(tmp_path):
    recorded, implied = {"spec": {"n_agents": 3}}, {"env.team_reward": "mean"}
    kept(own_run(tmp_path / "a", "gym:T", wins=None, implied=implied, recorded=recorded), 9, 0)
    sacred(tmp_path / "b", env="gymma", env_args={"key": "T"})
    assert marl.compare(tmp_path, metric="return", final="fresh:9").table.final.tolist() == [15, 17]


def test_the_reference_adds_lines_of_its_own_on_the_same_task_only(tmp_path, installed):
    mine = own_run(tmp_path / "mine", versions={"battle": "4"})
    assert groups(mine, reference_algs="all") == {
        ("battle:3m", label): 1 for label in ("qmix", "qmix (reference)", "vdn (reference)")
    }
    result = marl.compare(mine, reference_algs="all", final="fresh:1000")
    assert result.table.final.tolist() == [1, 0.7, 0.7]
    assert len(marl.compare(installed, reference=True).table) == 4


def test_the_reference_adds_the_usual_baselines_or_those_named(tmp_path, installed):
    mine = own_run(tmp_path / "mine", alg="mine", versions={"battle": "4"})
    assert labels(mine, reference=True) == ["mine", "qmix (reference)"]
    assert warned(marl.compare(mine, reference=True), "can also add vdn, or all")
    assert labels(mine, reference_algs="VDN") == ["mine", "vdn (reference)"]
    with pytest.raises(marl.UserError, match="vdm"):
        marl.compare(mine, reference_algs="vdm")


def test_the_reference_costs_the_aggregate_none_of_the_users_tasks(tmp_path, installed):
    for name in "3m", "8m", "MMM":
        own_run(tmp_path / "mine" / name, f"battle:{name}", "mine", versions={"battle": "4"})
    (summary,) = marl.compare(tmp_path / "mine", reference=True).to_dict()["across_tasks"]
    assert (len(summary["tasks"]), summary["left_out"]) == (3, ["qmix (reference)"])


@pytest.mark.parametrize(
    ("differences", "reason"),
    [
        ({"versions": {"battle": "3"}}, "they have battle revision 4, and yours 3"),
        ({"changed": {"env.size": 5}}, "and yours 5"),
        ({"changed": {"env.obs_last_action": True}}, "env.obs_last_action=none, and yours true"),
        ({"env": "smac:3m"}, "smac:3m. There are some on battle:8m, battle:3m"),
    ],
)
def test_where_no_reference_run_matches_it_says_why(tmp_path, installed, differences, reason):
    mine = own_run(tmp_path / "mine", **{"versions": {"battle": "4"}} | differences)
    result = marl.compare(mine, reference=True)
    assert len(result.table) == 1 and warned(result, reason)
