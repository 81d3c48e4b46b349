"""What `import marl` offers."""

import pytest

import marl


def test_every_public_name_is_documented_and_no_other_is_offered():
    assert dir(marl) == sorted(marl.__all__)
    assert all(getattr(marl, name).__doc__ for name in marl.__all__)
    with pytest.raises(AttributeError):
        _ = marl.Runner
