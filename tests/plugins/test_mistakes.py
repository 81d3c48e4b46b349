"""The usual mistakes in a user's agent, algorithm or callback, caught before any training."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import marl
from marl import rl
from marl.networks.agents.standard import StandardAgent
from marl.networks.config import NetworkConfig
from marl.runs.device import place
from marl.runs.planning import plan_run
from tests.algorithms import tape
from tests.plugins.helpers import LSTM, RND, STALL, record, rows, train, weights
from tests.runs.helpers import command


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Plain(marl.Agent):
    memory_dim = 6

    def __init__(self, spec, n_outputs):
        super().__init__()
        self.gru, self.head = rl.GRU(spec.obs_dim, 6), nn.Linear(6, n_outputs)
        self.prepare()

    def prepare(self):
        pass

    def see(self, obs):
        return obs

    def encode(self, inputs, memory):
        return self.gru(self.see(inputs.obs), memory)

    def decode(self, features, inputs):
        return self.head(features)


def variant(base, **members):
    return type("Mine", (base,), members)


def remembering_itself(self, inputs, memory):
    features, self.hidden = self.gru(inputs.obs, getattr(self, "hidden", memory).detach())
    return features, memory


AGENT_FAULTS = {
    "another's": {"see": lambda self, obs: obs - obs.mean(dim=0)},
    "later step": {"see": lambda self, obs: obs + obs.flip(1)},
    "reads_team": {"see": lambda self, obs: obs + obs.mean(dim=2, keepdim=True)},
    "step by step": {"encode": lambda self, inputs, memory: self.gru(inputs.obs, 0 * memory)},
    "second time": {"encode": remembering_itself},
    "must return the pair": {"encode": lambda self, inputs, memory: inputs.obs},
    "must return outputs": {"decode": lambda self, features, inputs: self.head(features[:, -1])},
    "NaN": {"see": lambda self, obs: obs / obs.sum(dim=-1, keepdim=True)},
    "in place": {"see": lambda self, obs: obs.mul_(2)},
    "gives it no gradient": {"decode": lambda self, features, _: self.head(features.detach())},
    "missing from its parameters": {
        "prepare": lambda self: setattr(self, "layers", [nn.Identity(), nn.PReLU()]),
        "see": lambda self, obs: self.layers[1](obs - 0.5),
    },
    "registered buffer": {
        "prepare": lambda self: setattr(self, "shift", torch.randn(())),
        "see": lambda self, obs: obs + self.shift,
    },
}


@pytest.mark.parametrize("message", AGENT_FAULTS)
def test_a_faulty_agent_is_refused_by_the_check_and_before_training(message):
    agent = variant(Plain, **AGENT_FAULTS[message])
    with pytest.raises(marl.UserError, match=f"^Mine .*{message}"):
        marl.check_agent(agent)
    with pytest.raises(marl.UserError, match=f"^Mine .*{message}"):
        train("run", settings={"agent": agent})
    assert not Path("run").exists()


def test_what_may_be_intended_trains_and_only_the_full_check_objects():
    spare = variant(Plain, prepare=lambda self: setattr(self, "spare", nn.Linear(1, 1)))
    with pytest.raises(marl.UserError, match="never uses its parameter spare"):
        marl.check_agent(spare)
    assert train("spare", steps=1, settings={"agent": spare}).steps

    talking = variant(Plain, reads_team=True, **AGENT_FAULTS["reads_team"])
    assert record(train("talking", steps=1, settings={"agent": talking}))["centralised_execution"]


def test_dropout_is_off_whenever_the_team_plays():
    noisy = variant(Plain, see=lambda self, obs: nn.functional.dropout(obs, 0.9, self.training))
    marl.check_agent(noisy)
    policy = marl.load_policy(train("run", steps=1, settings={"agent": noisy}), agent=noisy).train()
    obs = np.ones((3, 30))
    assert np.array_equal(policy.act(obs)[1], policy.act(obs)[1])


def test_an_altered_built_in_agent_is_the_one_that_plays():
    class Retreating(StandardAgent):
        def __init__(self, spec, n_outputs):
            super().__init__(NetworkConfig(), spec, n_outputs)

        def decode(self, features, inputs):
            return super().decode(features, inputs) + 1e3 * (torch.arange(9) == 1)

    run = train("run", settings={"agent": Retreating})
    assert not run.episodes_rewards.any()  # it only ever stands still


def counting(self, batch):
    self.calls = getattr(self, "calls", 0) + 1
    return marl.QLearner.losses(self, batch)


def outside_build_networks(self, batch):
    self.extra = getattr(self, "extra", None) or nn.Linear(self.spec.state_dim, 1)
    return marl.QLearner.losses(self, batch) | {"extra": batch.mean(self.extra(batch.state))}


def with_loss(function):
    return {"losses": lambda self, b: marl.QLearner.losses(self, b) | {"mine": function(self, b)}}


ALGORITHM_FAULTS = {
    "another self.calls after a resume": {"losses": counting},
    "after a resume": {"rewards": lambda self, b: b.reward + np.random.default_rng().random()},
    "no optimiser holds": {"losses": outside_build_networks},
    "no gradient": with_loss(lambda self, b: self.outputs(b).detach().mean()),
    "has shape": with_loss(lambda self, b: self.outputs(b).sum(dim=0)),
    "= nan|= inf": with_loss(lambda self, b: -rl.log_softmax(self.outputs(b), b.avail).mean()),
    r"rewards of shape \[F\]": {"rewards": lambda self, b: b.reward[:, None]},
    "in place": {"rewards": lambda self, b: b.reward.add_(1)},
    "must keep the agents": {"build_networks": lambda self: {"mine": nn.Linear(1, 1)}},
    "not available": {"explore": lambda self, outputs, avail: outputs.argmax(dim=-1)},
    "needs another name": {"update": lambda self, b: {"eval_return": 1.0}},
    "must extend marl.QConfig": {"__annotations__": {"config": marl.Config}},
}


@pytest.mark.parametrize("message", ALGORITHM_FAULTS)
def test_a_faulty_algorithm_is_refused_by_the_check_and_before_training(message):
    algorithm = variant(marl.QLearner, **ALGORITHM_FAULTS[message])
    with pytest.raises(marl.UserError, match=message):
        marl.check_algorithm(algorithm)
    with pytest.raises(marl.UserError, match=message):
        train("run", algorithm)
    assert not Path("run").exists()


class WithTorchOptim(marl.Algorithm):
    def __init__(self, config, task, device):
        super().__init__(config, task, device)
        self.optimiser, self.rounds = torch.optim.Adam(self.online.parameters()), 0

    def explore(self, outputs, avail):
        return rl.sample(outputs, avail)

    def learn(self, episodes):
        batch = self.batch(episodes)
        self.rounds += 1
        self.optimiser.zero_grad()
        batch.mean(self.online["agents"](batch).square()).backward()
        self.optimiser.step()
        return {"rounds": self.rounds}

    def state_dict(self):
        return super().state_dict() | {"rounds": self.rounds}

    def load_state_dict(self, state):
        super().load_state_dict(state)
        self.rounds = state["rounds"]


def test_torchs_optimisers_and_a_saved_counter_resume_exactly():
    marl.check_algorithm(WithTorchOptim)
    train("parts", WithTorchOptim, 50)
    assert weights(train("parts", WithTorchOptim)) == weights(train("whole", WithTorchOptim))


@pytest.mark.parametrize("family", [marl.QLearner, marl.PPO, marl.MADDPG])
def test_each_family_trains_an_extra_network_and_its_agents_with_an_extra_loss(family, monkeypatch):
    monkeypatch.setattr("marl.networks.sequences.MAX_PARTS", 1)  # so that an unroll is one call
    unrolls = []

    class Counted(Plain):
        def encode(self, inputs, memory):
            unrolls.append(torch.is_grad_enabled() and self.head.weight.requires_grad)
            return super().encode(inputs, memory)

    class Predicting(family):
        def build_networks(self):
            return super().build_networks() | {"head": nn.Linear(6, 1)}

        def rewards(self, batch):
            return super().rewards(batch) + 0.1

        def losses(self, batch):
            unrolls.clear()
            errors = self.online["head"](self.features(batch)) - 5 + 0 * self.outputs(batch)
            found = super().losses(batch) | {"five": 100 * batch.mean(errors.square(), batch.alive)}
            assert sum(unrolls) == 1
            return found

    run = train("run", Predicting, 400, settings={"agent": Counted, "lr": 0.1})
    losses = [float(row["loss_five"]) for row in rows(run)[1:]]
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize(
    "members",
    [
        with_loss(lambda self, b: self.outputs(b).square().mean()),
        with_loss(lambda self, b: self.outputs(b).square().sum() / int(b.lengths.sum())),
        {"rewards": lambda self, b: b.reward * (self.tally.updates < 1000)},
        {"rewards": lambda self, b: b.reward * (1 - self.progress.share)},
        {"rewards": lambda self, b: b.reward / (1 + b.reward.max().item())},
    ],
)
def test_code_that_a_graph_would_get_wrong_is_not_captured(members, monkeypatch):
    tape.install(monkeypatch)
    plan = plan_run({"env": "battle:3m", "alg": variant(marl.QLearner, **members), "static": True})
    algorithm, _ = place(plan, [plan.make_env()], torch.device("cpu"), lambda: None)
    assert algorithm.on_device and not algorithm.static


def test_a_subclass_inherits_presets_and_its_own_values_win():
    class MineConfig(marl.QConfig):
        lr: float = 0.123
        weight: float = 1.0

    class Mine(marl.QLearner):
        config: MineConfig
        presets = {"fast": {"weight": 2}, "heavy": lambda spec: {"weight": spec.n_agents}}  # noqa: RUF012

    def settings(**given):
        return plan_run({"env": "battle:3m", "alg": Mine} | given).settings()

    usual = plan_run({"env": "battle:3m", "alg": "qmix"}).settings()
    assert {k: v for k, v in settings().items() if v != usual.get(k) and k != "alg"} == {
        "lr": 0.123,
        "weight": 2,
        "mixer": usual["mixer"] | {"name": "qmix"},
    }
    assert (settings(preset="heavy")["weight"], settings(preset="heavy")["sort_units"]) == (3, True)
    assert settings(preset="pymarl", mixer="qplex")["mixer"]["kernels"] == 4


def test_an_agent_with_memory_replays_episodes_where_the_preset_would_take_windows():
    def config(**given):
        return plan_run({"env": "game:two_step", "alg": "vdn", "preset": "general"} | given).config

    assert config().window and config(agent=LSTM).window is None and config(agent=LSTM).recurrent


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (f"--alg qmix --set agent={LSTM} --set hidden=8", "hidden is a setting of the built-in"),
        (f"--alg qmix --set agent={LSTM} --set agent.widht=8", "Did you mean 'agent.width'"),
        ("--alg qmix --set agent.width=8", "none is named"),
        ("--alg qmix --set agent=lstm", "Unknown agent"),
        (f"--alg qmix --set agent={RND}", "extends marl.Agent"),
        ("--alg qmix --set mixer=vdn", "Choose a mixer with --alg"),
        (f"--alg {RND} --set mixer=qtran", "Unknown mixer"),
        (f"--alg {RND} --set curiosity=much", "Invalid curiosity"),
        (f"--alg qmix --set callbacks={STALL}", "Give each callback a label"),
        (
            f"--alg qmix --set callbacks.a={STALL} --set callbacks.a.patience=x",
            "callbacks.a.patience",
        ),
    ],
)
def test_a_bad_setting_is_named(options, message, capsys):
    code, _, error = command(f"train --env battle:3m {options}", capsys)
    assert code == 2 and message in error and not Path("results").exists()


@pytest.mark.parametrize("when", ["True", "self.tally.updates > 10"])
def test_an_error_shows_the_users_line_and_not_ours(when, capsys):
    Path("mine.py").write_text(
        "import marl\n"
        "class Mine(marl.QLearner):\n"
        "    def rewards(self, batch):\n"
        f"        return batch.mean(batch.state @ batch.state) if {when} else batch.reward\n"
    )
    code, _, error = command("train --env game:two_step --alg py:mine.py:Mine", capsys)
    assert code == 2 and "mine.py, line 4, in rewards" in error and "RuntimeError: mat1" in error
    assert "Traceback" not in error and "marl/" not in error.partition("mine.py, line")[2]


def test_live_callbacks_hear_everything_in_order_and_cannot_change_learning():
    heard = []

    class Meddler(marl.Callback):
        def on_start(self, run):
            heard.append(("start", run.steps, run.path))

        def on_rollout(self, run, episodes, metrics):
            torch.rand(3)
            next(run.policy.parameters()).zero_()

        def on_evaluation(self, run, row):
            run.log("twice", 2 * row["eval_return"])
            row["eval_return"] = 1e9

        def on_end(self, run):
            heard.append((run.status, run.steps, record(run.path)["status"]))

    run = train("run", callbacks=[Meddler()])
    assert heard == [("start", 0, Path("run")), ("finished", run.steps, "finished")]
    assert weights(run) == weights(train("plain"))
    assert all(float(row["twice"]) == 2 * float(row["eval_return"]) < 100 for row in rows(run))


@pytest.mark.parametrize("key", ["agent", "callbacks.a", "alg"])
def test_a_stored_plug_in_never_calls_an_arbitrary_function(key, capsys):
    run = train("run", steps=1)
    config = (run.path / "config.yaml").read_text()
    old, new = {
        "agent": ("agent: null", "agent: {name: 'py:os:mkdir'}"),
        "callbacks.a": ("callbacks: {}", "callbacks: {a: {name: 'py:os:mkdir'}}"),
        "alg": ("alg: qmix", "alg: 'py:os:mkdir'"),
    }[key]
    (run.path / "config.yaml").write_text(config.replace(old, new))
    code, _, error = command("train --config run/config.yaml --out again", capsys)
    assert code == 2 and "so it was not run" in error
