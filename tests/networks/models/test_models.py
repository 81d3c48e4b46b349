"""The learned models, on steps whose law is known."""

from dataclasses import replace

import pytest
import torch

from marl.common.spec import ActionSpec, EntityGroup, EnvSpec
from marl.networks.models.config import EnsembleConfig, GANConfig
from marl.networks.models.dynamics import Dynamics
from marl.networks.models.steps import Frame, Layout, Move, Outcome
from marl.networks.models.summary import Summary

LINE = EnvSpec(n_agents=1, state_dim=1, actions=ActionSpec(n_continuous=1), state_is_obs=True)
SMALL = {"hidden": 16, "lr": 0.01}


def on_a_line(position):
    team = torch.ones(len(position), 1, dtype=torch.bool)
    return Frame(position[:, None, None], position[:, None], team[..., None], team)


def line_steps(count, noise, reach=1.0):
    """s' = s + a + noise, for the reward 3 s."""
    position, push = 2 * torch.rand(2, count) - 1
    never = torch.zeros(count, dtype=torch.bool)
    move = Move(on_a_line(reach * position), push[:, None, None], never)
    after = on_a_line(reach * position + push + noise(count))
    return move, Outcome(after, 3 * position[:, None], never)


def fitted(config, spec, steps, n_steps):
    dynamics = Dynamics(config, spec, torch.device("cpu"))
    dynamics.fit(*steps, n_steps)
    return dynamics


def drawn_noise(dynamics):
    move, _ = line_steps(4000, torch.zeros)
    return dynamics.sample(move).frame.state[:, 0] - move.frame.state[:, 0] - move.actions[:, 0, 0]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_ensemble_recovers_mean_and_noise_and_disagrees_away_from_its_data():
    def noise(count):
        return 0.2 * torch.randn(count)

    dynamics = fitted(EnsembleConfig(name="ensemble", **SMALL), LINE, line_steps(4000, noise), 200)
    drawn = drawn_noise(dynamics)
    assert abs(drawn.mean()) < 0.03 and drawn.std() == pytest.approx(0.2, abs=0.02)

    # Two draws of the noise differ by 2 * 0.04, and two unrelated changes by 2 * (1/3 + 0.04).
    errors = dynamics.errors(*line_steps(4000, noise))
    assert errors["frame"] == pytest.approx(0.04 / (1 / 3 + 0.04), abs=0.015)
    assert errors["reward"] < 0.01 and errors["masks"] == errors["ending"] == 0

    def disagreement(reach):
        x = dynamics.inputs(line_steps(500, noise, reach)[0])
        return dynamics.motion.gaussians(x.expand(4, -1, -1))[0].std(dim=0).mean()

    assert disagreement(reach=4.0) > 2 * disagreement(reach=1.0)


def test_the_gan_draws_both_of_two_outcomes_and_seldom_their_mean():
    def noise(count):
        return 0.5 * torch.randn(count).sign() + 0.05 * torch.randn(count)

    drawn = drawn_noise(
        fitted(GANConfig(name="gan", hidden=32), LINE, line_steps(4000, noise), 500)
    )
    assert drawn.std() == pytest.approx(0.5, abs=0.08)
    assert (drawn > 0).float().mean() == pytest.approx(0.5, abs=0.12)
    assert (drawn.abs() < 0.25).float().mean() < 0.2  # 0.38 for a Gaussian


def test_a_model_of_pure_chance_has_the_error_1():
    def steps():
        move, outcome = line_steps(4000, torch.zeros)
        chance = {"rewards": torch.randn(4000, 1), "terminated": torch.rand(4000) < 0.3}
        return move, replace(outcome, **chance)

    errors = fitted(EnsembleConfig(name="ensemble", **SMALL), LINE, steps(), 100).errors(*steps())
    assert errors["frame"] < 0.05
    assert [errors["reward"], errors["ending"]] == pytest.approx([1, 1], abs=0.1)


