"""Whole runs, under the Runner."""

import numpy as np
import pytest
import torch

import marl
from marl.algorithms import find_recipe
from marl.common.spec import Step, TargetLayout, Task
from marl.envs.base import BatchedEnv
from marl.runs.planning import plan_run
from marl.runs.recorder import Recorder
from marl.store.storage import read_state
from tests.algorithms.ppo.helpers import Noise, make_spec, play

SMALL = {"hidden": 16, "critic_hidden": 16, "eval_episodes": 64}


class Cue(BatchedEnv):
    """Each agent is shown a bit, and is paid for repeating it one step later, when it is gone."""

    def __init__(self, kind):
        self.spec = make_spec(kind, n_agents=2, obs_dim=1, state_dim=2, horizon=2)

    def reset(self, seeds):
        self.bits, self.time = seeds[:, None] >> np.arange(2) & 1, 0
        return self._frame(np.zeros(len(seeds)))

    def step(self, actions, active):
        self.time += 1
        if self.spec.actions.n_continuous:  # one answer is at a bound, and one inside
            right = np.abs(actions[..., 0] - np.where(self.bits, 1, -0.4)) < 0.3
        else:
            right = (actions.reshape(*self.bits.shape, -1) == self.bits[..., None]).all(axis=-1)
        return self._frame(right.mean(axis=1) * (self.time == 2))

    def _frame(self, reward):
        state = 2 * self.bits.astype(np.float32) - 1
        obs, over = state[..., None] * (self.time == 0), np.full(len(state), self.time == 2)
        avail = np.ones((*state.shape, self.spec.n_actions), bool)
        return Step(obs, state, avail, avail[..., 0], reward.astype(np.float32), over, over & False)


@pytest.fixture(autouse=True)
def batched_factories_and_no_figures(monkeypatch):
    for module in ("plan", "planning"):
        monkeypatch.setattr(f"marl.runs.{module}.make_env", lambda factory, options: factory())
    monkeypatch.setattr(Recorder, "_draw_new_curves", lambda self: None)


def train(env, alg, out, steps, **settings):
    return marl.train(env, alg, steps=steps, out=out, settings=SMALL | settings, quiet=True)


@pytest.mark.parametrize(
    ("alg", "kind"), [("mappo", "discrete"), ("ippo", "multi_discrete"), ("mappo", "continuous")]
)
def test_a_team_learns_to_remember_and_can_be_trained_further(alg, kind, tmp_path):
    settings = {"n_envs": 64, "lr": 0.01, "minibatches": 1, "previous_action": False}
    first = train(lambda: Cue(kind), alg, tmp_path / "first", 4000, **settings)
    assert first.episodes_rewards[0].mean() < 0.8 and first.mean_return == 1

    settings["init_from"] = str(first.path)
    second = train(lambda: Cue(kind), alg, tmp_path / "second", 1, **settings)
    assert second.episodes_rewards.min() == 1


@pytest.mark.parametrize(("alg", "kind"), [("mappo", "continuous"), ("ippo", "discrete")])
def test_an_extended_run_equals_an_unbroken_one(alg, kind, tmp_path):
    settings = {"n_envs": 5, "schedule_steps": 120, "lr_final_share": 0.1, "critic_warmup": 1}
    for name, steps in (("whole", 120), ("halves", 60), ("halves", 120)):
        train(lambda: Noise(make_spec(kind)), alg, tmp_path / name, steps, **settings)
    whole, halves = (
        read_state(tmp_path / name / "checkpoint" / "state.safetensors")["runner"]["algorithm"]
        for name in ("whole", "halves")
    )
    assert min(whole["actor_optimiser"]["steps"].values()) > 0
    torch.testing.assert_close(whole, halves, rtol=0, atol=0)


@pytest.mark.parametrize("alg", ["mappo", "ippo"])
@pytest.mark.parametrize("preset", find_recipe("mappo").presets)
def test_every_preset_fits_a_task_with_enemies(alg, preset, tmp_path):
    spec = make_spec(entities=TargetLayout(start=1, count=2, width=2, first_action=2).groups(3, 5))
    plan = plan_run({"env": lambda: Noise(spec), "alg": alg, "preset": preset}, root=tmp_path)
    ppo = plan.make_algorithm(Task(spec), torch.device("cpu"))
    (part, *_) = ppo.prepare(episodes := play(ppo))
    # A new policy is nearly uniform over the available actions.
    options = episodes.avail[:, :-1].sum(axis=-1)[
        episodes.alive[:, :-1] & episodes.valid[..., None]
    ]
    chances = part.extra["log_prob"].flatten()[part.decision_rows()].exp().numpy()
    assert chances == pytest.approx(1 / options[: len(chances)], abs=0.02)
