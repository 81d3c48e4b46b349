import pytest

import marl
from marl import EntityGroup
from marl.envs import make_env
from tests.envs.outside.toys import Walk


def spec_with(entities):
    with make_env(type("Grouped", (Walk,), {"entities": entities}), {"workers": 0}) as env:
        return env.spec


def test_declared_groups_reach_the_spec_and_another_attribute_of_that_name_does_not():
    groups = (EntityGroup("own", 0, 1, 1), EntityGroup("doors", 1, 2, 1, first_action=0))
    assert spec_with(list(groups)).entities == groups
    assert spec_with(["a landmark"]).entities == ()


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([EntityGroup("a", 0, 2, 2)], "within the 3 observed"),
        ([EntityGroup("a", 0, 1, 2), EntityGroup("b", 1, 1, 1)], "without overlap"),
        ([EntityGroup("a", 0, 1, 1), EntityGroup("a", 1, 1, 1)], "its own name"),
        ([EntityGroup("a", 0, 3, 1, first_action=9)], "needs actions 9 to 11"),
    ],
)
def test_groups_that_do_not_fit_are_refused(groups, message):
    with pytest.raises(marl.UserError, match=message):
        spec_with(groups)
