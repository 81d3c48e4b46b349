"""Random episodes and small learners. Every axis has its own size, so swapped axes fail."""

from dataclasses import replace

import numpy as np
import torch

from marl.algorithms import find_recipe
from marl.common.spec import ActionSpec, EnvSpec, TargetLayout, Task
from marl.data.batch import Batch
from marl.data.episodes import FRAME_FIELDS, STEP_FIELDS, Episodes

SPEC = EnvSpec(
    n_agents=3,
    state_dim=13,
    obs_dim=11,
    actions=ActionSpec(choices=(5,)),
    horizon=9,
    roles=(1, 0, 1),
    entities=TargetLayout(start=1, count=2, width=4, first_action=3).groups(3, obs_dim=11),
)
LENGTHS = (7, 1, 4, 9, 2, 6)


def random_episodes(seed=0, lengths=LENGTHS, spec=SPEC):
    """Even episodes terminate and odd ones time out. Some agents die, and some join late."""
    rng = np.random.default_rng(seed)
    lengths = np.array(lengths)
    b, t, n, a = len(lengths), lengths.max(), spec.n_agents, spec.n_actions
    time = np.arange(t + 1)[None, :, None]
    alive = (time < rng.integers(1, 2 * t + 2, (b, 1, n))) & (time >= (rng.random((b, 1, n)) < 0.1))
    avail = (rng.random((b, t + 1, n, a)) < 0.6) & alive[..., None]
    avail[..., 0] = ~avail[..., 1:].any(-1)
    draws = rng.random((b, t, n, a), np.float32)
    actions = np.where(avail[:, :-1], draws, -1).argmax(-1)
    if spec.actions.n_continuous:
        actions, avail = 2 * draws - 1, np.ones_like(avail)
    last = np.arange(t) == lengths[:, None] - 1
    even = (np.arange(b) % 2 == 0)[:, None]
    return Episodes(
        obs=rng.standard_normal((b, t + 1, n, spec.obs_dim), np.float32),
        state=rng.standard_normal((b, t + 1, spec.state_dim), np.float32),
        avail=avail,
        alive=alive,
        actions=actions,
        reward=rng.standard_normal((b, t), np.float32),
        valid=np.arange(t) < lengths[:, None],
        terminated=last & even,
        truncated=last & ~even,
    )


def with_garbage(episodes, extra=3):
    """Add padding, and fill all of it with nonsense."""
    changed = {}
    for name in FRAME_FIELDS + STEP_FIELDS:
        array = getattr(episodes, name)
        if array is None:
            continue
        real = episodes.valid_frames if name in FRAME_FIELDS else episodes.valid
        junk = {"f": np.nan, "b": name != "valid"}.get(array.dtype.kind, 1)
        padded = np.full(
            (len(array), array.shape[1] + extra, *array.shape[2:]), junk, dtype=array.dtype
        )
        padded[:, : array.shape[1]][real] = array[real]
        changed[name] = padded
    return replace(episodes, **changed)


def batch_of(episodes, spec=SPEC):
    return Batch.from_episodes(episodes, Task(spec))


def learner(alg="qmix", spec=SPEC, **settings):
    torch.manual_seed(0)
    recipe = find_recipe(alg)
    config = recipe.config(**{"hidden": 16} | settings)
    return recipe.build(config, Task(spec), torch.device("cpu"))


def total_loss(algorithm, batch):
    torch.manual_seed(0)  # some losses draw random numbers
    return sum(algorithm.losses(batch).values())


def perturb(module, scale=0.1):
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.add_(scale * torch.randn_like(parameter))
