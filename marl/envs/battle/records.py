"""The records that the compiled rules work on. Time is in game loops, 16 to a game second."""

import math
from functools import partial
from typing import Any

import numpy as np
from numba import extending

from marl.common.compiled import jit
from marl.envs import splitmix
from marl.envs.battle.maps import MAP_SIZE

# Nothing compiled here allocates, so reference counting can go, which halves run and compile time.
# The two fastmath flags change no rounding, so episodes are the same on every processor.
kernel = partial(jit, _nrt=False, no_cfunc_wrapper=True, fastmath={"nnan", "nsz"})
"""Compiles a function that Python calls."""
rule = partial(kernel, no_cpython_wrapper=True)
"""Compiles a function that only compiled code may call."""
inlined = partial(rule, forceinline=True)
"""The same, for one that is too small or too busy to be worth a call."""
_intrinsic: Any = extending.intrinsic

LOOPS_PER_SECOND = 16
OVERLAP = 0.0615  # units may overlap by this much: marines pack 0.6885 apart
SCAN_PERIOD = 8
MAX_KINDS = 16
NOBODY = -1
ALLY, ENEMY = 0, 1
GROUND, CLIFFS, AIR = 0, 1, 2  # layers: a unit collides only within its own
DIRECT, BLAST, BEAM, HEALER = 0, 1, 2, 3  # weapon styles
IDLE, MOVE, ATTACK, ADVANCE = 0, 1, 2, 3  # orders; a healer's ATTACK heals, ADVANCE is attack-move
STAND, ATTACK_MOVE, ATTACK_GROUP, HUNT = 0, 1, 2, 3  # the enemy's scripts
NO_OP, STOP, FIRST_MOVE, FIRST_TARGET = 0, 1, 2, 6  # actions
NORTH_SOUTH_EAST_WEST = ((0.0, 1.0), (0.0, -1.0), (1.0, 0.0), (-1.0, 0.0))


def _record(*sections: tuple[Any, str]) -> np.dtype:
    fields = [(name, kind) for kind, names in sections for name in names.split()]
    return np.dtype(fields, align=True)


UNIT = _record(
    # Body
    ("f8", "x y radius health shield energy"),
    ("f8", "facing_x facing_y"),
    ("f8", "from_x from_y"),  # where it was before this loop
    ("f8", "heading_x heading_y"),  # where it would walk if nothing were in its way
    ("f8", "pace"),  # the length of its last stride; zero while it stands
    ("u2", "kind side layer"),
    ("i2", "calm"),  # loops since the last damage
    ("?", "planted"),  # standing to attack, so that others must go round
    ("?", "oncoming"),  # has just met a friend head-on
    ("i1", "detour"),  # the side on which it is passing an obstacle: 1 left, -1 right
    ("u2", "turn"),  # entry k names the unit that acts k-th in a loop
    # Its entry in the spatial index, which each step renews
    ("i8", "member"),  # the set that holds only this unit
    ("u1", "column row"),
    # Orders
    ("i2", "order target action locked"),  # locked: the heuristic's target
    ("i2", "provoker help_wait"),  # who last hurt it or a neighbour; loops until it may call again
    ("i2", "scan_phase"),  # the loop, of every SCAN_PERIOD, in which an enemy looks for targets
    ("f8", "goal_x goal_y"),
    ("i8", "threats"),  # an enemy's: the set of agents that it answers first
    ("i8", "seen_by"),  # an enemy's: the agents that may see it, if prob_obs_enemy is below 1
    ("i2", "spotter"),  # the first of them
    # Weapon. A shot lands before the next is fired, so each unit carries its own.
    ("f8", "cooldown shot_x shot_y sweep_x sweep_y"),
    ("i2", "winding recovery shot_target shot_age"),
    ("i2", "victim"),  # whom it last fired at, or its turret follows
    (
        ("i8", (4, 2)),
        "touched",
    ),  # the sets of foes that its beams met, by loop of the sweep and beam
    # Figures of its type
    ("f8", "speed acceleration footprint max_health max_shield armour"),
    ("f8", "health_regen shield_regen energy_regen max_energy"),
    ("f8", "damage bonus period range slop scan missile_speed splash"),
    ("f4", "melee_range melee_period"),  # of a second weapon, for targets close by
    ("i2", "shield_delay style strikes wind_up melee_wind_up backswing"),
    ("u2", "enemy_kind"),  # the kind that is created in its place for the enemy
    ("i2", "attributes bonus_against planes hits_planes"),  # bit sets
)

