"""Held-out evaluations and kept policies add to a run, and change nothing in it."""

import pytest

import marl
from marl.common.files import dump_yaml
from marl.runs.planning import plan_run
from tests.envs.outside.inputs import named
from tests.runs.helpers import outcome, small_run

GRID = named("microgrid.py:Microgrid")
BASE = {"env.hours": 4, "agent_id": False, "sharing": "all", "eval_every": 24}
EXTRA = {
    "held_out": {"same": {"hours": 4}, "big": {"n_batteries": 6, "hours": 2}},
    "keep_every": 20,
}


class Crash(marl.Callback):
    def on_evaluation(self, run, row):
        if run.steps == 48:
            raise marl.RunError(f"at {row['held_out_big_length']}")


def test_they_change_nothing_that_is_learned_and_resume_exactly(tmp_path):
    def train(name, settings, **arguments):
        run = small_run(tmp_path / name, "maddpg", GRID, 60, BASE | settings, **arguments)
        return outcome(run.path)

    plain, extended = train("plain", {}), train("extended", EXTRA)
    with pytest.raises(marl.RunError, match=r"at 2\.0"):
        train("broken", EXTRA | {"checkpoint_seconds": 0}, callbacks=[Crash()])
    assert train("broken", EXTRA) == extended

    kept = sorted(extended.keys() - plain.keys())
    assert kept == [f"step-0000000{steps}.safetensors" for steps in (24, 48, 60)]
    assert extended[kept[-1]] == extended["final.safetensors"] != extended[kept[0]]
    assert marl.load_policy(tmp_path / "extended" / kept[0]).steps == 24
    for row, more in zip(plain.pop("metrics"), extended["metrics"], strict=True):
        assert row.items() <= more.items()
        assert more["held_out_same_return"] == row["eval_return"] != more["held_out_big_return"]
    assert plain.items() <= extended.items()
    (group,) = marl.compare(tmp_path / "extended", metric="held_out_big_length").to_dict()["groups"]
    assert group["final"] == 2
    assert len(marl.compare(tmp_path / "extended", tmp_path / "plain").to_dict()["groups"]) == 1


def test_they_are_no_part_of_a_runs_name():
    task = {"env": GRID, "alg": "maddpg", **BASE}
    assert plan_run(task | EXTRA).out == plan_run(task).out


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("held_out.hours", 3, r"held_out\.LABEL\.KEY"),
        ("held_out.short.env.hours", 3, r"held_out\.LABEL\.KEY"),
        ("held_out.short.hour", 3, r"In held_out\.short.*Did you mean 'env\.hours'"),
        ("held_out.big.n_batteries", 6, r"In held_out\.big.*agent_id=false"),
        ("held_out.other.api_key", "not-a-real-key", "api_key is a secret"),
    ],
)
def test_options_that_cannot_be_played_are_refused_before_training(key, value, message):
    with pytest.raises(marl.UserError, match=message):
        plan_run({"env": GRID, "alg": "maddpg", "env.hours": 2, key: value})


def test_code_that_a_stored_config_names_there_is_checked(tmp_path):
    stored = plan_run({"env": "game:two_step", "alg": "vdn"}).settings()
    stored["held_out"] = {"other": {"opponents": "py:os:getenv"}}
    (tmp_path / "config.yaml").write_text(dump_yaml(stored))
    with pytest.raises(marl.UserError, match=r"py:os:getenv.*was not run"):
        plan_run({}, tmp_path / "config.yaml")
