"""The built-in battle simulator: `battle:3m`, `battle:protoss_7_vs_9` or `battle:my_map.yaml`.

`maps` and `units` hold the data. `engine` runs the rules, which are in `spawn`, `orders`, `enemy`,
`combat` and `movement`. `encode` and `outcome` are SMAC's observations and rewards.

No rule has a constant for one map or one policy. In each game loop the units act in turn, the
agents first and each side in an order drawn for the episode. These are the rules, each with its
evidence; benchmarks/fidelity.py names the recording and the replays.

- Weapons and enemy bodies have the Legacy of the Void multiplayer figures, and the agents' bodies
  those in the map files. (The mods that replays list; the game data.)
- A colossus fires under any order, and on the move. (The game data; the times of its kills in
  replays.)
- Units are created on a spiral lattice as fine as their radius. The nearest nine points may be
  pushed clear. (Exact first positions in replays of five maps.)
- Enemies join the slot list at either end, the last created first. (The recording's four orders on
  3m; on 2s3z, the orders under which two policies repeat their replayed commands.)
- An attack-move keeps the group's formation. (The recording; the game data's formation diameter.)
- An enemy looks for targets every eighth loop, in order of creation, and at once when it or a
  neighbour is hurt. (Where enemies halt, in the recording and the replays.)
- It prefers agents whose order targets it, then agents that attack anyone. Among equals it keeps
  its last victim while that is in range, or takes the nearest. (Which agent loses health in the
  recording; how far enemies advance on 8m.)
- A medivac always counts as a threat. (The game data's `AlwaysThreatens` flag; MMM2 replays.)
- An enemy stands through its backswing, even if its target dies, while a new order cancels an
  agent's. (The recording; the game data.)
- Cooldown counts from the start of the wind-up and keeps its fraction of a loop. (The recording.)
- Turning delays a shot but never a move. (The recording; the game data's turning rate.)
- A walker goes straight until it touches a foe or a friend that will not give way, then follows the
  outline round the nearer end of the row. (The recording; where each back-row marine ends up on
  8m.)
- Units are pushed apart after all have walked, and a push never makes one faster than it can walk.
  (The recording; the first steps of replays.)
- Fitted: an idle unit's share of a push (0.8), and the angle at which friends meet head-on (107
  degrees). (The first steps of replays, and the in-sample win rates.)
"""

from collections.abc import Mapping
from typing import Any

from marl.envs.base import BatchedEnv
from marl.envs.battle.maps import names

__all__ = ["make", "names"]


def make(task: str, options: Mapping[str, Any]) -> BatchedEnv:
    """Build the simulator for a built-in map, a SMACv2 scenario of any size or a YAML map."""
    from marl.envs.battle.env import BattleEnv  # listing the maps should not import numba

    return BattleEnv(task, options)
