from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.peers.plain_q_learning import plain_loss
from marl.algorithms import ALGORITHMS, find_recipe
from marl.algorithms.base import Progress
from marl.algorithms.q_learning.core import QConfig
from marl.common.spec import ActionSpec, Step
from marl.networks import layers
from marl.networks.mixers.base import MixerContext
from tests.samples import (
    SPEC,
    batch_of,
    learner,
    perturb,
    random_episodes,
    total_loss,
    with_garbage,
)

Q_LEARNERS = [name for name in ALGORITHMS if issubclass(find_recipe(name).config, QConfig)]
VARIANTS = [
    {},
    {"td_lambda": 0.7, "skip_dead": True, "layer_norm": True, "score_targets": True},
    {"double_q": False, "sharing": "none", "td_lambda": 1.0, "agent_id": False},
    {"sharing": "role", "skip_dead": True, "layers": 2, "previous_action": False},
    {"sort_units": True, "score_targets": True, "skip_dead": True},
    {"recurrent": False, "skip_dead": True, "td_lambda": 0.3},
]


def gradients(loss, module):
    found = torch.autograd.grad(loss, list(module.parameters()), materialize_grads=True)
    return torch.cat([part.flatten() for part in found])


def flat(module):
    return torch.cat([p.detach().flatten() for p in module.parameters()])


@pytest.mark.parametrize("alg", ["iql", "vdn", "qmix"])
@pytest.mark.parametrize("settings", VARIANTS)
def test_loss_and_gradients_equal_the_plain_padded_loop(alg, settings, monkeypatch):
    algorithm, episodes = learner(alg, **settings), random_episodes()
    perturb(algorithm.online)

    plain = plain_loss(algorithm, episodes)  # 18 rows at a time, so by torch's own layers
    monkeypatch.setattr(layers, "COMPILED_FROM_ROWS", 1)
    fast = total_loss(algorithm, batch_of(episodes))

    torch.testing.assert_close(fast, plain, rtol=1e-5, atol=1e-6)
    torch.testing.assert_close(
        gradients(fast, algorithm.online), gradients(plain, algorithm.online), rtol=1e-4, atol=1e-5
    )


@pytest.mark.parametrize("alg", ALGORITHMS)
def test_garbage_in_the_padding_changes_nothing_that_is_learned(alg):
    recipe, spec = find_recipe(alg), SPEC
    if "discrete" not in recipe.action_kinds:
        spec = replace(SPEC, actions=ActionSpec((2,), 3), entities=())
    schedule = {"warmup_episodes": 0, "warmup_steps": 0, "batch_size": 4, "updates_per_episode": 1}
    schedule = {k: v for k, v in schedule.items() if k in recipe.config.model_fields}
    clean, results = random_episodes(spec=spec), []
    for episodes in (clean, with_garbage(clean)):
        algorithm = learner(alg, spec, **schedule)
        before = flat(algorithm.policy)
        metrics = algorithm.train_on(episodes, Progress(), np.random.default_rng(0))
        results.append((metrics, flat(algorithm.policy).tolist()))
        assert not torch.equal(before, flat(algorithm.policy))
    assert results[0] == results[1]


@pytest.mark.parametrize("settings", [*VARIANTS, {"standardise": True, "dueling": True}])
def test_acting_at_full_exploration_reproduces_the_training_unroll(settings):
    algorithm, never = learner(**settings), np.zeros(4, bool)
    perturb(algorithm.online)
    episodes = random_episodes(lengths=(6,) * 4)
    algorithm.calibrate(episodes)
    actor, seen = algorithm.explorer(Progress(), np.random.default_rng(0)), []
    choose = actor.choose
    actor.choose = lambda q, avail: seen.append(q.clone()) or choose(q, avail)
    for _ in range(2):  # the second pass shows that a new episode forgets the first
        seen.clear()
        actor.begin(4)
        for t in range(6):
            step = Step(episodes.obs[:, t], None, episodes.avail[:, t], None, None, never, never)
            episodes.actions[:, t] = actor.act(step)

    trained = algorithm.online["agents"](batch_of(episodes)).view(4, 7, 3, 5)

    assert algorithm.epsilon == 1
    torch.testing.assert_close(torch.stack(seen, dim=1), trained[:, :6])


