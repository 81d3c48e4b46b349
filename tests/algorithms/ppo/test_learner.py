from dataclasses import replace

import numpy as np
import pytest
import torch

from marl.common.errors import UserError
from marl.common.settings import flattened
from marl.data.batch import Batch
from marl.data.episodes import FRAME_FIELDS, STEP_FIELDS
from marl.networks.actors import PolicyActor
from marl.networks.agent import AgentNetwork
from marl.networks.policy import Policy
from marl.rl.distributions import STD_RANGE
from tests.algorithms.ppo.helpers import (
    ACTIONS,
    build,
    learn,
    make_spec,
    opinionated,
    play,
    weights,
)

IMAGES = {"image": (4, 6, 2), "obs_dim": 48}
CRITICS = [("ippo", {}), ("mappo", {}), ("mappo", {"critic_input": "state_and_obs"})]


def decided(batch, name):
    return batch.extra[name].flatten()[batch.decision_rows()]


def state_of(algorithm):
    return {k: torch.as_tensor(v).tolist() for k, v in flattened(algorithm.state_dict()).items()}


@pytest.mark.parametrize("kind", ACTIONS)
@pytest.mark.parametrize("settings", [{}, {"recurrent": False}, {"sharing": "none"}])
def test_ratios_are_one_before_the_first_update(kind, settings):
    ppo = opinionated(build(make_spec(kind), **settings))
    log_probs = []

    def witness(outputs, avail):
        """Notes the log-probability of each action at the moment that it is drawn."""
        actions = ppo.exploration()(outputs, avail)
        log_probs.append(ppo.distribution(outputs, avail, actions)[0].numpy())
        return actions

    episodes = play(ppo, actor=PolicyActor(ppo.policy, witness))
    (part,) = ppo.prepare(episodes)

    as_played = np.stack(log_probs, axis=1)[episodes.alive[:, :-1] & episodes.valid[..., None]]
    assert decided(part, "log_prob").numpy() == pytest.approx(as_played, abs=1e-5)
    figures = ppo.run_step(ppo.update, part)
    assert figures["kl"] == 0 and figures["clipped_share"] == 0
    assert ppo.run_step(ppo.update, part)["kl"] > 0


def test_acting_and_training_share_action_masks():
    ppo = build(make_spec())
    torch.nn.init.zeros_(ppo.policy.network.agent.towers[0].head.weight)
    episodes = play(ppo, 32)
    avail = episodes.avail[:, :-1]
    assert np.take_along_axis(avail, episodes.actions[..., None], -1).all()
    options = avail.sum(axis=-1)[episodes.alive[:, :-1] & episodes.valid[..., None]]
    assert decided(ppo.prepare(episodes)[0], "log_prob").exp().numpy() == pytest.approx(1 / options)


@pytest.mark.parametrize("bootstrap", [True, False])
def test_values_are_denormalised_before_advantages_are_computed(bootstrap):
    ppo = build(make_spec(), gamma=0.5, gae_lambda=0, minibatches=3, bootstrap_timeouts=bootstrap)
    head = ppo.critic.network.agent.towers[0].head
    torch.nn.init.zeros_(head.weight)
    torch.nn.init.constant_(head.bias, 2.0)
    ppo.scale.update(torch.tensor([7.0, 13.0]))  # so every value is 10 + 2 * 3
    episodes = play(ppo)
    assert episodes.terminated.any() and episodes.truncated.any()
    parts = ppo.prepare(episodes)

    ended = episodes.terminated | (episodes.truncated & (not bootstrap))
    returns = episodes.reward + 0.5 * 16 * ~ended
    found = torch.cat([part.extra["returns"][part.is_step] for part in parts])[:, 0].numpy()
    assert found == pytest.approx(returns[episodes.valid], abs=1e-5)
    # Standardised over the living agents of the whole rollout, not of each minibatch.
    errors = (returns - 16)[..., None].repeat(3, -1)
    errors = errors[episodes.alive[:, :-1] & episodes.valid[..., None]]
    found = torch.cat([decided(part, "advantage") for part in parts]).numpy()
    assert found == pytest.approx((errors - errors.mean()) / errors.std(), abs=1e-4)