BATTLE = _record(
    ("u8", "random"),
    ("f8", "max_reward"),
    ("i8", "attackers"),  # the set of agents whose orders name an enemy
    ("i4", "steps loop"),
    ("?", "over"),
)

_SHOWN = _record(("f4", "x y health shield charge"), ("i2", "kind action"))
NOTE_WORDS = _SHOWN.itemsize // 4
_NOTE: Any = {"words": (("u4", NOTE_WORDS), 0)}  # the same bytes under another name
SNAPSHOT = np.dtype(_SHOWN.fields | _NOTE, align=True)
"""A row for each unit, with all that SMAC shows of it. `charge` is the cooldown or the energy.

Options that show more add rows of notes, which are read as `words`: the number of steps, then a
bit for each enemy and agent that says whether the one may be seen by the other.
"""

PLACEMENT = _record(("f8", "x y"), ("i4", "kind number"))
"""A request to create a unit as near as possible to a point. Creation fills in its `number`."""

WORLD = _record(
    ("i8", "n_agents n_enemies episode_limit step_mul script type_bits"),
    ("f8", "move_amount attack_x0 attack_y0 attack_x1 attack_y1"),
    ("f8", "reward_death_value reward_win reward_defeat reward_negative_scale reward_scale_rate"),
    ("?", "reward_sparse reward_only_positive reward_scale"),
    ("?", "v2 medivac_rules heuristic state_last_action obs_last_action action_mask"),
    ("?", "obs_timestep_number state_timestep_number"),
    ("f8", "prob_obs_enemy"),
    (("i8", 2), "shield_bits"),  # by side
    (("i8", (2, MAX_KINDS)), "type_index"),  # by side and kind
    (("f8", MAX_KINDS), "sight shoot_range per_charge per_health per_shield"),
    (("u1", MAX_KINDS), "heals"),
    (("u1", (3, MAP_SIZE, MAP_SIZE)), "pathable near_wall"),  # by layer, x and y
)
"""What all battles of an environment share."""


@_intrinsic
def either(_: Any, condition: Any, first: Any, second: Any) -> Any:
    """`first if condition else second` without a branch, for a choice that is hard to predict.

    Both values are computed, and `second` is converted to the type of `first`.
    """

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        choice = builder.select(*values)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return first(condition, first, first), generate


@inlined
def share(count: int) -> range:
    """Which of `count` battles or frames this thread takes. On a GPU, that is one."""
    return range(count)


@inlined
def target_of(units: np.ndarray, unit: Any) -> Any:
    """The target of a unit that has one. An unsigned index spares the test for a negative one."""
    return units[np.uint16(unit.target)]


@inlined
def uniform(battle: Any) -> float:
    """Draw from [0, 1) with the battle's own generator."""
    battle.random += splitmix.INCREMENT
    return (splitmix.output(battle.random) >> np.uint64(11)) * 2.0**-53


@inlined
def gap(a: Any, b: Any) -> float:
    """The distance between two units' edges, by which weapons and scans measure."""
    dx, dy = a.x - b.x, a.y - b.y
    return math.sqrt(dx * dx + dy * dy) - a.radius - b.radius


@inlined
def within(a: Any, b: Any, reach: float) -> bool:
    """Whether the `gap` between two units is at most `reach`."""
    dx, dy, limit = a.x - b.x, a.y - b.y, reach + a.radius + b.radius
    return dx * dx + dy * dy <= limit * limit


@inlined
def cell(coordinate: float) -> int:
    """The row or column that holds a coordinate. Off the map, it wraps into the closed border."""
    return int(coordinate) & (MAP_SIZE - 1)
