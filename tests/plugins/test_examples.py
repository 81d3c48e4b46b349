"""Each shipped example gets, with no further code, what a built-in method has."""

import ast
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load

import marl
from marl.algorithms import baselines
from marl.algorithms.baselines.a2c import IA2C
from marl.runs.device import place
from marl.runs.planning import plan_run
from marl.tools.export import export
from tests.algorithms import tape
from tests.plugins.helpers import (
    EXAMPLES,
    LSTM,
    RND,
    SETS,
    STALL,
    SURVIVORS,
    record,
    rows,
    source,
    train,
    weights,
)
from tests.runs.helpers import command

METHODS = {
    "lstm with qmix": ("qmix", {"agent": LSTM, "agent.width": 8}),
    "lstm with qtran": ("qtran_alt", {"agent": LSTM, "agent.width": 8}),
    "lstm with maddpg": ("maddpg", {"agent": LSTM, "agent.width": 8}),
    "hpn with mappo": ("mappo", {"agent": "hpn", "agent.hidden": 8, "standardise": True}),
    "rnd on vdn": (RND, {"mixer": "vdn", "curiosity": 0.5}),
    "rnd with sets": (RND, {"agent": SETS, "mixer.embed": 4}),
}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("file", sorted(EXAMPLES.glob("*.py")), ids=lambda file: file.name)
def test_an_example_is_short_uses_public_names_and_passes_its_check(file):
    text = file.read_text()
    nodes = list(ast.walk(ast.parse(text)))
    imported = {a.name for node in nodes if isinstance(node, ast.Import) for a in node.names}
    imported |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert len(text.splitlines()) < 80 and imported <= {"marl", "torch"}
    runpy.run_path(str(file), run_name="__main__")


@pytest.mark.parametrize(("alg", "settings"), METHODS.values(), ids=METHODS)
def test_a_method_resumes_exactly_and_repeats_from_its_config(alg, settings):
    whole, begun = (
        train("whole", alg, 250, settings=settings),
        train("parts", alg, 50, settings=settings),
    )
    assert weights(begun) != weights(whole)
    assert weights(train("parts", alg, 250, settings=settings)) == weights(whole)
    assert weights(marl.train(config="whole/config.yaml", out="again", quiet=True)) == weights(
        whole
    )


@pytest.mark.parametrize("alg", ["coma", "facmac"])
def test_a_copy_of_a_baselines_file_is_a_users_algorithm_that_learns_the_same(alg):
    shutil.copy(Path(baselines.__file__).with_name(f"{alg}.py"), ".")
    copy = f"py:{alg}.py:{alg.upper()}"
    marl.check_algorithm(source(copy))
    ours, theirs = train("ours", alg, 100), train("theirs", copy, 100)
    torch.testing.assert_close(load(weights(ours)), load(weights(theirs)), rtol=0, atol=0)
    assert record(theirs)["revisions"]["algorithm_code"]
    again = marl.train(config="theirs/config.yaml", out="again", quiet=True)
    assert weights(again) == weights(theirs)
    assert export("theirs", Path("team.onnx")).memory_dim == 32 + 9


@pytest.mark.parametrize("agent", [LSTM, SETS])
def test_an_agent_is_evaluated_watched_and_exported(agent, capsys):
    train("run", settings={"agent": agent})
    for line in ("evaluate run --episodes 2", "watch run --out run.gif"):
        assert command(line, capsys)[0] == 0
    # Export compares the model with the policy, and refuses if they differ.
    assert export("run", Path("run.onnx")).memory_dim == {LSTM: 128, SETS: 64}[agent] + 9
    with pytest.raises(marl.UserError, match="not run unless you name it"):
        marl.load_policy("run")
    assert type(marl.load_policy("run", agent=source(agent)).network.agent) is source(agent)


def test_methods_are_swept_and_get_their_own_labels():
    settings = {"n_envs": 2, "eval_episodes": 1, "agent": [LSTM, None], "callbacks.a": SURVIVORS}

    class Notebook(marl.QLearner):
        pass

    grid = {"env": "game:two_step", "alg": [RND, Notebook], "seeds": 1, "steps": 8}
    found = marl.sweep(**grid, settings=settings, workers=1, quiet=True)

    labels = {(row["label"].split()[0], row["agent"]) for row in found.table.to_dict("records")}
    assert len(labels) == 4 and {label for label, _ in labels} == {"Curious", "Notebook"}
    assert sum("LSTMAgent" in agent for _, agent in labels) == 2


