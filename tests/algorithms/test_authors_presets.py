"""The presets `pymarl`, `pymarl2` and `paper` against the values in their authors' repositories."""

import pytest
import torch

import marl
from marl.algorithms.published import Benchmark, benchmark_of
from marl.common.settings import flattened
from marl.runs.planning import plan_run
from tests.algorithms.q_learning.learners import build
from tests.samples import total_loss

SPREAD = "pettingzoo:mpe2.simple_spread_v4"
SPEAKER = "pettingzoo:mpe2.simple_speaker_listener_v4"
PYMARL = {"optimiser": "rmsprop", "optimiser_eps": 1e-5, "lr": 5e-4, "batch_size": 32}
PYMARL |= {"td_lambda": 0, "loss_scale": 1, "n_envs": 1, "epsilon_anneal": 50_000}
PYMARL2 = {"optimiser": "adam", "n_envs": 8, "updates_per_episode": 1 / 8, "target_period": 25}
PYMARL2 |= {"buffer_episodes": 5000, "epsilon_anneal": 100_000, "grad_clip": 10}
PYMARL2 |= {"lr": 1e-3, "batch_size": 128, "warmup_episodes": 128, "td_lambda": 0.6}
PYMARL2 |= {"loss_scale": 0.5, "steps": 10_050_000}
ONE_STEP = PYMARL2 | {"lr": 5e-4, "td_lambda": 0}
QTRAN = {"mixer.hidden": 64, "mixer.opt_weight": 1, "mixer.nopt_weight": 0.1, "loss_scale": 1}
WEIGHTED = PYMARL2 | {"alpha": 0.1, "central_hidden": 256, "central_weight": 0.5, "loss_scale": 1}
QPLEX = PYMARL | {"alg": "dmaq_qatten", "updates_per_episode": 2, "warmup_episodes": 100}
QPLEX |= {"target_period": 400, "steps": 2_100_000, "mixer.kernels": 4, "mixer.kernel_layers": 1}
DIDACTIC = PYMARL | {"alg": "dmaq", "mixer.kernels": 10, "mixer.kernel_layers": 3}
PPO = {"lr": 5e-4, "epochs": 15, "minibatches": 1, "clip": 0.2, "policy_gain": 0.01}
SMAC = PPO | {"previous_action": True, "agent_id": True, "teammate_actions": True}
BLIND = {"previous_action": False, "agent_id": False, "teammate_actions": False}
MPE = PPO | BLIND | {"lr": 7e-4, "n_envs": 128, "critic_input": "state"}
COMA = {"optimiser": "rmsprop", "lr": 5e-4, "n_envs": 8, "td_lambda": 0.8, "entropy_weight": 0}
COMA |= {"epsilon_start": 0.5, "critic_by_time": True, "split_critic": False, "sort_units": False}
A2C = {"lr": 5e-4, "hidden": 128, "n_envs": 10, "n_step": 5, "normalise": "rewards"}
FACMAC = {"lr": 2.5e-3, "critic_lr": 5e-4, "target_period": 200, "utilities": "perceptron"}


def attention(weighted, nonlinear):
    return {"mixer.weighted": weighted, "mixer.nonlinear": nonlinear, "mixer.regulariser": 0.001}


