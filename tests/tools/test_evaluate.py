"""Rules, pairs of policies, lists of options, and what an evaluation says of itself."""

import json
import random
from typing import ClassVar

import numpy as np
import pytest
from scipy import stats

import marl
from marl.analysis.intervals import mean_interval, paired_rate_interval, rate_interval
from tests.envs.outside.inputs import loaded, named
from tests.envs.outside.toys import Skirmish, Visitors, Walk
from tests.runs.helpers import command, small_run

Microgrid, rule = loaded("microgrid.py:Microgrid"), loaded("microgrid.py:rule")
GRID, RULE = named("microgrid.py:Microgrid"), named("microgrid.py:rule")


def by_hand(seed, **options):
    task = Microgrid(**options)
    seen, _ = task.reset(seed=seed)
    while task.agents:
        seen, *_ = task.step({agent: rule(agent, seen[agent]) for agent in task.agents})
    return -task.cost


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("grid")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("marl.analysis.run_plot.draw_run", lambda *arguments: b"")
        return small_run(out, "maddpg", GRID, 20, {"env.hours": 3, "warmup_episodes": 9}).path


def test_intervals_are_the_textbook_ones():
    values = np.array([3.0, -1, 4, 1, 5])
    assert mean_interval(values) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )
    assert mean_interval(values[:1]) is None
    for wins in (0, 3, 20):
        wilson = stats.binomtest(wins, 20).proportion_ci(method="wilson")
        assert rate_interval(np.arange(20) < wins) == pytest.approx(wilson)
    pairs = np.random.default_rng(0).random((2000, 50, 1)) < [0.7, 0.6]
    low, high = np.transpose([paired_rate_interval(*each.T) for each in pairs])
    assert 0.93 < np.mean((low < 0.1) & (high > 0.1)) < 0.99


def test_a_rule_earns_what_it_earns_by_hand():
    result = marl.evaluate(RULE, GRID, episodes=34)
    assert result.returns == pytest.approx([by_hand(seed) for seed in result.seeds], rel=1e-6)
    assert result.return_interval[0] < -261 < result.return_interval[1]
    assert result.stats["cost_eur_last"] == pytest.approx(-result.mean_return)
    assert (result.policy, result.steps, result.changed) == (RULE, None, {})


def test_a_rule_is_asked_for_those_in_play_and_for_one_episode_at_a_time():
    asked = []
    result = marl.evaluate(lambda agent, seen: asked.append(agent) or 11, Visitors, episodes=2)
    assert "".join(agent[0] for agent in asked) == "lllrlrll" * 2 and result.returns == [44, 44]
    assert marl.evaluate(lambda agent, seen: 1 + (agent == "agent_0"), Skirmish).win_rate == 1


def test_rules_play_built_in_tasks_and_vmas():
    # In the two-step game, these actions pay 7 and 8.
    result = marl.evaluate(lambda a, o: 1, "game:two_step", against=lambda a, o: 0, episodes=2)
    assert (result.mean_return, result.difference.return_interval) == (8, (1, 1))
    task = {"env": "vmas:navigation", "settings": {"env.time_limit": 3}, "episodes": 2}
    assert marl.evaluate(lambda a, o: 0, against=lambda a, o: 2, **task).difference.mean_return


class Noisy(Walk):
    """Pays a draw from the global generator, and the number of episodes that this copy has had."""

    metadata: ClassVar = {}

    def step(self, actions):
        seen, rewards, *rest = super().step(actions)
        return seen, dict.fromkeys(rewards, random.random() + self.resets), *rest


def test_two_players_meet_the_same_episodes():
    settings = {"env.length": 2, "env.rebuild": False}
    result = marl.evaluate(
        lambda a, o: random.randrange(3), Noisy, against="random", settings=settings, episodes=40
    )
    assert result.returns == result.against.returns and len(set(result.returns)) == 40


def test_a_rule_plays_the_task_of_the_policy_beside_it(run, capsys):
    code, out, _ = command(f"evaluate {RULE} {run} --episodes 4 --json", capsys)
    result = json.loads(out)
    assert code == 0 and result["changed"] == result["against"]["trained_with"] == {"env.hours": 3}
    assert result["returns"] == pytest.approx([by_hand(seed, hours=3) for seed in result["seeds"]])
    alone = marl.evaluate(marl.load_policy(run), episodes=4)
    record = json.loads((run / "run.json").read_text())
    assert alone.returns == result["against"]["returns"] and alone.steps == record["best_steps"]
    assert alone.revisions == {"env_code": record["revisions"]["env_code"]}
    paired = stats.ttest_rel(result["returns"], alone.returns).confidence_interval()
    assert result["difference"]["return_interval"] == pytest.approx(list(paired))
    text = command(f"evaluate {RULE} {run} --episodes 4", capsys)[1]
    assert f"{result['difference']['mean_return']:+.3f} [" in text and "env.hours=3" in text


def test_evaluating_a_policy_leaves_it_able_to_learn(run):
    policy = marl.load_policy(run).requires_grad_(True)
    marl.evaluate(policy, episodes=1)
    assert all(weight.requires_grad for weight in policy.parameters())


def test_a_list_of_options_gives_a_row_each(run, capsys):
    line = f"evaluate {RULE} --env {GRID} --set env.hours=2,5 --set env.solar_kw=0 --episodes 2"
    rows = json.loads(command(f"{line} --json", capsys)[1])["rows"]
    assert [row["changed"] for row in rows] == [{"env.solar_kw": 0, "env.hours": n} for n in (2, 5)]
    assert [row["mean_length"] for row in rows] == [2, 5]
    assert [each.split()[0] for each in command(line, capsys)[1].splitlines()[2:]] == ["2", "5"]
    team = f"evaluate random --env {GRID} --set env.team=battery_0,battery_1 --episodes 1 --json"
    assert len(json.loads(command(team, capsys)[1])["changed"]["env.team"]) == 2


def test_compare_plays_a_baseline_with_the_options_of_the_runs(run, capsys, tmp_path):
    printed = command(f"evaluate {RULE} --env {GRID} --set env.hours=3 --json", capsys)[1]
    (tmp_path / "rule.json").write_text(printed)
    baselines = f"--baseline mine={RULE} --baseline {tmp_path}/rule.json --baseline random"
    code, out, _ = command(f"compare {run} {baselines} --json", capsys)
    lines = {row["label"]: row["final"] for row in json.loads(out)["groups"]}
    assert code == 0 and lines["mine"] == lines["rule"] == json.loads(printed)["mean_return"]
    assert lines["random"] != lines["rule"]


@pytest.mark.parametrize(
    ("policy", "env", "message"),
    [
        (RULE, None, "Say where"),
        (GRID, GRID, r"takes \(agent, observation\)"),
        (lambda seen: 0, GRID, r"takes \(agent, observation\)"),
        (lambda agent, seen: None, GRID, "'battery_0', step 1 .*returned no action"),
        (lambda agent, seen: 9, "game:two_step", "agent_0's action 9 is not in"),
        (3, GRID, "neither a policy"),
    ],
)
def test_what_cannot_play_is_refused(policy, env, message):
    with pytest.raises(marl.UserError, match=message):
        marl.evaluate(policy, env)
