"""What programs may rely on. After a release, `public_surface.txt` may only be added to."""

import inspect
from dataclasses import fields, is_dataclass
from functools import cached_property
from pathlib import Path

import pytest
from typer.main import get_command

import marl
from marl.analysis.comparison import Comparison
from marl.cli.main import app
from marl.networks.policy import Policy
from marl.runs.train import TrainResult
from marl.tools.evaluate import Evaluation


def call(function):
    """Names, order and defaults of the parameters."""
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def members(kind):
    if is_dataclass(kind):
        yield from (f"{kind.__name__}.{f.name}" for f in fields(kind) if f.name[0] != "_")
    for name, member in vars(kind).items():
        if name[0] != "_" and inspect.isfunction(member):
            yield f"{kind.__name__}.{name}{call(member)}"
        elif name[0] != "_" and isinstance(member, property | cached_property):
            yield f"{kind.__name__}.{name}"


def python_surface():
    for name in sorted(marl.__all__):
        value = getattr(marl, name)
        if inspect.isfunction(value) or is_dataclass(value):
            yield f"marl.{name}{call(value)}"
        else:
            yield f"class marl.{name}({value.__base__.__name__})"
    for kind in marl.Goals, TrainResult, Evaluation, Comparison:
        yield from members(kind)
    yield f"Policy.act{call(Policy.act)}"


def command_surface():
    for name, command in get_command(app).commands.items():
        yield f"marl {name}"
        for parameter in command.params:
            is_option = parameter.param_type_name == "option"
            flags = "/".join(parameter.opts + parameter.secondary_opts)
            words = [flags if is_option else parameter.name.upper()]
            words += ["..."] * (parameter.multiple or parameter.nargs == -1)
            words += ["(required)"] * parameter.required
            words += [f"= {parameter.default}"] * (parameter.default is not None)
            yield f"marl {name} {' '.join(words)}"


def test_names_signatures_results_and_flags_are_the_listed_ones():
    listed = Path(__file__).with_name("public_surface.txt").read_text().splitlines()
    assert [*python_surface(), *command_surface()] == listed


def test_every_public_name_is_documented_and_no_other_is_offered():
    assert dir(marl) == sorted(marl.__all__)
    assert all(getattr(marl, name).__doc__ for name in marl.__all__)
    with pytest.raises(AttributeError):
        _ = marl.Runner
