"""What wins, rewards, endings, grids and goals are taken to mean."""

import numpy as np
import pytest
from gymnasium import spaces

import marl
from marl import UserError
from marl.envs import make_env
from marl.envs.outside import probe, trials
from tests.envs.outside.inputs import Base, case, named
from tests.envs.outside.playing import play
from tests.envs.outside.toys import Corridor, Shows, Skirmish, Walk


@pytest.mark.parametrize(("rule", "needed"), [("all", 1), ("any", 0.25)])
def test_a_team_wins_when_all_of_its_agents_succeed(rule, needed):
    env = make_env(case("EachGoal"), {"win_rule": rule})
    env.reset(np.arange(64))
    last = env.step(np.random.default_rng(99).integers(2, size=(64, 4)), np.ones(64, bool))
    assert (last.won == (last.reward >= needed)).all() and 0 < last.won.sum() < 64
    assert ("wins" in env.revisions) == (rule == "all") and not make_env(Base).revisions


def test_one_flag_for_each_agent_in_the_teams_info_counts_for_the_learners_alone():
    vans = named("one_parked.py:Vans")
    assert not play(make_env(vans), [0])[-1].won[0]
    assert play(make_env(vans, {"team": "agent_0"}), [0])[-1].won[0]


class Leaves(Base):
    """Each agent tells its action under `key` as it leaves; `silent` leaves a failure untold."""

    max_cycles = 2

    def __init__(self, key, silent=False):
        super().__init__()
        self.key, self.silent = key, silent

    def step(self, actions):
        agent, *self.agents = self.agents
        info = {} if self.silent and not actions[agent] else {self.key: actions[agent]}
        return self.obs(), self.each(0), {agent: True}, {}, {agent: info}


@pytest.mark.parametrize(
    ("options", "wins"),
    [
        ({"key": "is_success"}, [True, False, False]),
        ({"key": "is_success", "silent": True}, [True, False, False]),
        ({"key": "battle_won"}, [True, True, False]),
    ],
)
def test_an_agent_that_left_keeps_its_own_success_but_not_its_verdict(options, wins):
    env = make_env(Leaves, options)
    assert [play(env, [0], action)[-1].won[0] for action in ([1, 1], [0, 1], [1, 0])] == wins


class Pays(Base):
    """At the last of `steps` steps, `pay(first action, second action)` gives both rewards."""

    def __init__(self, pay, steps=1, verdicts=False):
        super().__init__()
        self.pay, self.max_cycles, self.verdicts = pay, steps, verdicts

    def step(self, actions):
        self.t += 1
        over = self.t == self.max_cycles
        paid = dict(zip(self.agents, self.pay(*actions.values()) if over else (0, 0), strict=True))
        infos = {
            a: {"won": r == max(paid.values())} if self.verdicts else {} for a, r in paid.items()
        }
        return self.obs(), paid, self.each(over), self.each(False), infos


@pytest.mark.parametrize(
    "options",
    [
        {"pay": lambda a, b: (a == b, a != b)},
        {"pay": lambda a, b: (3 + (a == b), 3 + (a != b)), "steps": 20},
        {"pay": lambda a, b: (a > b, b > a)},
        {"pay": lambda a, b: (a == b, a != b), "steps": 100},
        {"pay": lambda a, b: (5 * a + 1, 2 + b), "verdicts": True},
    ],
)
def test_opponents_do_not_pass_for_a_team(options):
    with pytest.raises(UserError, match=r"opponents.*env.team=NAME"):
        make_env(Pays, options)
    assert make_env(Pays, options | {"team": "player_0"}).spec.n_agents == 1


@pytest.mark.parametrize("pay", [lambda a, b: (a, b), lambda a, b: (1, 0), lambda a, b: (1, 1)])
def test_teammates_may_be_paid_unequally(pay):
    assert make_env(Pays, {"pay": pay}).spec.n_agents == 2


class Ends(Base):
    """Ends by chance, with the rewards and infos that `ending(generator)` lists."""

    max_cycles = 50

    def __init__(self, ending, n=2):
        self.n, self.ending = n, ending
        super().__init__()

    def step(self, actions):
        over = self.rng.random() < 0.3
        told = self.ending(self.rng) if over else ([-0.01] * self.n, [{}] * self.n)
        paid, infos = (dict(zip(self.agents, each, strict=True)) for each in told)
        return self.obs(), paid, self.each(over), self.each(False), infos


@pytest.mark.parametrize(
    ("n", "ending"),
    [
        (3, lambda rng: (rng.choice([[1, 1, 0], [0, 0, 1]]), [{}] * 3)),
        (2, lambda rng: (rng.permutation([10, 0]) + rng.random(2) / 2, [{}] * 2)),
        (4, lambda rng: (rng.random(4), [{"won": w} for w in rng.permutation(2).repeat(2)])),
    ],
)
def test_sides_that_never_win_together_are_opponents(n, ending):
    with pytest.raises(UserError, match=r"one side wins.*env.team=NAME"):
        make_env(Ends, {"ending": ending, "n": n})


