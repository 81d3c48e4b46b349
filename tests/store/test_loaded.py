"""A loaded policy plays the task itself, with no code in between."""

import copy
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces

import marl
from marl.envs import make_env
from marl.networks.agent import AgentNetwork
from marl.networks.config import NetworkConfig
from marl.networks.policy import Policy
from marl.store.policies import Origin, save_policy
from marl.store.storage import read_state, write_state
from marl.training.streams import Stream, episode_seeds, start_stream
from tests.envs.outside.inputs import loaded, named
from tests.envs.outside.test_layout import camera
from tests.envs.outside.toys import Shows, Skirmish, Visitors, Walk

Microgrid, GRID = loaded("microgrid.py:Microgrid"), named("microgrid.py:Microgrid")
SEEDS = episode_seeds(start_stream(0, Stream.PLAY), 2).tolist()


def saved(folder, env=GRID, options=None, **network):
    """An untrained policy with a memory, whose large weights make every input count."""
    made, file = make_env(env, options), folder / "policy.safetensors"
    torch.manual_seed(0)
    policy = Policy(AgentNetwork(NetworkConfig(hidden=8, **network), made.spec))
    for weight in policy.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    origin = Origin(env if isinstance(env, str) else "py:a:<lambda>", made.options)
    save_policy(file, policy, policy.state_dict(), origin, 7, interface=made.interface)
    return file


def everyone(flags):
    return np.all(list(flags.values()) if isinstance(flags, dict) else flags)


def earned(policy, task, seed):
    (seen, infos), memory, total = task.reset(seed=seed), None, 0.0
    for _ in range(getattr(task, "max_steps", 100)):
        masks = task.action_masks() if hasattr(task, "action_masks") else None
        agents = getattr(task, "agents", None)
        actions, memory = policy.act(seen, masks, memory, infos=infos, agents=agents)
        seen, rewards, terminated, truncated, infos = task.step(actions)
        own = list(rewards.values()) if isinstance(rewards, dict) else rewards
        total += np.sum(own) / policy.spec.n_agents if np.ndim(own) else own
        if everyone(terminated) or everyone(truncated):
            break
    return total


class Pair:
    """A team in tuples, whose observations are as wide as the network's."""

    observation_space = spaces.Tuple([spaces.Box(0, 1, (3,))] * 2)
    action_space = spaces.Tuple([spaces.Box(10, 20, (1,)), spaces.Box(-5, 0, (1,))])
    max_steps = 4

    def __init__(self, holder=tuple):
        self.holder = holder

    def reset(self, seed=None):
        self.rng = np.random.default_rng(seed)
        return self.holder(self.rng.random((2, 3))), {}

    def step(self, actions):
        assert self.action_space.contains(actions)
        return self.holder(self.rng.random((2, 3))), [a[0] for a in actions], False, False, {}


@pytest.mark.parametrize(
    "factory",
    [
        Microgrid,
        Visitors,
        Pair,
        camera,
        *map(loaded, ["dict_team.py:Masts", "hybrid_actions.py:Carts", "integer_box.py:Dials"]),
        *map(loaded, ["undeclared_mask.py:Gates", "mask_method.py:Shelves"]),
    ],
)
def test_a_deployed_episode_earns_what_it_earns_in_evaluation(tmp_path, factory):
    file = saved(tmp_path, factory)
    returns = [earned(marl.load_policy(file), factory(), seed) for seed in SEEDS]
    assert returns == pytest.approx(marl.evaluate(file, factory, episodes=2).returns, rel=1e-5)


def test_each_form_is_told_from_the_others(tmp_path):
    policy, (seen, _) = marl.load_policy(saved(tmp_path, Pair)), Pair().reset(seed=0)
    raw, memory = policy.act(np.array(seen))
    own, same = policy.act(seen)
    assert raw.shape == (2, 1) and type(own) is tuple and np.array_equal(memory, same)
    np.testing.assert_allclose(own, [15 + 5 * raw[0], -2.5 + 2.5 * raw[1]], rtol=1e-6)
    np.testing.assert_array_equal(policy.act([np.array(seen).tolist()])[0], raw[None])
    with pytest.raises(marl.UserError, match="one for each of 2 agents"):
        policy.act((*seen, seen[0]))

    stacked = marl.load_policy(saved(tmp_path, partial(Pair, np.array)))
    with pytest.raises(marl.UserError, match="own_terms=True"):
        stacked.act(np.array(seen))
    np.testing.assert_array_equal(stacked.act(np.array(seen), own_terms=True)[0], own)
    np.testing.assert_array_equal(stacked.act(np.array(seen), own_terms=False)[0], raw)

    alone = partial(Shows, spaces.Box(0, 1, (2,)), np.zeros(2), spaces.Discrete(2, start=5))
    policy = marl.load_policy(saved(tmp_path, alone))
    assert policy.act(np.zeros(2))[0] == 5 + policy.act(np.zeros((1, 2)))[0][0]


