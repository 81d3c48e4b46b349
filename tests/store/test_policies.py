import io
import os
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import marl
from marl.envs import make_env
from marl.networks.actors import PolicyActor
from marl.networks.agent import AgentNetwork
from marl.networks.config import NetworkConfig
from marl.networks.policy import Policy
from marl.store.policies import Origin, save_policy
from marl.training.collect import Collector
from tests.runs.helpers import small_run

OBS, ACTIONS, AGENTS = 30, 9, 3  # of 3m


class TheirAgent(nn.Module):
    """The layers of an agent.th, and their meaning."""

    def __init__(self, previous=True, number=True, recurrent=True):
        super().__init__()
        self.previous, self.number, self.recurrent = previous, number, recurrent
        self.fc1 = nn.Linear(OBS + ACTIONS * previous + AGENTS * number, 12)
        self.rnn = nn.GRUCell(12, 12) if recurrent else nn.Linear(12, 12)
        self.fc2 = nn.Linear(12, ACTIONS)
        for parameter in self.parameters():
            nn.init.normal_(parameter)

    def greedy_actions(self, episodes, agent):
        hidden, last = torch.zeros(len(episodes), 12), torch.zeros(len(episodes), ACTIONS)
        number = torch.eye(AGENTS)[agent].expand(len(episodes), -1)
        for t in range(episodes.valid.shape[1]):
            obs = torch.tensor(episodes.obs[:, t, agent])
            x = self.fc1(
                torch.cat([obs] + [last] * self.previous + [number] * self.number, 1)
            ).relu()
            hidden = self.rnn(x, hidden) if self.recurrent else self.rnn(x).relu()
            action = (self.fc2(hidden) - 1e6 * ~torch.tensor(episodes.avail[:, t, agent])).argmax(1)
            last = torch.eye(ACTIONS)[action]
            yield action


def play(policy):
    return Collector(make_env("battle:3m")).play(PolicyActor(policy), np.arange(4))


def save_as_if_on_a_gpu(state, path):
    plain = io.BytesIO()
    torch.save(state, plain)
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            data = source.read(name)
            if name.endswith("data.pkl"):
                assert b"\x03\x00\x00\x00cpu" in data
                data = data.replace(b"\x03\x00\x00\x00cpu", b"\x06\x00\x00\x00cuda:0")
            target.writestr(name, data)


SAVERS = {
    "zip": torch.save,
    "legacy": lambda state, path: torch.save(state, path, _use_new_zipfile_serialization=False),
    "gpu": save_as_if_on_a_gpu,
}


@pytest.mark.parametrize(
    ("form", "options", "shared"),
    [
        ("zip", {}, True),
        ("legacy", {}, True),
        ("gpu", {"previous": False}, True),
        ("zip", {"previous": False, "recurrent": False}, True),
        ("zip", {"number": False}, False),
    ],
)
def test_a_pymarl_agent_acts_as_its_layers_say(tmp_path, form, options, shared):
    torch.manual_seed(0)
    team = [TheirAgent(**options)] * 3 if shared else [TheirAgent(**options) for _ in range(3)]
    saved = team[0] if shared else nn.ModuleDict({"agents": nn.ModuleList(team)})
    SAVERS[form](saved.state_dict(), tmp_path / "agent.th")

    episodes = play(marl.load_policy(tmp_path / "agent.th", "battle:3m"))

    expected = [torch.stack(list(a.greedy_actions(episodes, i)), 1) for i, a in enumerate(team)]
    assert (torch.stack(expected, dim=2).numpy() == episodes.actions)[episodes.valid].all()
    assert len(np.unique(episodes.actions)) > 2


def test_a_bad_agent_file_is_refused_and_never_executed(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "executed"),)

    file, weights = tmp_path / "agent.th", TheirAgent().state_dict()
    for content, env, message in [
        ({"fc1.weight": Payload()}, "battle:3m", "not safe to load"),
        ({"hyper_w_1.weight": torch.zeros(2)}, "battle:3m", "not a PyMARL agent"),
        (weights | {"rnn.bias_hh": torch.zeros(2)}, "battle:3m", "do not fit"),
        (weights, "battle:8m", "from another map"),
        (weights, None, "Say where"),
    ]:
        torch.save(content, file)
        with pytest.raises(marl.UserError, match=message):
            marl.evaluate(file, env)
    assert not (tmp_path / "executed").exists()