def test_the_critic_regresses_on_normalised_returns():
    ppo = build(make_spec(), gamma=0, epochs=1)
    torch.nn.init.zeros_(ppo.critic.network.agent.towers[0].head.weight)
    episodes = play(ppo)
    figures = learn(ppo, replace(episodes, reward=1000 * episodes.reward + 5000))
    assert figures["value_loss"] == pytest.approx(0.5)  # half of a unit variance


@pytest.mark.parametrize(("alg", "settings"), CRITICS)
def test_each_critic_sees_its_own_inputs_and_no_others(alg, settings):
    ppo = build(make_spec(), alg, **settings)
    batch = Batch.from_episodes(play(ppo), ppo.task)

    def moved(**changes):
        before, after = (ppo.critic(b) for b in (batch, replace(batch, cache={}, **changes)))
        return (before != after).any(dim=0).expand(3).tolist()

    obs = batch.obs.clone()
    obs[:, 1] += 1
    assert moved(state=batch.state + 1) == [alg == "mappo"] * 3
    assert moved(obs=obs) == [False, alg == "ippo" or bool(settings), False]


@pytest.mark.parametrize(("alg", "settings"), CRITICS)
def test_a_standardised_critic_ignores_the_units_of_its_inputs(alg, settings):
    values = []
    for factor, offset in ((10, 0), (1000, 500)):
        ppo = build(make_spec(), alg, standardise=True, **settings)
        played = play(ppo)
        inputs = {name: getattr(played, name) * factor + offset for name in ("obs", "state")}
        ppo.calibrate(episodes := replace(played, **inputs))
        values.append(ppo.prepare(episodes)[0].extra["value"].numpy())
    assert values[0] == pytest.approx(values[1], abs=1e-4)


def test_a_state_of_images_reaches_the_critic_as_channels():
    ppo = build(make_spec(**IMAGES, state_dim=144, state_is_obs=True))
    batch = Batch.from_episodes(play(ppo), ppo.task)
    stacked = torch.cat(batch.obs.view(-1, 3, 4, 6, 2).unbind(dim=1), dim=-1)
    assert torch.equal(ppo.critic.view(batch).obs.reshape(-1, 4, 6, 6), stacked)


@pytest.mark.parametrize(("alg", "settings"), CRITICS)
@pytest.mark.parametrize(
    "spec",
    [
        make_spec("continuous", roles=(0, 1, 0)),
        make_spec("multi_discrete", **IMAGES),
        make_spec(**IMAGES, state_dim=144, state_is_obs=True),
    ],
)
def test_every_parameter_is_trained_and_checkpointed(alg, settings, spec):
    settings = settings | {"sharing": "role", "critic_recurrent": True, "minibatches": 2}
    ppo, restored = (build(spec, alg, seed, **settings) for seed in (0, 1))
    modules = torch.nn.ModuleList([ppo.policy, ppo.distribution, ppo.critic])
    before = [parameter.clone() for parameter in modules.parameters()]
    learn(ppo, play(ppo))
    assert not any(map(torch.equal, before, modules.parameters()))

    restored.load_state_dict(ppo.state_dict())
    assert learn(restored, play(restored)) == learn(ppo, play(ppo))


@pytest.mark.parametrize("kind", ACTIONS)
def test_garbage_in_extra_padding_changes_nothing(kind):
    plain, padded = (build(make_spec(kind), "ippo", minibatches=2) for _ in range(2))
    episodes = play(plain)
    spoilt = {"valid": np.pad(episodes.valid, ((0, 0), (0, 3)))}
    for name in {*FRAME_FIELDS, *STEP_FIELDS} - {"valid"}:
        if (values := getattr(episodes, name)) is not None:
            real = episodes.valid_frames if name in FRAME_FIELDS else episodes.valid
            shape = (len(values), values.shape[1] + 3, *values.shape[2:])
            spoilt[name] = np.full(shape, np.nan if values.dtype.kind == "f" else 1, values.dtype)
            spoilt[name][:, :-3][real] = values[real]
    assert learn(plain, episodes) == learn(padded, replace(episodes, **spoilt))
    assert state_of(plain) == state_of(padded)


