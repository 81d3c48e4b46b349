"""The generator that the built-in environments share, and the cache of the code that inlines it."""

import inspect
import pkgutil
from importlib import import_module
from pathlib import Path

import numba
import numpy as np
import pytest

import marl.envs
from marl.common import compiled
from marl.envs.battle import records
from marl.envs.games.seeding import random_words
from marl.envs.sports import physics

# SplitMix64's well-known first outputs from the seed 0.
WORDS = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]


def test_games_sports_and_battles_draw_the_same_stream():
    assert random_words(np.array([0]), 3).tolist() == [WORDS]
    shares = [(word >> 11) / 2**53 for word in WORDS]
    game = np.zeros(1, [("rng", "u8")])[0]
    assert [physics.uniform(game, 0.0, 1.0) for _ in WORDS] == shares
    battle, draw = np.zeros(1, records.BATTLE)[0], numba.njit(records.uniform.py_func)
    assert [draw(battle) for _ in WORDS] == shares


@pytest.mark.parametrize("edited", ["rules/a.py", "rules/units.json", "shared.py"])
def test_an_edit_to_anything_compiled_in_renews_the_cache(tmp_path, monkeypatch, edited):
    (tmp_path / "rules").mkdir()
    for name in "rules/a.py", "rules/units.json", "shared.py":
        (tmp_path / name).write_text("1")
    monkeypatch.setattr(compiled, "SHARED_SOURCES", [tmp_path / "shared.py"])
    folder_of = compiled.cache_folder.__wrapped__
    before = folder_of(tmp_path / "rules")
    assert folder_of(tmp_path / "rules") == before
    (tmp_path / edited).write_text("2")
    assert folder_of(tmp_path / "rules") != before


def test_compiled_code_calls_only_files_that_name_its_cache():
    outside = set()
    for family in "battle", "games", "sports":
        folder = Path(marl.envs.__file__).with_name(family)
        for found in pkgutil.iter_modules([str(folder)], f"marl.envs.{family}."):
            for value in vars(import_module(found.name)).values():
                if isinstance(value, numba.core.dispatcher.Dispatcher):
                    used = inspect.getclosurevars(value.py_func).globals.values()
                    modules = filter(None, map(inspect.getmodule, used))
                    files = {Path(m.__file__) for m in modules if m.__name__.startswith("marl")}
                    outside |= {file for file in files if file.parent != folder}
    assert outside == set(compiled.SHARED_SOURCES) - {Path(compiled.__file__)}
