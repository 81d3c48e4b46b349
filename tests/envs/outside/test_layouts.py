"""The ways in which people write environments, spaces and masks."""

import gym
import numpy as np
import pytest
from gymnasium import spaces

from marl import UserError
from marl.common.spec import ActionSpec
from marl.envs import make_env
from tests.envs.outside.inputs import INPUTS, Base, loaded, named
from tests.envs.outside.playing import assert_same, play
from tests.envs.outside.toys import Shows, Skirmish, Walk


def total(env, action=None, seed=0):
    return sum(step.reward[0] for step in play(env, [seed], action))


@pytest.mark.parametrize(
    ("reference", "choices", "action", "rewards", "revised"),
    [
        ("smac_array_silent.py:Lamps", [2] * 3, 1, [3] * 4, ["actions"]),
        ("smac_array_actions.py:Votes", [2] * 3, [1, 0, 1], [2] * 4, []),
        ("smac_tensor_actions.py:Bells", [2] * 3, [1, 0, 1], [2] * 4, []),
        ("dict_team.py:Masts", [3] * 3, 1, [1] * 5, []),
        ("list_spaces.py:Rowers", [2] * 2, 1, [1] * 5, []),
        ("space_after_reset.py:Dice", [2] * 2, 1, [1] * 5, []),
        ("undeclared_mask.py:Gates", [2] * 2, 2, [1] * 5, []),
        ("package_file/tasks/relative.py:Shop", [2] * 3, 1, [6] * 4, []),
        ("integer_box.py:Dials", [5] * 2, [4, 3], [7] * 3, []),
        ("all_key.py:Bucket", [2] * 2, 0, [1] * 4, ["endings"]),
        ("mask_method.py:Shelves", [2], None, [1] * 6, ["masks"]),
    ],
)
def test_each_layout_gives_its_agents_and_rewards(reference, choices, action, rewards, revised):
    env = make_env(named(reference))
    first, *steps = play(env, [0], action)
    assert first.avail[0].sum(axis=1).tolist() == choices
    assert [step.reward[0] for step in steps] == rewards and list(env.revisions) == revised


def test_a_module_that_its_package_re_exports_is_found(monkeypatch):
    monkeypatch.syspath_prepend(INPUTS)
    assert total(make_env("pettingzoo:harbour.tugs_v1")) == 3
    with pytest.raises(UserError, match="Unknown PettingZoo module"):
        make_env("pettingzoo:harbour.tugs_v2")


def test_pettingzoos_ids_name_the_same_tasks_as_its_modules():
    short = {"max_cycles": 2, "n_pursuers": 2, "n_evaders": 2, "workers": 0}
    by_id, by_module = (
        make_env(f"pettingzoo:{n}", short) for n in ("sisl/pursuit-v6", "pursuit_v6")
    )
    assert_same(play(by_id, [1]), play(by_module, [1]))
    assert make_env("pettingzoo:mpe/simple_spread-v4", {"max_cycles": 2}).spec.n_agents == 3
    with pytest.raises(UserError, match="Did you mean 'sisl/pursuit-v6'"):
        make_env("pettingzoo:sisl/pursuit-v4")


class OlderZoo(Walk):
    """`seed` is a method, `reset` returns only observations, and `step` four values."""

    def seed(self, seed):
        self.next_seed = seed

    def reset(self):
        return super().reset(self.next_seed)[0]

    def step(self, actions):
        obs, rewards, _, late, _ = super().step(actions)
        return obs, rewards, late, {agent: {"TimeLimit.truncated": late[agent]} for agent in obs}


def test_pettingzoos_older_api_plays_the_same_episodes():
    options = {"figures": {"scored": "none"}}
    assert_same(play(make_env(OlderZoo), [3, 4]), play(make_env(Walk, options), [3, 4]))


class Particles:
    """As in the MADDPG and MAPPO code bases. `read` turns an action into the reward."""

    def __init__(self, read):
        self.observation_space = [gym.spaces.Box(0, 1, (1,))] * 2
        self.action_space, self.read = [gym.spaces.Discrete(3)] * 2, read

    def reset(self):
        self.t = 0
        return [np.zeros(1)] * 2

    def step(self, actions):
        self.t += 1
        return [np.zeros(1)] * 2, [[self.read(a)] for a in actions], [self.t == 3] * 2, {"n": []}


@pytest.mark.parametrize("read", [int, np.argmax, lambda action: action[1] + 2 * action[2]])
def test_lists_of_spaces_get_the_indices_or_one_hots_that_they_read(read):
    last = play(make_env(Particles, {"read": read}), [0], [2, 1])[-1]
    assert last.agent_rewards.tolist() == [[2, 1]] and last.truncated[0]


def test_mappos_six_values_give_the_state_and_the_masks():
    class Shared(Particles):
        def reset(self):
            return super().reset(), [[7, 8]] * 2, [[1, 0, 1], [0, 1, 0]]

        def step(self, actions):
            obs, rewards, dones, _ = super().step(actions)
            return obs, [[7, self.t]] * 2, rewards, dones, [{}, {}], [[1, 1, 0], [0, 0, 1]]

    first, second, *_ = play(make_env(Shared, {"read": int}), [0])
    assert first.state.tolist() == [[7, 8, 7, 8]] and second.state.tolist() == [[7, 1, 7, 1]]
    assert first.avail[0, 0].tolist() == [1, 0, 1] and second.avail[0, 1].tolist() == [0, 0, 1]


