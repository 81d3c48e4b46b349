"""The environments in tests/inputs."""

from pathlib import Path

from marl.common.plugins import load_object

INPUTS = Path(__file__).parents[2] / "inputs"


def named(reference):
    return f"py:{INPUTS}/{reference}"


def loaded(reference):
    return load_object(f"{INPUTS}/{reference}")


def case(name):
    return loaded(f"defaults/cases.py:{name}")


Base = case("Base")