def test_smacs_getters_and_a_team_among_opponents(tmp_path):
    policy, task = marl.load_policy(saved(tmp_path, Skirmish)), Skirmish()
    task.t = 2
    assert policy.act(task.get_obs(), task.get_avail_actions())[0][1] == 0
    alive = policy.layout.encode(task.get_obs(), masks=task.get_avail_actions())[2]
    assert alive.tolist() == [True, False]
    with pytest.raises(marl.UserError, match="masks too"):
        policy.act(task.get_obs())

    policy = marl.load_policy(saved(tmp_path, Walk, {"team": "right"}))
    assert list(policy.act(Walk().reset(seed=0)[0])[0]) == ["right_1"]
    policy = marl.load_policy(saved(tmp_path, "vmas:balance", {"time_limit": 1, "team": "agent_1"}))
    assert list(policy.act([torch.zeros(1, policy.spec.obs_dim)] * 3)[0]) == ["agent_1"]


def test_a_released_policy_takes_the_tasks_terms_only_from_the_task():
    run = Path(__file__).parents[1] / "formats/v1/mappo_foraging"
    policy = marl.load_policy(run)
    with pytest.raises(marl.UserError, match=r"load_policy\(path, env=.*Foraging"):
        policy.act({"agent_0": np.zeros(policy.spec.obs_dim)})
    seen = np.ones((policy.spec.n_agents, policy.spec.obs_dim))
    own, _ = marl.load_policy(run, policy.origin.env).act(tuple(seen))
    assert own == tuple(policy.act(tuple(seen))[0])


def test_a_policy_without_agent_ids_plays_and_continues_on_a_larger_team(tmp_path):
    six = {"env.n_batteries": 6}
    with pytest.raises(marl.UserError, match=r"6 agents.*agent_id=false"):
        marl.evaluate(saved(tmp_path), settings=six)
    file = saved(tmp_path, options={"hours": 5}, agent_id=False)
    with pytest.raises(marl.UserError, match="'battery_4' is none of the agents"):
        marl.load_policy(file).act(Microgrid(6).reset()[0])

    larger = marl.load_policy(file, Microgrid, settings=six)
    expected = pytest.approx(marl.evaluate(file, settings=six, episodes=2).returns, rel=1e-5)
    assert [earned(larger, Microgrid(6, hours=5), seed) for seed in SEEDS] == expected

    settings = six | {"env.hours": 5, "n_envs": 2, "eval_episodes": 2, "warmup_episodes": 100}
    run = marl.train(GRID, "maddpg", steps=1, settings=settings, init_from=file, out=tmp_path / "6")
    tuned = marl.load_policy(run)
    assert [earned(tuned, Microgrid(6, hours=5), seed) for seed in SEEDS] == expected


def test_a_task_that_lists_its_parts_in_another_order_is_refused(tmp_path):
    class Declared(Microgrid):
        def observation_space(self, agent):
            return spaces.Dict(list(super().observation_space(agent).items())[::-1])

    with pytest.raises(marl.UserError, match=r"battery_0's observation in the order \['hour'"):
        marl.load_policy(saved(tmp_path), Declared)


def test_a_damaged_interface_is_refused(tmp_path):
    file = saved(tmp_path)
    content = read_state(file)
    deep = content["interface"]["agents"][0]["observation"]
    for _ in range(17):
        deep = {"kind": "parts", "parts": [deep | {"key": 0}]}
    huge = {"kind": "discrete", "shape": [], "sizes": [2**24], "starts": [0]}
    for part, change, message in [
        (None, {"key": "battery_1"}, "key and a place"),
        (None, {"place": -1}, "place"),
        (None, {"observation": deep}, "16 deep"),
        (None, {"action": huge | {"dtype": "int64", "one_hot": False}}, "8,388,608 actions"),
        ("action", {"dtype": "object"}, "dtype"),
        ("action", {"kind": "py:os:system"}, "expected tags"),
        ("action", {"low": [99.0]}, "low at most high"),
        ("action", {"high": [float("nan")]}, "finite"),
        ("action", {"shape": [2], "low": [0, 0], "high": [1, 1]}, "not those of the network"),
        ("observation", {"parts": []}, "0 features"),
    ]:
        edited = copy.deepcopy(content)
        agent = edited["interface"]["agents"][0]
        (agent[part] if part else agent).update(change)
        write_state(file, edited)
        with pytest.raises(marl.UserError, match=f"is damaged.*{message}"):
            marl.load_policy(file)
