"""Turn a recording of 3m in StarCraft II into the data set that the study `offline` learns from.

python -m benchmarks.learning.offline RECORDING.npz

The recording is the one that benchmarks/fidelity.py reads. It holds states, actions and rewards;
observations and masks are rebuilt from the states by the simulator's encoder.
"""

import argparse
from pathlib import Path

import numpy as np

from marl.common.files import writing_output
from marl.common.formats import FORMAT
from marl.data.episodes import Episodes
from marl.data.recorded.layout import Header
from marl.data.recorded.writing import write_episodes
from marl.envs.battle.env import BattleEnv
from marl.envs.battle.records import SNAPSHOT

MARINE_HEALTH, MARINE_COOLDOWN = 45, 15


def rebuilt(path: Path, env: BattleEnv) -> Episodes:
    with np.load(path, allow_pickle=False) as file:
        state, actions, reward = file["state"], file["actions"], file["reward"]
        lengths = file["frames"].astype(int) - 1
    lead = state.shape[:2]
    allies, enemies = state[..., :12].reshape(*lead, 3, 4), state[..., 12:21].reshape(*lead, 3, 3)
    units = np.concatenate([allies[..., [0, 2, 3]], enemies], axis=2).astype(float)

    env.reset(np.arange(1))
    seen = np.zeros((*lead, 6), SNAPSHOT)
    seen["kind"], seen["health"] = env.snapshots["kind"], np.round(MARINE_HEALTH * units[..., 0])
    seen["x"], seen["y"] = 16 + 28 * units[..., 1], 16 + 28 * units[..., 2]
    seen["charge"][..., :3] = MARINE_COOLDOWN * allies[..., 1]
    frames = env.codec.decode(seen.reshape(-1, 6).view(np.uint8))
    obs, _, avail, alive = (each.reshape(*lead, *each.shape[1:]) for each in frames)

    time = np.arange(lead[1] - 1)
    valid, last = time < lengths[:, None], time == lengths[:, None] - 1
    standing = (seen["health"][np.arange(len(state)), lengths] > 0).reshape(-1, 2, 3).any(axis=2)
    undecided = standing.all(axis=1, keepdims=True)
    steps = (actions[:, :-1], reward[:, :-1], valid, last & ~undecided, last & undecided)
    return Episodes(obs, state, avail, alive, *steps, won=standing[:, 0] & ~standing[:, 1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--out", type=Path, default=Path("results/data/3m_real.h5"))
    given, env = parser.parse_args(), BattleEnv("3m", {})
    about = {"revisions": {}, "policy": "a half-trained QMIX", "epsilon": 0.0, "seed": 0}
    header = Header(format=FORMAT, env={"name": "smac:3m"}, spec=env.spec, **about)
    with writing_output(given.out) as partial:
        write_episodes(partial, header, [rebuilt(given.recording, env)])


if __name__ == "__main__":
    main()