def test_a_loaded_policy_acts_alone_as_it_does_in_evaluation(tmp_path):
    policy = marl.load_policy(small_run(tmp_path))
    episodes, memory, single = play(policy), None, None
    for t in range(episodes.lengths.min()):
        actions, memory = policy.act(episodes.obs[:, t], episodes.avail[:, t], memory)
        alone, single = policy.act(episodes.obs[1, t], episodes.avail[1, t], single)
        assert np.array_equal(actions, episodes.actions[:, t])
        assert np.array_equal(alone, actions[1])
    with pytest.raises(marl.UserError, match=r"obs has shape \(3, 4\).*\(3, 30\)"):
        policy.act(np.zeros((3, 4)))


def test_a_policy_from_another_map_is_named(tmp_path):
    run = small_run(tmp_path / "3m").path
    message = "trained on battle:3m with 3 agents.*this task has 8 agents"
    with pytest.raises(marl.UserError, match=message):
        marl.evaluate(run, "battle:8m")
    with pytest.raises(marl.UserError, match=message):
        marl.train("battle:8m", "qmix", init_from=run, out=tmp_path / "8m")
    with pytest.raises(marl.UserError, match="not a policy"):
        marl.load_policy(run / "checkpoint" / "state.safetensors")


def test_evaluation_keeps_the_options_that_a_policy_trained_with(tmp_path):
    run = small_run(tmp_path, env="game:chain", steps=10, settings={"env.length": 5})
    usual = marl.evaluate("random", "game:chain", settings={"env.length": 5}, episodes=1100)
    assert len(usual.returns) == 1100
    assert marl.evaluate(run).mean_length == usual.mean_length == 5


@pytest.mark.parametrize("source", ["agent.th", "run"])
def test_init_from_starts_with_those_weights_and_resumes_without_them(tmp_path, source):
    torch.save(TheirAgent().state_dict(), tmp_path / "agent.th")
    small_run(tmp_path / "run", settings={"hidden": 12})
    start = marl.load_policy(tmp_path / source, "battle:3m")

    def fine_tune(steps, **settings):
        settings |= {"warmup_episodes": 10**6, "eval_episodes": 2}
        options = {"init_from": tmp_path / source, "out": tmp_path / "tuned", "quiet": True}
        return marl.train("battle:3m", "vdn", steps=steps, settings=settings, **options)

    with pytest.raises(marl.UserError, match="has hidden=12, so hidden=64 cannot be used"):
        fine_tune(1, hidden=64)
    fine_tune(1)
    (tmp_path / source).rename(tmp_path / "gone")
    assert fine_tune(2000).steps >= 2000

    tuned = marl.load_policy(tmp_path / "tuned" / "final.safetensors")
    torch.testing.assert_close(tuned.state_dict(), start.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("config", "change", "message"),
    [
        ({"sort_units": True}, {"healer_flag": 29}, "other kinds of unit"),
        ({"sharing": "role"}, {"roles": (0, 1, 1)}, r"roles \(0, 0, 0\).*\(0, 1, 1\)"),
    ],
)
def test_a_task_of_equal_sizes_is_refused_if_the_network_would_misread_it(
    tmp_path, config, change, message
):
    spec, file = make_env("battle:3m").spec, tmp_path / "policy.safetensors"

    def save_and_load(**settings):
        policy = Policy(AgentNetwork(NetworkConfig(**settings), spec))
        save_policy(file, policy, policy.state_dict(), Origin("battle:3m", {}), steps=0)
        return marl.load_policy(file, replace(spec, **change))

    assert save_and_load().spec == spec
    with pytest.raises(marl.UserError, match=message):
        save_and_load(**config)
