import numpy as np
import pytest
import torch

import marl
from marl.common.spec import Task
from marl.data.priorities import FLOOR, Priorities
from marl.data.replay import Replay
from tests.samples import SPEC, learner, random_episodes


def ranked(values, exponent, lengths, capacity=10):
    """Episodes of different lengths, by which a batch tells them apart."""
    replay = Replay(Task(SPEC), capacity)
    replay.add(random_episodes(0, lengths))
    priorities = Priorities(replay, exponent)
    priorities.load_state_dict({"values": np.array(values, float), "added": len(values)})
    return priorities


@pytest.mark.parametrize(("exponent", "chance"), [(0.5, 1 / 3), (1.0, 1 / 5), (0.0, 1 / 2)])
def test_episodes_are_drawn_by_a_power_of_their_priority(exponent, chance):
    priorities, rng = ranked([1, 4], exponent, (1, 2)), np.random.default_rng(0)
    singly = [priorities.sample(rng, 1, 1.0).lengths[0] for _ in range(600)]
    in_slices = priorities.sample(rng, 30, 1.0).lengths

    assert np.mean(np.equal(singly, 1)) == pytest.approx(chance, abs=0.05)
    assert np.mean(in_slices == 1) == pytest.approx(chance)


@pytest.mark.parametrize("static", [False, True])
def test_full_weights_give_the_mean_of_uniform_replay(static):
    priorities, rng = ranked([1, 4], 0.5, (3, 2)), np.random.default_rng(0)
    batch, uniform = priorities.sample(rng, 3, 1.0, static), priorities.replay.episodes(np.r_[0, 1])

    assert batch.weights[batch.first].tolist() == [1, 0.5, 0.5]
    torch.testing.assert_close(batch.mean(batch.obs), uniform.mean(uniform.obs))
    torch.testing.assert_close(*(b.mean(b.obs, where=b.alive) for b in (batch, uniform)))
    partial = priorities.sample(rng, 3, 0.5, static)
    assert partial.weights[partial.last].tolist() == pytest.approx([1, 0.5**0.5, 0.5**0.5])


def test_priorities_follow_their_episodes_and_new_ones_take_the_highest():
    priorities = ranked([9, 0, 2, 3], 1.0, (1, 2, 3, 4), capacity=4)
    priorities.replay.add(random_episodes(1, (5,)))

    expected = np.array([3 * FLOOR, 2, 3, 3])
    assert priorities.probabilities() == pytest.approx(expected / expected.sum())
    assert ranked([0, 0], 1.0, (1, 2)).probabilities().tolist() == [0.5, 0.5]


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("alg", ["iql", "qmix", "qtran_alt", "owqmix", "matd3"])
def test_an_update_ranks_episodes_by_their_errors_in_the_task_s_units(alg, static):
    """Networks of zeros value everything at zero, so each step's error is its reward."""
    size = {"batch_episodes" if alg == "matd3" else "batch_size": 3}
    algorithm = learner(alg, priority=1.0, reward_scale=7.0, **size)
    algorithm.static = static
    for part in algorithm.parts().values():
        for weight in part.parameters() if isinstance(part, torch.nn.Module) else ():
            weight.detach().zero_()
    episodes = random_episodes(0, (4, 1, 9))
    episodes.reward[:] = np.array([[-1.0], [5.0], [2.0]])
    algorithm.replay.add(episodes)

    assert "td errors" not in algorithm.run_updates(1)
    assert algorithm.state_dict()["priorities"]["values"] == pytest.approx([2, 5, 6])


def test_what_cannot_be_ranked_is_refused_before_a_folder_is_made(tmp_path):
    class Silent(marl.QLearner):
        def losses(self, batch):
            return {"size": batch.mean(self.outputs(batch).square())}

    out = tmp_path / "run"
    with pytest.raises(marl.UserError, match="report_errors"):
        marl.train("game:two_step", Silent, settings={"priority": 0.6}, out=out)
    with pytest.raises(marl.UserError, match="window=null"):
        marl.train("game:two_step", "qmix", settings={"priority": 0.6, "window": 2}, out=out)
    with pytest.raises(marl.UserError, match="recurrent=true"):
        marl.train("game:qtran", "maddpg", settings={"priority": 1, "recurrent": False}, out=out)
    assert not out.exists()
