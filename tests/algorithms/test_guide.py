from dataclasses import replace

from marl.algorithms import ALGORITHMS
from marl.algorithms.guide import GUIDE


def test_every_algorithm_has_one_row_which_is_true_of_it():
    assert sorted(name for row in GUIDE for name in row.names) == sorted(ALGORITHMS)
    facts = {}
    for row in GUIDE:
        for name in row.names:
            alone = replace(row, names=(name,))
            facts[name] = (alone.actions, alone.learns_from)
            assert facts[name] == (row.actions, row.learns_from)
    assert [facts[name] for name in ("res_qmix", "mappo", "icq")] == [
        ("discrete", "replay"),
        ("any", "fresh play"),
        ("discrete", "a data set"),
    ]