def test_what_dead_agents_see_and_do_never_reaches_the_policy():
    plain, haunted = (build(make_spec()) for _ in range(2))
    episodes = play(plain)
    dead = ~episodes.alive
    obs = episodes.obs + dead[..., None].astype(np.float32)
    actions = (episodes.actions + dead[:, :-1]) % 4
    assert (dead[:, :-1] & episodes.valid[..., None]).any()
    assert learn(plain, episodes) == learn(haunted, replace(episodes, obs=obs, actions=actions))
    assert state_of(plain) == state_of(haunted)


def test_a_rollout_without_living_agents_trains_only_the_critic():
    ppo = build(make_spec(), minibatches=100)
    episodes, before = play(ppo, 2), weights(ppo.policy)
    figures = learn(ppo, replace(episodes, alive=np.zeros_like(episodes.alive)))
    assert np.isfinite(figures["value_loss"]) and torch.equal(weights(ppo.policy), before)


@pytest.mark.parametrize("kind", ACTIONS)
def test_playing_changes_nothing(kind):
    ppo = build(make_spec(kind))
    before, first = state_of(ppo), play(ppo)
    assert state_of(ppo) == before
    assert np.array_equal(play(ppo).actions, first.actions)


def test_the_entropy_bonus_raises_the_noise_up_to_its_limit():
    ppo = build(make_spec("continuous"), entropy_weight=100, lr=0.1, epochs=12)
    learn(ppo, play(ppo))
    assert ppo.distribution.log_std.exp().tolist() == pytest.approx([STD_RANGE[1]] * 2)


@pytest.mark.parametrize(
    ("settings", "waits"), [({"critic_warmup": 2}, 2), ({"standardise": True}, 1)]
)
def test_the_policy_waits_for_the_critic_and_for_its_own_scaling(settings, waits):
    ppo, moved = build(make_spec(), **settings), []
    for _ in range(3):
        before = [weights(ppo.policy), weights(ppo.critic)]
        learn(ppo, play(ppo))
        after = [weights(ppo.policy), weights(ppo.critic)]
        moved.append([not torch.equal(*pair) for pair in zip(before, after, strict=True)])
    assert moved == [[rollout >= waits, True] for rollout in range(3)]


@pytest.mark.parametrize(("kind", "outputs"), [("discrete", 4), ("continuous", 4)])
def test_an_adopted_policy_plays_as_it_did(kind, outputs):
    ppo = build(make_spec(kind))
    other = Policy(AgentNetwork(ppo.config, ppo.spec, outputs))
    ppo.adopt(other)
    obs = np.random.default_rng(0).normal(size=(20, 3, 5))
    assert ppo.policy.act(obs)[0] == pytest.approx(other.act(obs)[0], abs=1e-6)


def test_a_policy_that_would_play_differently_is_refused():
    ppo = build(make_spec("continuous"))
    with pytest.raises(UserError, match="clips its outputs"):
        ppo.adopt(Policy(AgentNetwork(ppo.config, ppo.spec), "clip"))


@pytest.mark.parametrize("earlier", [0, 2])
def test_one_wild_episode_barely_moves_the_return_scale(earlier):
    deviations = []
    for wild in (0, 1e9):
        ppo = build(make_spec(), minibatches=2, epochs=1)
        for _ in range(earlier):
            learn(ppo, play(ppo))
        episodes = play(ppo)
        episodes.reward[3, 0] += wild
        learn(ppo, episodes)
        deviations.append(ppo.scale.std.item())
    assert deviations[0] < deviations[1] < 5 * deviations[0]
