"""Finding out whether an episode depends on anything but its seed and its actions.

The same short episodes are played on new and on used copies, alone and side by side.
"""

import zlib
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from marl.common.errors import RunError, UserError
from marl.envs.outside.actions import random_actions
from marl.envs.outside.copies import Copies, Plan, SameObject
from marl.envs.outside.generators import own_generators, state_of
from marl.envs.outside.recipe import Recipe

MAX_STEPS = 61  # a prime, so that a timer which `reset` forgets is caught between its ticks
MAX_EPISODES = 16
OTHER_SEEDS = 1000

Episode = list[np.ndarray]
"""All that each frame held, as one row."""


class Replays:
    """Plays numbered episodes. An episode's number decides its actions and, at first, its seed."""

    def __init__(self, recipe: Recipe, plan: Plan, lengths: Sequence[int], whole: bool) -> None:
        self.recipe, self.plan = recipe, plan
        self.max_steps = plan.spec.horizon if whole else MAX_STEPS
        self.count = 2 * int(np.clip(MAX_STEPS // (2 * np.mean(lengths)), 1, MAX_EPISODES // 2))

    def alone(self, seeds_from: int = 0, **choices: object) -> list[Episode]:
        with closing(self._copies(choices)) as copies:
            return [self._play(copies, [n], seeds_from)[0] for n in range(self.count)]

    def in_pairs(self, **choices: object) -> list[Episode]:
        """Two at once and the last first, so that each copy has another past than in `alone`."""
        with closing(self._copies(choices)) as copies:
            pairs = [self._play(copies, [n - 1, n - 2]) for n in range(self.count, 0, -2)]
        return [episode for pair in pairs for episode in pair][::-1]

    def after_idle_resets(self) -> list[Episode]:
        """Each on a new copy that has been reset before, but never stepped."""
        played = []
        for number in range(self.count):
            with closing(self._copies({"rebuild": False})) as copies:
                copies.reset(np.array([OTHER_SEEDS + number]))
                played += self._play(copies, [number])
        return played

    def heed_the_seed(self) -> bool:
        """Whether the seed reaches a generator, which short episodes may not have used."""
        states = []
        for seed in (0, OTHER_SEEDS):
            with closing(self._copies({})) as copies:
                copies.reset(np.array([seed]))
                states.append(
                    list(map(state_of, own_generators(copies.copies[0].source.env).values()))
                )
        return states[0] != states[1]

    def _copies(self, choices: dict[str, object]) -> Copies:
        return Copies(self.recipe, replace(self.plan, choices={**self.plan.choices, **choices}))

    def _play(self, copies: Copies, numbers: list[int], seeds_from: int = 0) -> list[Episode]:
        step, active = copies.reset(np.array(numbers) + seeds_from), np.ones(len(numbers), bool)
        rngs = [np.random.default_rng(number) for number in numbers]
        episodes: list[Episode] = [[] for _ in numbers]
        for t in range(self.max_steps + 1):
            if t:
                pairs = zip(step.avail, rngs, strict=True)
                actions = [random_actions(self.plan.spec.actions, *pair) for pair in pairs]
                step = copies.step(np.array(actions), active)
            obs = step.obs
            if self.plan.spec.image:
                obs = np.array([zlib.crc32(pictures) for pictures in obs])
            arrays = obs, step.state, step.avail, step.reward, step.terminated, step.truncated
            for row in np.flatnonzero(active):
                episodes[row].append(np.concatenate([array[row].ravel() for array in arrays]))
            active = active & ~(step.terminated | step.truncated)
            if not active.any():
                break
        return episodes


def same(these: list[Episode], those: list[Episode]) -> bool:
    return all(map(np.array_equal, these, those))


def with_independent_copies(replays: Replays, notes: list[str]) -> Plan:
    """Return the plan with whatever makes episodes independent, or refuse if that is unclear."""
    plan, wanted = replays.plan, replays.recipe.options.rebuild
    rebuild, used = bool(wanted), replays.alone()
    if _agree_in_pairs(replays, used):
        shares_state, repeats = False, True
    elif repeats := same(used, replays.alone()):
        fresh = used if rebuild else replays.alone(rebuild=True)
        shares_state = not _agree_in_pairs(replays, fresh, rebuild=True)
        if wanted is None and not same(used, fresh):
            _refuse_a_sequence(replays, fresh)
            rebuild = True
            notes.append(
                "reset() leaves something of the last episode behind, so each episode gets a new "
                "copy. If that is meant, as in a curriculum, set env.rebuild=false."
            )
    else:
        shares_state = _clocks_cross(replays, used)
    if shares_state:
        notes.append("Copies in one process disturb each other, so each runs in its own.")
    if not repeats:
        notes.append("The seed does not determine an episode, so runs will not repeat exactly.")
    revised = plan.revised | ({"copies"} if shares_state or plan.stray_generators else set())
    choices = {**plan.choices, "rebuild": rebuild}
    return replace(plan, choices=choices, shares_state=shares_state, revised=revised)


def _in_pairs(replays: Replays, **choices: object) -> list[Episode] | None:
    """None if two copies cannot even exist together."""
    try:
        return replays.in_pairs(**choices)
    except SameObject:
        raise
    except (UserError, RunError):
        return None


def _agree_in_pairs(replays: Replays, expected: list[Episode], **choices: object) -> bool:
    played = _in_pairs(replays, **choices)
    return played is not None and same(expected, played)


def _refuse_a_sequence(replays: Replays, fresh: list[Episode]) -> None:
    """New copies would repeat the first entry of a data set, or of a hidden generator, for ever."""
    if same(fresh, replays.alone(OTHER_SEEDS, rebuild=True)) and not replays.heed_the_seed():
        cause = "ignores the seed, and depends on the episodes before it"
    elif not same(fresh, replays.after_idle_resets()):
        cause = "depends on how often reset() was called before"
    else:
        return
    raise UserError(
        f"An episode of {replays.recipe.name} {cause}, so its copies are not independent: all "
        "go through one sequence. Let reset(seed) decide the whole episode. Or, if a new copy "
        "starts as every episode should, set env.rebuild=true; if the sequence is meant, "
        "env.rebuild=false."
    )


def _clocks_cross(replays: Replays, first: list[Episode]) -> bool:
    """For episodes that never repeat: whether a second copy changes what did, such as the time."""
    again, together = replays.alone(), _in_pairs(replays)
    if together is None:
        return True
    lengths = {len(episode) for episode in (*first, *again)}
    if len(lengths) == 1 and all(len(episode) not in lengths for episode in together):
        return True
    common = min(len(episode) for episode in (*first, *again, *together))
    alone, paired = (np.array([one[:common] for one in many]) for many in (first + again, together))
    clocks = (alone == alone[0]).all(axis=(0, 1)) & (alone[0, 1:] != alone[0, :-1]).all(axis=0)
    return common > 3 and bool((paired[..., clocks] != alone[0][:, clocks]).any())