def test_an_entity_agent_plays_and_goes_on_with_more_units():
    small = train("small", settings={"agent": SETS, "standardise": True})
    policy = marl.load_policy(small, agent=SETS)
    larger = policy.for_task("battle:8m")

    assert (larger.spec.n_agents, larger.spec.n_actions) == (8, 14)
    assert torch.equal(larger.network.agent.query.weight, policy.network.agent.query.weight)
    assert torch.equal(larger.network.scaling.mean[39:44], policy.network.scaling.mean[4:9])
    assert len(marl.evaluate(small, "battle:8m", episodes=2).returns) == 2
    assert record(train("large", env="battle:8m", init_from=small))["revisions"]["agent_code"]
    with pytest.raises(marl.UserError, match=r"enemies of width 5.*enemies of width 8"):
        marl.evaluate(small, "battle:2s3z")
    with pytest.raises(marl.UserError, match=r"agent\.embed\.weight has the shape"):
        marl.evaluate(train("lstm", settings={"agent": LSTM}), "battle:8m")


def test_an_edited_agent_is_another_run_and_does_not_play_old_weights_unasked():
    file = Path(shutil.copy(EXAMPLES / "lstm_agent.py", "mine.py"))
    first = train(None, steps=1, settings={"agent": "py:mine.py:LSTMAgent"})
    file.write_text(file.read_text().replace(".relu()", ".tanh()"))

    assert train(None, steps=1, settings={"agent": "py:mine.py:LSTMAgent"}).path != first.path
    with pytest.raises(marl.UserError, match=r"has changed since.*--agent"):
        marl.evaluate(first)
    assert marl.evaluate(first, agent="py:mine.py:LSTMAgent", episodes=1).returns


class Uncaptured(IA2C):
    capturable = False


@pytest.mark.parametrize(
    ("alg", "settings", "captured"),
    [
        (RND, {}, True),
        ("mappo", {"agent": LSTM}, True),
        ("qmix", {"agent": SETS}, True),
        (Uncaptured, {}, False),
    ],
)
def test_on_a_device_a_familys_subclass_and_an_agent_are_captured(
    alg, settings, captured, monkeypatch
):
    tape.install(monkeypatch)
    plan = plan_run({"env": "battle:3m", "alg": alg, "static": True} | settings)
    algorithm, _ = place(plan, [plan.make_env()], torch.device("cpu"), lambda: None)
    assert algorithm.static == captured
    assert train("run", alg, 1, settings=settings | {"static": True}).steps > 0


def test_the_intrinsic_reward_is_learned_from_and_never_reported():
    plain, curious = (train(str(c), RND, 4, "game:two_step", {"curiosity": c}) for c in (0.0, 1e3))
    first, second = rows(plain)[-1], rows(curious)[-1]
    assert first["train_return"] == second["train_return"]
    assert float(second["loss_td"]) > 10 * float(first["loss_td"])
    assert float(first["loss"]) == pytest.approx(
        float(first["loss_td"]) + float(first["loss_prediction"])
    )


def test_a_stopped_run_stays_stopped_until_it_gets_a_larger_budget():
    settings = {
        "callbacks.stall": STALL,
        "callbacks.stall.patience": 3,
        "eval_every": 8,
        "lr": 1e-9,
    }

    def run(out, steps):
        return train(out, "vdn", steps, "game:two_step", settings)

    whole = run("whole", 1000)
    assert whole.evaluate_itr.tolist() == [0, 8, 16, 24] and record(whole)["stopped_by_callback"]
    assert record(whole)["status"] == "finished" and run("whole", 1000).steps == 24
    assert [run("parts", 16).steps, run("parts", 1000).steps] == [16, 24]  # it remembered its count
    del settings["callbacks.stall"], settings["callbacks.stall.patience"]
    assert [run("whole", 1000).steps, run("whole", 1008).steps] == [24, 1008]


def test_a_logged_statistic_changes_neither_learning_nor_the_folder():
    plain = train("plain")
    logged = train(None, settings={"callbacks": {"alive": {"name": SURVIVORS}}})
    assert weights(plain) == weights(logged) and "Survivors" not in str(logged.path)
    assert 0 < np.mean([float(row["alive_share"]) for row in rows(logged)[1:]]) < 1
