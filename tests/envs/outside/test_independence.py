"""An episode depends on its seed and actions alone, however the environment was written."""

import random

import numpy as np
import pytest
import torch

from marl import UserError
from marl.envs import make_env
from tests.envs.outside.inputs import Base, case, loaded
from tests.envs.outside.playing import assert_same, play
from tests.envs.outside.toys import Walk

Pumps = loaded("one_simulator.py:Pumps")


def test_a_hidden_cue_that_the_constructor_seeded_differs_between_copies():
    env = make_env(case("OwnSeed"))
    assert 8 < play(env, list(range(32)), action=0)[-1].won.sum() < 24
    assert env.revisions == {"copies": "2"}


class Noisy(Walk):
    def __init__(self, make, draw):
        super().__init__()
        self.parts = {"weather": [make()]}
        self.draw = lambda: draw(self.parts["weather"][0])


@pytest.mark.parametrize(
    ("make", "draw"),
    [
        (lambda: random.Random(1), lambda rng: rng.random()),
        (lambda: np.random.RandomState(1), lambda rng: rng.rand()),
        (np.random.default_rng, lambda rng: rng.random()),
        (torch.Generator, lambda rng: torch.rand((), generator=rng).item()),
    ],
)
def test_a_generator_that_reset_does_not_seed_follows_the_episodes_seed(make, draw):
    env = make_env(Noisy, {"make": make, "draw": draw})
    together = play(env, [1, 2])
    assert together[1].obs[0, 0, 2] != together[1].obs[1, 0, 2]
    np.testing.assert_array_equal(play(env, [2])[-1].obs[0], together[-1].obs[1])


class HiddenGenerator(Base):
    number = 1

    def reset(self, seed=None, options=None):
        self.rng, self.number = self, self.number * 75 % 65537
        return self.begin()

    def integers(self, high):
        return self.number // 7 % high


class Calendar(Walk):
    def draw(self):
        return self.resets + self.rng.random()


@pytest.mark.parametrize(
    ("factory", "cause"), [(HiddenGenerator, "ignores the seed"), (Calendar, "how often reset")]
)
def test_copies_that_go_through_one_sequence_are_refused_until_the_user_decides(factory, cause):
    with pytest.raises(UserError, match=f"{cause}.*env.rebuild=true"):
        make_env(factory)
    assert make_env(factory, {"rebuild": False}).options["rebuild"] is False


class Timer(Walk):
    ticks = 0

    def step(self, actions):
        self.ticks += 1
        return super().step(actions)

    def draw(self):
        return self.ticks % 5 == 4


@pytest.mark.parametrize(
    ("name", "options"),
    [
        (Timer, {}),
        ("pettingzoo:knights_archers_zombies_v11", {"spawn_delay": 4, "max_cycles": 31}),
    ],
)
def test_what_reset_leaves_behind_reaches_no_later_episode(name, options):
    env = make_env(name, options | {"workers": 0})
    assert_same(play(env, [1]), play(env, [1]))
    assert env.options["rebuild"] and not make_env(Walk).options["rebuild"]


def test_copies_that_share_a_simulator_get_a_process_each():
    with make_env(Pumps, {"workers": 2}) as env:
        assert env.max_batch == 2 and len(play(env, [0, 1])) == 21
        with pytest.raises(UserError, match="share state"):
            env.reset(np.arange(3))
    assert make_env(Pumps).n_workers == make_env(Pumps).max_batch > 1


class UnseededPumps(Pumps):
    def observe(self):
        return {
            agent: obs + np.random.default_rng().random()
            for agent, obs in super().observe().items()
        }


class OneConnection(Walk):
    is_open = False

    def __init__(self):
        super().__init__()
        assert not OneConnection.is_open, "Connection 'default' is already active."
        OneConnection.is_open = True

    def close(self):
        OneConnection.is_open = False


@pytest.mark.parametrize("factory", [UnseededPumps, OneConnection])
def test_sharing_is_found_without_repeatable_episodes_or_a_second_copy(factory):
    assert make_env(factory, {"workers": 0}).max_batch == 1
    assert make_env(Walk, {"noise": "unseeded"}).max_batch == 32
