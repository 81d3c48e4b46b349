"""What a user's method asks for is what trains, or else is refused."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from pydantic import create_model
from torch import nn

import marl
from marl import rl
from marl.networks.mixers.vdn import VDN
from marl.runs import trial
from marl.runs.planning import plan_run
from marl.runs.request import read_request
from marl.sweeps.grid import read_sweep
from tests.plugins.helpers import EXAMPLES, LSTM, STALL, record, source, train
from tests.runs.helpers import command

CPU = torch.device("cpu")
ROLES = """
class Roles(marl.QLearner):
    agent_class = LSTMAgent

    def losses(self, batch):
        head = self.online["agents"].agent.head
        return super().losses(batch) | {"sparse": head.weight.abs().mean()}
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def variant(base, **members):
    return type("Mine", (base,), members)


def planned(alg, env="game:two_step", **settings):
    return plan_run({"env": env, "alg": alg} | settings)


def built(plan):
    return trial.brief(plan.recipe.build, plan.config, plan.spec, CPU)


def declaring(base=marl.QConfig, **fields):
    return {"__annotations__": {"config": create_model("MineConfig", __base__=base, **fields)}}


def test_a_method_brings_its_own_agent_which_its_policy_finds_again(capsys):
    Path("roles.py").write_text((EXAMPLES / "lstm_agent.py").read_text() + ROLES)
    run = train("run", "py:roles.py:Roles", 8, "game:two_step", {"agent.width": 4})

    agent = planned("py:roles.py:Roles").config.agent
    assert agent == {"name": "py:roles.py:LSTMAgent", "width": 64}
    marl.check_algorithm(source("py:roles.py:Roles"), {"agent.width": 4})
    assert record(run)["revisions"]["agent_code"]
    assert plan_run({}, "run/config.yaml", "run").config.agent == agent | {"width": 4}
    assert command("evaluate run --episodes 1", capsys)[0] == 0
    shutil.move("roles.py", "moved.py")
    assert "--agent py:FILE:CLASS" in command("evaluate run", capsys)[2]


def test_mixer_class_takes_a_name_and_another_mixer_gets_another_folder():
    mine = variant(marl.QLearner, mixer_class="vdn")
    usual, same, other = planned(mine), planned(mine, mixer="vdn"), planned(mine, mixer="qmix")
    assert usual.recipe.build.mixer_class is VDN and usual.settings()["mixer"]["name"] == "vdn"
    assert usual.out == same.out != other.out


def test_a_preset_may_spell_its_keys_with_dots():
    mine = variant(marl.QLearner, presets={"fast": {"mixer.embed": 4}})
    mixer = planned(mine, "battle:3m").config.mixer
    assert (mixer.embed, mixer.hypernet_hidden) == (4, 32)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"presets": {"fast": {"mixer": {"name": "vdn"}}}}, "cannot set mixer.name"),
        ({"presets": {"fast": {"agent.name": LSTM}}}, "cannot set agent.name"),
        ({"presets": {"fast": {"seed": 3}}}, "cannot set seed"),
        (declaring(mixer=(str, "vdn")), "cannot declare mixer"),
        (declaring(n_envs=(int, 3)), "n_envs is a setting of the run"),
        ({"config": marl.QConfig}, "with a colon"),
        ({"mixer": "vdn"}, "Did you mean mixer_class"),
        ({"agent": nn.Module}, "Did you mean agent_class"),
        ({"agent_class": nn.Module}, "subclass of marl.Agent"),
        ({"preset": {}}, "Did you mean presets"),
        ({"loss": lambda self, batch: {}}, "Did you mean losses"),
        ({"reward": lambda self, batch: 0}, "Did you mean rewards"),
    ],
)
def test_a_choice_that_would_be_ignored_is_refused(members, message):
    with pytest.raises(marl.UserError, match=message):
        planned(variant(marl.QLearner, **members))


def test_a_helper_may_have_a_name_like_a_hook():
    class Mine(marl.QLearner):
        def reward(self, batch):
            return batch.reward

        def losses(self, batch):
            self.log("paid", sum(self.reward(each).sum() for each in [batch]))
            return super().losses(batch)

    assert "paid" in trial.rollout(built(planned(Mine)), 0)