def test_a_wrapper_may_pass_the_seed_to_a_getter_as_epymarls_does():
    class Inner(Skirmish):
        def seed(self):
            return 0

    class Wrapper(Inner):
        def reset(self, seed=None, options=None):
            if seed is not None:
                Inner.seed(self, seed)
            super().reset()

        def seed(self, seed=None):
            Inner.seed(self, seed)

    assert total(make_env(Wrapper), [1, 1]) == 12


def test_a_class_that_needs_a_list_still_gets_one():
    class Counts(Skirmish):
        def step(self, actions):
            return actions.count(1), *super().step(actions)[1:]

    assert total(make_env(Counts), [1, 1]) == 6


@pytest.mark.parametrize(("which", "terminated"), [(2, True), (3, False)])
def test_all_ends_an_episode_as_a_termination_or_a_time_out(which, terminated):
    class Port(Walk):
        max_cycles = 6

        def step(self, actions):
            result = list(super().step(actions))
            result[2:4] = {"__all__": False}, {"__all__": False}
            result[which]["__all__"] = self.t == 2
            return tuple(result)

    steps = play(make_env(Port), [0])
    assert len(steps) == 3 and steps[2].terminated[0] == terminated != steps[2].truncated[0]


@pytest.mark.parametrize(
    "member",
    [
        lambda self: {"player_0": [1, 0], "player_1": [0, 1]},
        lambda self: np.eye(2, dtype=bool),
        lambda self, agent: [agent == "player_0", agent == "player_1"],
        property(lambda self: [[1, 0], [0, 1]]),
    ],
)
def test_a_teams_masks_may_come_from_a_member(member):
    env = make_env(type("Masked", (Base,), {"action_masks": member}))
    assert env.reset(np.array([0])).avail.tolist() == [[[1, 0], [0, 1]]]


def test_a_mask_is_asked_for_at_a_time_out_and_may_fail_there():
    shelves = loaded("mask_method.py:Shelves")
    assert play(make_env(shelves), [0])[-1].avail[0, 0].tolist() == [0, 1, 1]
    ends = type("Ends", (shelves,), {"action_masks": lambda self: np.ones((6, 3))[self.steps]})
    assert play(make_env(ends), [0])[-1].avail.all()


def masked(space, mask):
    return type("Masked", (Shows,), {"action_masks": lambda self: mask})(actions=space)


def ones(*values):
    return np.array(values, np.int8)


@pytest.mark.parametrize(
    ("space", "mask", "flat"),
    [
        (spaces.MultiBinary(3), ones(0, 1, 2), [1, 0, 0, 1, 1, 1]),
        (spaces.MultiBinary(2), [True, False, True, True], [1, 0, 1, 1]),
        (
            spaces.MultiDiscrete([[2, 3], [1, 2]]),
            ((ones(1, 0), ones(0, 1, 1)), (ones(1), ones(0, 1))),
            [1, 0, 0, 1, 1, 1, 0, 1],
        ),
        (
            spaces.Dict(gear=spaces.Discrete(3), throttle=spaces.Box(0, 1)),
            {"gear": ones(1, 0, 1), "throttle": None},
            [1, 0, 1, 1],
        ),
        (
            spaces.Tuple([spaces.Discrete(2), spaces.MultiBinary(1)]),
            (ones(0, 1), ones(2)),
            [0, 1, 1, 1],
        ),
    ],
)
def test_gymnasiums_masks_are_read_as_it_defines_them(space, mask, flat):
    assert make_env(lambda: masked(space, mask)).reset(np.array([0])).avail[0, 0].tolist() == flat


def test_a_binary_mask_that_means_allowed_is_not_taken_to_fix_every_switch():
    with pytest.raises(UserError, match="2 to leave it free"):
        make_env(lambda: masked(spaces.MultiBinary(2), ones(1, 0)))


def test_a_hybrid_action_takes_the_best_available_option_and_scales_its_number():
    assert total(make_env(loaded("hybrid_actions.py:Carts")), [[-1, 1, 0.5], [1, 0, 1]]) == 5 * 0.75
    space = spaces.Dict(a=spaces.Box(2, 4), b=spaces.Discrete(3, start=1), c=spaces.MultiBinary(1))
    env = make_env(lambda: masked(space, {"b": ones(1, 1, 0)}))
    play(env, [0], [-1, -0.5, 1, 0, 1, 0.5])
    assert env.spec.actions == ActionSpec((3, 2), 1)
    assert Shows.last_action == {"a": [3.5], "b": 2, "c": [1]}


def test_discrete_and_continuous_agents_play_together():
    class Mixed(Walk):
        def action_space(self, agent):
            return spaces.Discrete(3) if agent == "left_0" else spaces.Box(0, 8, ())

    step = play(make_env(Mixed), [0], [0, 0, 1, 0.5])[1]
    assert step.avail[0].tolist() == [[1, 1, 1, 0], [1, 0, 0, 1]]
    assert step.agent_rewards.tolist() == [[2, 12]]


def test_a_box_of_whole_numbers_is_a_choice_for_each_entry():
    env = make_env(lambda: Shows(actions=spaces.Box(ones(-128, 1), ones(127, 2), dtype=np.int8)))
    play(env, [0], [255, 0])
    assert env.spec.actions == ActionSpec((256, 2)) and Shows.last_action.tolist() == [127, 1]
    with pytest.raises(UserError, match="exceed the limit"):
        make_env(lambda: Shows(actions=spaces.Box(-np.inf, np.inf, dtype=np.int64)))
