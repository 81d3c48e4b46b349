"""The order in which a batch's frames pass through a recurrent network."""

from collections.abc import Sequence

import numpy as np

from marl.data.batch import Batch


def pack(batch: Batch, agents: Sequence[int], skip_dead: bool) -> tuple[np.ndarray, np.ndarray]:
    """Order the frames of `agents` by time, with the longest sequence first.

    Returns rows [R] into the flattened [F * N] axis, and how many belong to each time step.
    With `skip_dead`, an agent's sequence stops after the last frame in which it is alive.
    """
    frames = batch.lengths + 1
    first = np.cumsum(frames) - frames
    if skip_dead:
        count = np.arange(frames.sum()) - np.repeat(first, frames) + 1
        lengths = np.maximum.reduceat(batch.host_alive[:, agents] * count[:, None], first)
        lengths = np.maximum(lengths, 1).ravel()  # an agent that never lives still gets a row
    else:
        lengths = np.repeat(frames, len(agents))
    n_agents = batch.host_alive.shape[1]
    starts = (first[:, None] * n_agents + np.asarray(agents)).ravel()
    order = np.argsort(-lengths, kind="stable")
    time = np.arange(lengths.max())[:, None]
    present = time < lengths[order]
    return (starts[order] + time * n_agents)[present], present.sum(axis=1)