def test_a_misspelt_hook_of_a_callback_is_refused():
    with pytest.raises(marl.UserError, match="on_evaluate would never be called"):
        variant(marl.Callback, on_evaluate=lambda self, run, row: run.stop())


class InContainers(marl.Algorithm):
    def __init__(self, config, task, device):
        super().__init__(config, task, device)
        self.actor = self.online["agents"]
        self.targets = [rl.make_target(self.actor)]
        self.optimisers = {"actor": rl.Optimiser(self.actor)}

    def explore(self, outputs, avail):
        return rl.sample(outputs, avail)

    def learn(self, episodes):
        batch = self.batch(episodes)
        self.optimisers["actor"].step(batch.mean(self.actor(batch).square()), 0.1)
        rl.update_target(self.targets[0], self.actor, 0.5)


def test_lists_and_dicts_of_networks_and_optimisers_are_checkpointed():
    plan = planned(InContainers)  # which compares a resumed run with an unbroken one
    assert built(plan).state_dict().keys() == {"online", "targets.0", "optimisers.actor"}


@pytest.mark.parametrize("name", ["batch", "policy"])
def test_an_attribute_may_not_hide_what_the_base_needs(name):
    class Mine(InContainers):
        def __init__(self, config, task, device):
            super().__init__(config, task, device)
            setattr(self, name, self.actor)

    with pytest.raises(marl.UserError, match=rf"Mine replaces self\.{name}"):
        planned(Mine)


def test_init_from_also_reaches_the_targets_of_a_new_algorithm():
    plan = planned("facmac")
    fresh, trained = built(plan), built(plan)
    trial.rollout(trained, 0)
    before = [weight.clone() for weight in fresh.target.parameters()]

    fresh.adopt(trained.policy)

    pairs = zip(fresh.target["agents"].parameters(), trained.policy.parameters(), strict=True)
    assert all(torch.equal(*pair) for pair in pairs)
    assert not all(map(torch.equal, before, fresh.target.parameters()))


@pytest.mark.parametrize("width", [1, 18])
def test_further_agents_give_as_many_outputs_as_were_asked_for(width):
    class Mine(marl.QLearner):
        def build_networks(self):
            return super().build_networks() | {"more": self.build_agents(width)}

        def rewards(self, batch):
            self.log("width", self.online["more"](batch).shape[-1])
            return batch.reward

    assert trial.rollout(built(planned(Mine, "battle:3m")), 0)["width"] == width


def test_an_agent_that_ignores_n_outputs_is_told_so():
    class Fixed(source(LSTM)):
        def __init__(self, spec, n_outputs):
            super().__init__(SimpleNamespace(width=4), spec, spec.n_actions)

    with pytest.raises(marl.UserError, match=r"Fixed gives 2 outputs.*asks for 4"):
        built(planned("vdn", agent=Fixed)).build_agents(4)


def test_a_runs_config_takes_another_agent_with_its_memory_and_cannot_drop_one():
    train("plain", "vdn", 8, "game:two_step")
    assert not plan_run({}, "plain/config.yaml").config.recurrent
    assert plan_run({"agent": source(LSTM)}, "plain/config.yaml").config.recurrent
    assert read_sweep("plain/config.yaml", {"agent": [LSTM, None]})

    train("own", "vdn", 8, "game:two_step", {"agent": LSTM})
    with pytest.raises(marl.UserError, match="baseline without --config"):
        read_request({"agent": None}, "own/config.yaml")
    with pytest.raises(marl.UserError, match="cannot change their agent"):
        read_sweep("own/config.yaml", {"agent": [LSTM, None]})


@pytest.mark.parametrize(
    ("key", "name", "setting"), [("agent", LSTM, "width"), ("callbacks.a", STALL, "patience")]
)
def test_an_ablation_gives_a_plug_ins_settings_only_to_the_runs_that_have_it(key, name, setting):
    Path("sweep.yaml").write_text(f"{key}: {{name: '{name}', {setting}: [4, 8]}}")
    given = {"env": "game:two_step", "alg": "vdn", "seeds": 1, key: [name, None]}

    runs = [read_request(run, None).values for run in read_sweep("sweep.yaml", given)[0]]

    sections = [run.get("agent") or run["callbacks"].get("a") for run in runs]
    assert [section and section[setting] for section in sections] == [4, 8, None]
