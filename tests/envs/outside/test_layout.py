"""A layout that is rebuilt from JSON plays the task itself as training does."""

import json

import numpy as np
import pytest
import vmas
from gymnasium import spaces

from marl import UserError
from marl.envs import make_env
from marl.envs.outside.actions import random_actions
from marl.envs.outside.layout import Layout
from tests.envs.outside.inputs import loaded
from tests.envs.outside.toys import Shows, Visitors

ONE = np.ones(1, bool)
Microgrid = loaded("microgrid.py:Microgrid")


def rebuilt(env):
    text = json.dumps(env.interface, sort_keys=True, allow_nan=False)
    assert json.loads(text) == env.interface
    return Layout(json.loads(text))


def camera():
    picture = np.arange(3 * 40 * 50, dtype=np.uint8).reshape(3, 40, 50)
    return Shows(spaces.Box(0, 255, picture.shape, np.uint8), picture)


@pytest.mark.parametrize(
    "factory",
    [
        Microgrid,
        Visitors,
        camera,
        *map(loaded, ["dict_team.py:Masts", "hybrid_actions.py:Carts", "integer_box.py:Dials"]),
        *map(loaded, ["undeclared_mask.py:Gates", "mask_method.py:Shelves"]),
    ],
)
def test_it_gives_trainings_arrays_and_actions(factory):
    env, task, rng = make_env(factory), factory(), np.random.default_rng(0)
    layout, step = rebuilt(env), env.reset(np.array([5]))
    seen, infos = task.reset(seed=5)
    while not (step.terminated[0] or step.truncated[0]):
        playing = {a: seen[a] for a in task.agents} if hasattr(task, "agents") else seen
        masks = task.action_masks() if hasattr(task, "action_masks") else None
        obs, avail, alive = layout.encode(playing, infos, masks)
        np.testing.assert_equal([obs, avail, alive], [step.obs[0], step.avail[0], step.alive[0]])
        actions = random_actions(env.spec.actions, avail, rng)
        step = env.step(actions[None], ONE)
        seen, rewards, _, _, infos = task.step(layout.decode(actions, avail, alive))
        paid = sum(rewards.values()) / len(obs) if isinstance(rewards, dict) else rewards
        assert step.reward[0] == pytest.approx(paid)


def test_it_serves_smac_style_classes_and_vmas():
    task = loaded("smac_array_actions.py:Votes")()
    task.reset()
    layout = rebuilt(make_env(type(task)))
    _, *rest = layout.encode(task.get_obs(), masks=task.get_avail_actions())
    assert task.step(layout.decode(np.array([1, 0, 1]), *rest))[0] == 2

    env = make_env("vmas:balance", {"time_limit": 2, "continuous_actions": True})
    layout, step = rebuilt(env), env.reset(np.array([0]))
    world = vmas.make_env("balance", 1, seed=env._seed)
    obs, *rest = layout.encode(world.reset(seed=env._seed))
    np.testing.assert_array_equal(obs, step.obs[0])
    actions = np.float32([[0.5, -1], [0, 1], [1, 1]])
    obs, *_ = layout.encode(world.step(layout.decode(actions, *rest))[0])
    np.testing.assert_allclose(obs, env.step(actions[None], ONE).obs[0], atol=1e-6)


def test_what_would_be_misread_is_refused():
    layout, (seen, _) = rebuilt(make_env(Microgrid)), Microgrid().reset(seed=0)
    with pytest.raises(UserError, match="'cell' is none of the agents battery_0"):
        layout.encode({"cell": seen["battery_0"]})
    with pytest.raises(UserError, match=r"battery_1.*lacks the part 'hour'"):
        layout.encode(seen | {"battery_1": {"soc": 0.5}})
    with pytest.raises(UserError, match="masks too"):
        rebuilt(make_env(loaded("mask_method.py:Shelves"))).encode([0.0])