CASES = [
    ("paper", "coma", "battle:3m", COMA),
    ("paper", "ia2c", "game:two_step", A2C | {"entropy_weight": 0.001, "target_tau": 0.01}),
    ("paper", "maa2c", "game:two_step", A2C | {"entropy_weight": 0.01, "layer_norm": False}),
    ("paper", "facmac", "battle:3m", FACMAC | {"batch_size": 32, "updates_per_episode": 1}),
    ("paper", "facmac", "sport:tennis", {"optimiser_eps": 0.01, "mixer.embed": 64, "window": 1}),
    ("pymarl2", "iql", "battle:3m", ONE_STEP | {"batch_size": 32, "warmup_episodes": 32}),
    ("pymarl2", "vdn", "battle:3m", PYMARL2),
    ("paper", "ensemble_qmix", "battle:3m", PYMARL | {"members": 4}),
    ("paper", "averaged_qmix", "battle:3m", PYMARL | {"targets": 5, "double_q": False}),
    ("paper", "res_qmix", "battle:3m", PYMARL | {"softmax_beta": 5, "return_weight": 0.05}),
    ("paper", "res_qmix", "battle:MMM2", {"softmax_beta": 5, "return_weight": 0.01}),
    ("paper", "res_qmix", SPREAD, {"softmax_beta": 0.05, "target_period": 800}),
    ("pymarl2", "qtran", "battle:3m", ONE_STEP | QTRAN | {"steps": 2_050_000}),
    ("pymarl2", "owqmix", "battle:3m", WEIGHTED),
    ("pymarl2", "cwqmix", "battle:3m", WEIGHTED),
    ("pymarl2", "qplex", "battle:3m", PYMARL2 | {"alg": "dmaq", "mixer.kernel_layers": 2}),
    ("pymarl2", "qatten", "battle:3m", PYMARL2 | {"mixer.weighted": 1, "mixer.query_bias": 1}),
    ("pymarl", "qtran", "battle:3m", PYMARL | QTRAN | {"steps": 2_050_000}),
    ("paper", "owqmix", "battle:3m", PYMARL | {"alpha": 0.5, "central_weight": 1, "steps": 2e6}),
    ("paper", "cwqmix", "game:predator_prey", {"alpha": 0.1, "steps": 1e6, "eval_episodes": 16}),
    ("paper", "qplex", "battle:3m", QPLEX | attention(False, False)),
    ("paper", "qplex", "battle:MMM2", QPLEX | attention(True, True)),
    ("paper", "qplex", "game:qplex", DIDACTIC | {"epsilon_end": 1, "steps": 210_000}),
    ("paper", "qplex", "game:chain", DIDACTIC | {"epsilon_end": 0.05, "updates_per_episode": 1}),
    ("paper", "dmaq", "battle:3m", QPLEX | {"alg": "dmaq"}),
    ("paper", "qatten", "battle:3m", PYMARL | attention(False, False)),
    ("paper", "qatten", "battle:3s5z_vs_3s6z", attention(True, False)),
    ("paper", "qatten", "battle:MMM2", attention(True, True)),
    ("paper", "mappo", "battle:3m", SMAC | {"critic_input": "state_and_obs"}),
    ("paper", "ippo", "battle:5m_vs_6m", SMAC | {"epochs": 10, "clip": 0.05, "value_clip": 0.05}),
    ("paper", "mappo", "battle:MMM2", SMAC | {"epochs": 5, "minibatches": 2, "policy_gain": 1}),
    ("paper", "mappo", "battle:6h_vs_8z", {"recurrent": False, "critic_recurrent": False}),
    ("paper", "mappo", "battle:zerg_5_vs_5", BLIND | {"epochs": 5, "steps": 20_000_000}),
    ("paper", "mappo", SPREAD, MPE | {"epochs": 10, "steps": 20_000_000}),
    ("paper", "mappo", SPEAKER, MPE | {"sharing": "none", "steps": 2_000_000}),
]


def planned(folder, alg, env, preset="paper", **settings):
    asked = {"env": env, "alg": alg, "preset": preset, "env.workers": 0} | settings
    if not env.startswith("pettingzoo"):
        del asked["env.workers"]
    return plan_run(asked, root=folder)


@pytest.mark.parametrize(("preset", "alg", "env", "expected"), CASES)
def test_a_preset_holds_its_authors_values(tmp_path, preset, alg, env, expected):
    values = flattened(planned(tmp_path, alg, env, preset).settings())
    assert {key: values[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("env", "suite", "task"),
    [
        ("smac:MMM2", "smac", "MMM2"),
        ("smacv2:protoss_5_vs_5", "smacv2", "protoss_5_vs_5"),
        ("pettingzoo:simple_spread_v4", "mpe", "simple_spread"),
        ("pettingzoo:mpe2/simple_spread-v4", "mpe", "simple_spread"),
        ("gym:pz-mpe-simple-speaker-listener-v3", "mpe", "simple_speaker_listener"),
        ("py:mpe2.simple_v3:parallel_env", "mpe", "simple"),
        ("mamujoco:Ant-4x2", "mamujoco", "Ant-4x2"),
        ("gym:Simple-v0", "other", "Simple-v0"),
    ],
)
def test_a_benchmark_is_known_however_it_is_named(env, suite, task):
    assert benchmark_of(env) == Benchmark(suite, task)


def test_pymarl2_halves_only_weighted_qmixs_central_error(tmp_path):
    config = planned(tmp_path, "owqmix", "battle:3m", "pymarl2").config
    weights = config.model_dump(include={"alpha", "central_weight", "loss_scale"})
    learner, batch = build("owqmix", central_hidden=8, gamma=0.0, **weights)
    batch.reward[:] = -2
    with torch.no_grad():
        for parameter in learner.online.parameters():
            parameter.zero_()
    assert config.loss_scale * total_loss(learner, batch).item() == pytest.approx(2.4)


@pytest.mark.parametrize(
    ("alg", "env", "remedy", "value"),
    [
        ("maddpg", SPREAD, "env.continuous_actions", True),
        ("matd3", SPREAD, "soft_choices", False),
        ("maddpg", "pettingzoo:mpe2.simple_reference_v3", "soft_choices", False),
        ("mappo", "battle:3s_vs_5z", "recurrent", True),
    ],
)
def test_a_set_up_that_cannot_be_had_is_refused_and_a_departure_is_named(
    tmp_path, alg, env, remedy, value
):
    with pytest.raises(marl.UserError, match=f"--set {remedy}={str(value).lower()}"):
        planned(tmp_path, alg, env)
    plan = planned(tmp_path, alg, env, **{remedy: value})
    assert plan.changed[remedy] is value
    assert alg == "mappo" or plan.config.soft_choices is value