WALK = EnvSpec(2, state_dim=3, obs_dim=1, actions=ActionSpec((4,)), has_agent_rewards=True)


def on_cells(cells):
    """Two walkers on the cells 0 to 4, who go left, stay or go right. The last cell is a pit."""
    alive, always = cells < 4, torch.ones_like(cells, dtype=torch.bool)
    avail = torch.stack([alive & (cells > 0), always, alive, ~always], dim=-1)
    state = torch.cat([cells / 4, torch.full((len(cells), 1), 7.0)], dim=1)
    return Frame(((cells + 1) * alive)[..., None].float(), state, avail, alive)


def walk_steps(count):
    """Each is paid for going right, and the first one's fall ends the episode."""
    cells = torch.stack([torch.randint(4, (count,)), torch.randint(5, (count,))], dim=1)
    before = on_cells(cells)
    actions = (torch.rand(count, 2, 4) * before.avail).argmax(dim=-1)
    after, own = on_cells(cells + actions - 1), (actions == 2).float()
    move = Move(before, actions, torch.zeros(count, dtype=torch.bool))
    return move, Outcome(after, torch.cat([own.mean(1, keepdim=True), own], 1), ~after.alive[:, 0])


@pytest.mark.parametrize(
    "config", [EnsembleConfig(name="ensemble", members=2, lr=0.01), GANConfig(name="gan", lr=0.01)]
)
def test_a_grid_s_states_masks_deaths_rewards_and_endings_are_drawn_exactly(config):
    dynamics = fitted(config, WALK, walk_steps(1000), 150)
    move, truth = walk_steps(500)
    drawn = dynamics.sample(move)
    pairs = [(getattr(drawn.frame, name), real) for name, real in vars(truth.frame).items()]
    pairs += [(drawn.rewards, truth.rewards), (drawn.terminated, truth.terminated)]
    for ours, real in pairs:
        assert (ours == real).reshape(500, -1).all(dim=1).float().mean() > 0.97
    assert truth.terminated.any() and not drawn.frame.avail[..., 3].any()
    assert max(dynamics.errors(move, truth).values()) < 0.1


def test_a_drawn_frame_has_an_option_in_each_choice_and_blank_rows_out_of_sight():
    rows = (EntityGroup("others", start=1, count=2, width=2),)
    layout = Layout(EnvSpec(1, 2, obs_dim=5, actions=ActionSpec((2, 3), 1), entities=rows))
    options, alive, whole, others = [-2, -1, 1, -1, 1, -1], [1], [1], [-1, 1]
    margins = torch.tensor([options + alive + whole + others], dtype=torch.float32)
    frame = layout.frame(torch.arange(1.0, 8.0)[None], margins)

    assert frame.avail.flatten().tolist() == [False, True, True, False, True, False]
    assert frame.obs.tolist() == [[[1, 0, 0, 4, 5]]] and frame.state.tolist() == [[6, 7]]
    assert layout.flags(frame)[0, 6:].tolist() == [True, True, False, True]


def test_a_summary_in_parts_has_the_moments_range_and_grid_of_the_whole():
    values = torch.tensor([[2, 0.3, 5], [-4, 1.0, 5], [0, 0.7, 5], [1, 0.4, 5], [3, 2.0, 5]])
    summary = Summary(3)
    for part in values.split(3):
        summary.add(part)
    scaled = summary.standardised(values)

    torch.testing.assert_close(scaled.mean(dim=0), torch.zeros(3))
    torch.testing.assert_close(scaled.square().mean(dim=0), torch.tensor([1.0, 1, 0]))
    near_and_far = summary.standardised(torch.tensor([[1.3, 0.52, 6], [-9, 9, 0]]))
    expected = torch.tensor([[1, 0.52, 5], [-4, 2, 5]])
    torch.testing.assert_close(summary.restored(near_and_far), expected)
