from dataclasses import replace

import numpy as np
import pytest
import torch

from marl.common.errors import UserError
from marl.common.spec import Task
from marl.data.batch import following
from marl.data.replay import SLACK, Replay, frame_bytes
from tests.samples import SPEC, batch_of, random_episodes


def numbered(first, lengths):
    """Episodes whose reward at step t is 100 * number + t."""
    episodes = random_episodes(first, lengths)
    numbers = first + np.arange(len(lengths))
    episodes.reward[:] = 100 * numbers[:, None] + np.arange(max(lengths))
    return episodes


def test_replay_returns_exactly_the_latest_episodes_and_its_memory_stays_flat():
    rng = np.random.default_rng(0)
    replay, originals = Replay(Task(SPEC), max_episodes=10), {}
    for first in range(0, 300, 3):
        episodes = numbered(first, rng.integers(1, 10, 3))
        originals |= {first + i: batch_of(episodes.select([i])) for i in range(3)}
        replay.add(episodes)

        batch = replay.sample_episodes(rng, len(replay))
        numbers = (batch.reward[batch.first] // 100).long().tolist()
        assert sorted(numbers) == list(range(max(0, first - 7), first + 3))
        for name in ("obs", "state", "avail", "alive", "actions", "previous_actions", "terminated"):
            expected = torch.cat([getattr(originals[number], name) for number in numbers])
            assert torch.equal(getattr(batch, name), expected)
        assert replay.nbytes <= SLACK * 13 * 10 * frame_bytes(Task(SPEC))


def test_a_limit_in_steps_drops_whole_episodes():
    replay = Replay(Task(SPEC), max_episodes=100, max_steps=10)
    replay.add(numbered(0, (5, 4, 3, 2)))
    assert (replay.oldest, replay.n_steps) == (1, 9)


def test_windows_are_uniform_over_steps_and_never_cross_an_episode():
    episodes = numbered(0, (5, 1, 2))
    replay, whole = Replay(Task(SPEC), max_episodes=3), batch_of(episodes)
    replay.add(episodes)

    batch = replay.sample_windows(np.random.default_rng(0), 4000, length=3)

    starts, counts = batch.reward[batch.first].unique(return_counts=True)
    assert starts.tolist() == [0, 1, 2, 3, 4, 100, 200, 201]
    assert (counts / 4000).tolist() == pytest.approx([1 / 8] * 8, abs=0.02)
    rows = dict(zip(starts.tolist(), whole.is_step.nonzero()[:, 0].tolist(), strict=True))
    for first, last in zip(batch.first[:100].tolist(), batch.last[:100].tolist(), strict=True):
        row, length = rows[batch.reward[first].item()], last - first
        assert length == min(3, min(end for end in whole.last.tolist() if end > row) - row)
        for name, frames in [("obs", 1), ("previous_actions", 1), ("terminated", 0)]:
            found = getattr(batch, name)[first : last + frames]
            assert torch.equal(found, getattr(whole, name)[row : row + length + frames])
        assert not batch.is_step[last] and not batch.terminated[last] and batch.reward[last] == 0


@pytest.mark.parametrize("state_is_obs", [False, True])
def test_the_memory_estimate_is_what_replay_stores(state_is_obs):
    task = Task(replace(SPEC, state_is_obs=state_is_obs))
    replay, episodes = Replay(task, max_episodes=6), random_episodes()
    replay.add(episodes)

    stored = sum(column.nbytes for column in replay.state_dict()["columns"].values())

    assert stored == frame_bytes(task) * episodes.valid_frames.sum()
    width = replay.sample_episodes(np.random.default_rng(0), 1).state.shape[1]
    assert width == (33 if state_is_obs else 13)


def test_with_overhang_every_step_is_trained_on_equally_often():
    replay = Replay(Task(SPEC), max_episodes=3)
    replay.add(numbered(0, (7, 1, 2)))
    batch = replay.sample_windows(np.random.default_rng(0), 8000, length=5, overhang=True)

    steps, counts = batch.reward[batch.is_step].unique(return_counts=True)

    assert steps.tolist() == [0, 1, 2, 3, 4, 5, 6, 100, 200, 201]
    assert (counts / counts.sum()).tolist() == pytest.approx([0.1] * 10, abs=0.01)
    assert (following(batch.reward) == batch.reward + 1)[batch.continues].all()
    assert (
        batch.previous_actions[batch.first].any(dim=(1, 2)) == (batch.reward[batch.first] % 100 > 0)
    ).all()


def test_a_restored_part_that_lacks_a_column_is_refused():
    saved, restored = Replay(Task(SPEC), 10), Replay(Task(SPEC), 10)
    saved.add(numbered(0, (2, 3)))
    part = saved.state_dict()
    del part["columns"]["alive"]
    restored.load_state_dict(part)
    with pytest.raises(UserError, match="column alive"):
        restored.add(numbered(2, (2,)))