def test_a_success_that_is_told_only_when_true_is_needed_from_every_agent():
    def told(*flags):
        return lambda rng: ([1, 1], [{"is_success": True} if flag else {} for flag in flags])

    def won(ending, **options):
        return play(make_env(Ends, {"ending": ending, **options}), [0])[-1].won[0]

    with pytest.raises(UserError, match=r"Only player_0 had .*win_rule=any.*win_rule=all"):
        won(told(1, 0))
    assert won(told(1, 1)) and won(told(1, 0), win_rule="any")
    assert not won(told(1, 0), win_rule="all")


def test_a_share_of_successes_is_a_figure_and_no_win():
    env = make_env(Ends, {"ending": lambda rng: ([1, 1], [{"success": 0.25}] * 2)})
    assert not env.spec.has_wins and play(env, [0])[-1].stats["success"] == 0.25


def test_agents_may_keep_their_own_rewards_where_they_have_them(tmp_path):
    env = make_env(Walk, {"team_reward": "none"})
    step = play(env, [0], [1, 2])[1]
    assert env.spec.own_rewards and step.agent_rewards.tolist() == [[1, 4]] and step.reward == 2.5
    with pytest.raises(UserError, match="gives one number"):
        make_env(Skirmish, {"team_reward": "none"})
    with pytest.raises(UserError, match=r"qmix cannot .* separate rewards.*iql.*maddpg"):
        marl.train(Walk, "qmix", out=tmp_path, settings={"env.team_reward": None})


@pytest.mark.parametrize("name", ["Clock", "Cash"])
def test_a_termination_at_a_limit_that_agents_cannot_see_is_a_time_out(name):
    env = make_env(case(name))
    last = play(env, [0], action=0)[10]
    assert last.truncated[0] and not last.terminated[0] and env.options["limit_is_timeout"]
    assert play(make_env(case(name), {"limit_is_timeout": False}), [0], action=0)[10].terminated[0]


def test_a_termination_stands_before_the_limit_and_where_the_time_is_shown():
    class Shown(case("Clock")):
        def obs(self):
            return self.each(np.array([self.cue, self.t / 10]))

    assert play(make_env(case("Cash")), [0], action=1)[1].terminated[0]
    assert play(make_env(Shown), [0])[10].terminated[0]
    assert play(make_env(Base), [0])[1].terminated[0]


@pytest.mark.parametrize(
    ("shape", "dtype", "high", "largest"),
    [
        ((100, 100), np.float32, 1, 1),
        ((40, 120, 3), np.float32, 255, 255),
        ((7, 7, 3), np.uint8, 255, 255),
        ((3, 20, 20), np.uint8, 9, 9),
        ((100, 100), np.uint8, 255, 255),
        ((40, 40, 3), np.uint8, 255, 10),
    ],
)
def test_tables_and_grids_reach_the_agents_and_the_mixer_unchanged(shape, dtype, high, largest):
    table = (np.random.default_rng(0).random(shape) * largest).astype(dtype)
    kind = type("Table", (Shows,), {"state": lambda self: table[::-1]})
    step = make_env(lambda: kind(spaces.Box(0, high, shape, dtype), table)).reset(np.array([0]))
    np.testing.assert_array_equal(step.obs[0, 0], table.ravel())
    np.testing.assert_array_equal(step.state[0], table[::-1].ravel())


def camera(side):
    picture = np.random.default_rng(0).integers(256, size=(side, side, 3), dtype=np.uint8)
    return Shows(spaces.Box(0, 255, picture.shape, np.uint8), picture)


def test_a_picture_is_shrunk_only_on_request(monkeypatch):
    env = make_env(camera, {"side": 100})
    assert env.spec.image == (100, 100, 3)
    np.testing.assert_array_equal(env.reset(np.array([0])).obs[0, 0], camera(100).value.ravel())
    monkeypatch.setattr(trials, "MAX_PICTURE_BYTES", 20_000)
    with pytest.raises(UserError, match=r"env.image_size=96.*env.image_size=100"):
        make_env(camera, {"side": 100})
    assert make_env(camera, {"side": 32, "images": "never"}).spec.image is None
    assert make_env(camera, {"side": 32, "state_size": 32}).spec.state_dim == 32 * 32 * 3


def test_a_picture_as_the_state_is_shrunk_only_on_request(monkeypatch):
    picture = camera(48).value
    kind = type("Filmed", (Base,), {"state": lambda self: picture})
    state = make_env(kind).reset(np.array([0])).state[0]
    np.testing.assert_allclose(255 * state, picture.ravel(), atol=1e-3)
    monkeypatch.setattr(probe, "MAX_PICTURE_BYTES", 20_000)
    with pytest.raises(UserError, match=r"env.state_size=32"):
        make_env(kind)
    assert make_env(kind, {"state_size": "small"}).spec.state_dim == 16 * 16 * 3


def test_hindsight_asks_whether_success_ends_an_episode_if_no_trial_showed_it(tmp_path):
    class Far(Corridor):
        def observe(self):
            self.wanted = 9
            return super().observe()

    with pytest.raises(UserError, match=r"env.ends_on_success=true or false"):
        marl.train(Far, "vdn", her=2, out=tmp_path)
    assert make_env(Far, {"ends_on_success": False}).goals.ends_on_success is False
    assert make_env(Far, {"ends_on_success": "unless_seen"}).goals.ends_on_success