@pytest.mark.parametrize("on_device", [False, True])
def test_exploration_is_uniform_over_available_actions_at_rate_epsilon(on_device):
    algorithm = learner(epsilon_start=0.3)
    algorithm.on_device = on_device
    actor = algorithm.explorer(Progress(), np.random.default_rng(0))
    q = torch.tensor([1e9, -5e9, -7e9, 1e9, -6e9]).repeat(20_000, 3, 1)
    avail = torch.tensor([False, True, True, False, True]).expand_as(q)

    shares = torch.bincount(actor.choose(q, avail).flatten(), minlength=5) / 60_000

    assert shares[[0, 3]].tolist() == [0, 0]
    assert shares[[1, 2, 4]].tolist() == pytest.approx([0.8, 0.1, 0.1], abs=0.01)


@pytest.mark.parametrize("alg", Q_LEARNERS)
@pytest.mark.parametrize("double_q", [True, False])
def test_a_huge_utility_for_an_unavailable_action_changes_no_loss(alg, double_q):
    algorithm, episodes = learner(alg, double_q=double_q), random_episodes()
    episodes.avail[..., 4], episodes.avail[..., 0] = False, True
    episodes.actions[episodes.actions == 4] = 0
    before = total_loss(algorithm, batch_of(episodes))

    with torch.no_grad():
        for networks in (algorithm.online, algorithm.target):
            networks["agents"].agent.towers[0].head.bias[4] = 1e6

    torch.testing.assert_close(total_loss(algorithm, batch_of(episodes)), before)


@pytest.mark.parametrize("alg", Q_LEARNERS)
@pytest.mark.parametrize("bootstrap", [True, False])
def test_only_a_time_out_bootstraps_from_the_final_frame(alg, bootstrap):
    algorithm = learner(alg, bootstrap_timeouts=bootstrap, td_lambda=0.5)

    def loss_with_final_frame_moved(episode):
        episodes = random_episodes(lengths=(3, 5))
        if episode is not None:
            episodes.obs[episode, episodes.lengths[episode]] += 3
        return total_loss(algorithm, batch_of(algorithm.with_endings(episodes))).item()

    usual = loss_with_final_frame_moved(None)
    assert loss_with_final_frame_moved(0) == usual  # terminated
    assert (loss_with_final_frame_moved(1) != usual) == bootstrap


@pytest.mark.parametrize("alg", Q_LEARNERS)
def test_every_online_parameter_is_optimised_copied_and_checkpointed(alg):
    algorithm = learner(alg, target_period=3, warmup_episodes=0, batch_size=6, lr=0.01)
    before = {name: p.clone() for name, p in algorithm.online.named_parameters()}

    algorithm.train_on(random_episodes(), Progress(), np.random.default_rng(0))

    unmoved = [n for n, p in algorithm.online.named_parameters() if torch.equal(p, before[n])]
    assert unmoved == []
    assert torch.equal(flat(algorithm.target), flat(algorithm.online))
    restored = learner(alg)
    restored.load_state_dict(algorithm.state_dict())
    assert torch.equal(flat(restored.online), flat(algorithm.online))
    assert torch.equal(flat(restored.target), flat(algorithm.target))


def test_hard_targets_wait_for_their_period_and_soft_ones_move_by_tau():
    hard = learner(target_period=7, warmup_episodes=0, batch_size=2)
    soft = learner(target_period=1, target_tau=0.25, warmup_episodes=5, batch_size=2)
    start = flat(hard.target)
    for algorithm in (hard, soft):
        algorithm.train_on(random_episodes(), Progress(), np.random.default_rng(0))

    assert (hard.tally.updates, soft.tally.updates) == (6, 1)
    assert torch.equal(flat(hard.target), start)
    torch.testing.assert_close(flat(soft.target), 0.75 * start + 0.25 * flat(soft.online))


def test_the_saved_policy_averages_the_weights_while_exploration_uses_the_latest():
    algorithm = learner(policy_tau=0.25, warmup_episodes=5, batch_size=2)
    start = flat(algorithm.policy)
    algorithm.train_on(random_episodes(), Progress(), np.random.default_rng(0))

    latest = flat(algorithm.online["agents"])
    torch.testing.assert_close(flat(algorithm.policy), 0.75 * start + 0.25 * latest)
    assert torch.equal(flat(algorithm.explorer(Progress(), None).policy), latest)


