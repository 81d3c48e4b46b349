"""Every algorithm on every kind of environment and action space trains, or refuses clearly."""

from unittest.mock import patch

import numpy as np
import pytest
from gymnasium import Env, spaces

import marl
from marl.algorithms import find_recipe, recommended
from marl.common.spec import ActionSpec, EnvSpec
from marl.envs.outside.probe import Prober
from marl.runs.planning import algorithms_for
from tests.runs.helpers import ONLINE, small_run


class Pictures(Env):
    """One agent that sees an image."""

    observation_space = spaces.Box(0, 255, (10, 12, 3), np.uint8)
    action_space = spaces.Discrete(3, start=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.integers(256, size=(10, 12, 3), dtype=np.uint8), {}

    def step(self, action):
        assert action in self.action_space
        return self.reset()[0], float(action), False, False, {}


SHORT = {"env.time_limit": 6, "env.workers": 0}
TASKS = {
    "battle": ("discrete", "battle:terran_2_vs_3", {}),
    "matrix game": ("discrete", "game:qtran", {}),
    "goals": ("discrete", "game:rendezvous", {"env.horizon": 6}),
    "roles": ("discrete", "sport:soccer", {"env.horizon": 6}),
    "tennis": ("continuous", "sport:tennis", {"env.horizon": 6}),
    "half field": ("parameterised", "sport:half_field", {"env.horizon": 6, "env.attackers": 2}),
    "unequal": ("discrete", "pettingzoo:mpe2.simple_speaker_listener_v4", SHORT),
    "unequal boxes": (
        "continuous",
        "pettingzoo:mpe2.simple_speaker_listener_v4",
        SHORT | {"env.continuous_actions": True},
    ),
    "one agent": ("continuous", "gym:Pendulum-v1", SHORT),
    "messages": ("multi_discrete", "gym:rware:rware-tiny-2ag-v2", SHORT | {"env.msg_bits": 2}),
    "vmas": ("discrete", "vmas:navigation", {"env.time_limit": 4, "env.continuous_actions": False}),
    "images": ("discrete", Pictures, SHORT),
}


# These meet tasks through another's code, so a few that stress what they add will do.
FEW = {
    "ia2c": ("images", "tennis"),
    "happo": ("unequal boxes", "roles"),
    "trpo": ("one agent",),
    "hatrpo": ("unequal", "half field"),
    "mat": ("unequal boxes", "half field", "images"),
}


@pytest.fixture(scope="module", autouse=True)
def each_task_is_probed_once():
    """Trial episodes take longer than these runs do, and are the same for every algorithm."""
    probe, plans = Prober.probe, {}

    def remembered(prober):
        recipe = prober.recipe
        key = repr((recipe.name, recipe.keywords, recipe.options.model_dump(exclude_unset=True)))
        if key not in plans:
            plans[key] = probe(prober)
        return plans[key]

    with patch.object(Prober, "probe", remembered):
        yield


@pytest.mark.parametrize(
    ("alg", "task"), [(alg, task) for alg in ONLINE for task in FEW.get(alg, TASKS)]
)
def test_it_trains_or_names_the_algorithms_that_can(tmp_path, alg, task):
    kind, env, options = TASKS[task]
    settings = (
        options | {"warmup_episodes": 0}
        if "her" in find_recipe(alg).config.model_fields
        else options
    )
    able = [name for name in ONLINE if kind in find_recipe(name).action_kinds]
    if alg not in able:
        with pytest.raises(marl.UserError, match=f"These can: {', '.join(able)}"):
            small_run(tmp_path, alg, env, 12, settings)
        return

    result = small_run(tmp_path, alg, env, 12, settings)

    assert np.isfinite(result.episodes_rewards).all()
    assert "loss" in (tmp_path / "metrics.csv").read_text().partition("\n")[0]


@pytest.mark.parametrize("own_rewards", [False, True])
@pytest.mark.parametrize("actions", [((3,), 0), ((3, 2), 0), ((), 2), ((3,), 2)])
def test_the_recommended_algorithm_can_handle_the_task(actions, own_rewards):
    spec = EnvSpec(2, 4, actions=ActionSpec(*actions), own_rewards=own_rewards)
    assert recommended(spec) in algorithms_for(spec)
