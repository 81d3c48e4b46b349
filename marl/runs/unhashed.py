"""Noticing an edit to the environment of a run that recorded no hash of it, as in format 1."""

import numpy as np

from marl.analysis.readers.values import read_array
from marl.common.errors import UserError
from marl.common.formats import UNRECORDED
from marl.common.user_code.files import own_files
from marl.common.user_code.names import Name
from marl.networks.actors import PolicyActor
from marl.runs.plan import Plan
from marl.store.folder import RunFolder
from marl.store.policies import load_policy
from marl.training.collect import Collector
from marl.training.streams import Stream, episode_seeds, start_stream


def check_unhashed_env(folder: RunFolder, plan: Plan) -> None:
    """Refuse a finished run if its files are newer, and its last evaluation no longer repeats.

    Neither is enough alone: copying a file makes it newer, and rounding may change an episode.
    """
    record, scores = folder.stored_record(), folder.path / "episodes_rewards.npy"
    if record.get("revisions", {}).get("env_code") != UNRECORDED:
        return
    if record.get("status") != "finished" or not (scores.exists() and folder.final_policy.exists()):
        return
    files = own_files([Name.of(plan.env_name)])
    if all(file.stat().st_mtime <= scores.stat().st_mtime for file in files):
        return
    before = read_array(scores, max_axes=2)[-1]
    seeds = episode_seeds(
        start_stream(plan.run.seed, Stream.EVALUATE, record["steps"]), len(before)
    )
    actor = PolicyActor(load_policy(folder.final_policy))
    with plan.make_env() as env:
        if env.revisions:  # it is read otherwise today, which may explain a difference
            return
        now, again = (Collector(env).play(actor, seeds, False).scores(env.spec) for _ in range(2))
    if np.array_equal(now, again) and not np.allclose(now, before, rtol=1e-3):
        raise UserError(
            f"The environment was edited after {plan.out} finished: its last evaluation returned "
            f"{before.mean():.4g}, and the same episodes now return {now.mean():.4g}. So this is "
            "another run. Choose another --out, or restore the code to continue."
        )