@pytest.mark.parametrize("n_envs", [1, 3, 8])
def test_updates_per_episode_do_not_depend_on_the_number_of_environments(n_envs):
    algorithm = learner("vdn", updates_per_episode=0.3, warmup_episodes=4, batch_size=2)
    for rollout in range(24 // n_envs):
        episodes = random_episodes(rollout, lengths=(2,) * n_envs)
        algorithm.train_on(episodes, Progress(), np.random.default_rng(0))
    assert algorithm.tally.updates == 6


def test_schedules_fall_linearly_and_then_stay():
    by_steps = learner(epsilon_anneal=100, epsilon_end=0.2, lr_final_share=0.1)
    by_episodes = learner(epsilon_anneal=100, epsilon_end=0.2, epsilon_unit="episodes")
    early, late = Progress(50, 25, schedule_steps=200), Progress(900, 900, schedule_steps=200)

    by_steps.progress = by_episodes.progress = early
    assert [by_steps.epsilon, by_episodes.epsilon] == pytest.approx([0.6, 0.8])
    assert by_steps.scheduled(2.0) == pytest.approx(2 * 0.775)
    by_steps.progress = late
    assert (by_steps.epsilon, by_steps.scheduled(1.0)) == (0.2, 0.1)


def test_normalised_rewards_make_learning_independent_of_their_scale():
    weights, values = [], []
    for scale in (1, 1024):
        algorithm = learner(normalise_rewards=True, warmup_episodes=0, batch_size=3)
        episodes = random_episodes()
        episodes.reward *= scale
        algorithm.train_on(episodes, Progress(), np.random.default_rng(0))
        weights.append(flat(algorithm.online))
        values.append(algorithm.diagnose(episodes))
    assert torch.equal(*weights)
    assert values[1] == pytest.approx({name: 1024 * value for name, value in values[0].items()})


@pytest.mark.parametrize("alg", ["vdn", "qmix"])
def test_mixers_are_monotonic_and_agree_with_individual_greedy_actions(alg):
    mixer = learner(alg).online["mixer"]
    perturb(mixer, 1.0)
    q = torch.randn(7, 3, 5)
    joint = torch.cartesian_prod(*[torch.arange(5)] * 3)
    own = q[:, torch.arange(3), joint].requires_grad_()  # [7, 125, 3]
    state = torch.randn(7, 1, 13)

    team = mixer(own, MixerContext(state.expand(-1, 125, -1)))
    (slope,) = torch.autograd.grad(team.sum(), own)

    assert (slope == 1).all() if alg == "vdn" else (slope >= 0).all()
    greedy = mixer(q.amax(dim=-1)[:, None], MixerContext(state))
    torch.testing.assert_close(greedy[:, 0], team.amax(dim=1))


def test_paper_presets_hold_their_code_bases_settings():
    recipe = find_recipe("qmix")
    names = ["optimiser", "lr", "batch_size", "updates_per_episode", "epsilon_anneal", "td_lambda"]
    expected = {
        "pymarl": ["rmsprop", 5e-4, 32, 1, 50_000, 0],
        "pymarl2": ["adam", 1e-3, 128, 1 / 8, 100_000, 0.6],
    }
    for preset, values in expected.items():
        settings = recipe.config().model_dump() | recipe.presets[preset](SPEC)
        assert [settings[name] for name in names] == values
        assert settings["target_period"] / settings["updates_per_episode"] == 200
        assert (settings["buffer_episodes"], settings["hidden"]) == (5000, 64)
        assert (settings["gamma"], settings["grad_clip"]) == (0.99, 10)
        unused = ("bootstrap_timeouts", "skip_dead", "layer_norm", "score_targets")
        assert not any(settings[name] for name in unused)


def test_a_right_value_equals_what_is_earned_even_when_time_runs_out():
    """One is paid at every step for ever, so every state is worth 1 / (1 - gamma)."""
    algorithm, episodes = learner("vdn", gamma=0.9), random_episodes().select(slice(1, None, 2))
    episodes.reward[:] = 1
    head = algorithm.online["agents"].agent.towers[0].head
    torch.nn.init.zeros_(head.weight)
    torch.nn.init.constant_(head.bias, 10 / 3)
    assert algorithm.diagnose(episodes) == pytest.approx({"value_estimate": 10, "value_earned": 10})


def test_a_dueling_head_adds_the_value_to_centred_advantages():
    agent = learner("vdn", dueling=True).online["agents"].standard
    perturb(agent)
    tower, features = agent.towers[0], torch.randn(7, agent.config.hidden)
    advantages = tower.head(features)
    expected = tower.value(features) + advantages - advantages.mean(dim=1, keepdim=True)
    torch.testing.assert_close(tower.decode(features, None), expected)
    agent.scale_outputs(3.0)
    torch.testing.assert_close(tower.decode(features, None), 3 * expected)
