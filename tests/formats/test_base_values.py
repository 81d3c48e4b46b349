"""Stored runs rely on the fields' defaults, so `base_values.yaml` may only ever gain lines."""

from dataclasses import MISSING, fields
from importlib import import_module
from pathlib import Path

from marl.algorithms import ALGORITHMS, find_recipe
from marl.common.files import read_yaml
from marl.common.settings import Config, flattened
from marl.common.spec import ActionSpec, EnvSpec, TargetLayout
from marl.envs import make_env
from marl.runs.continuing import BUDGETS
from marl.runs.request import plain
from marl.training.run_config import ADJUSTABLE

PACKAGE = Path(import_module("marl").__file__).parent
STORED = ("algorithms", "envs", "mixers", "networks", "replay", "training/run_config")


def base_values():
    """Each class's own defaults, by its name."""
    values = {
        spec.__name__: {f.name: f.default for f in fields(spec) if f.default is not MISSING}
        for spec in (EnvSpec, ActionSpec, TargetLayout)
    }
    values["EnvSpec"]["actions"] = vars(values["EnvSpec"]["actions"])
    for file in sorted(PACKAGE.rglob("*.py")):
        name = file.relative_to(PACKAGE).with_suffix("").as_posix()
        if name.startswith(STORED):
            module = import_module("marl." + name.replace("/", "."))
            for model in vars(module).values():
                is_config = isinstance(model, type) and issubclass(model, Config)
                if is_config and model.__module__ == module.__name__:
                    assert model.__name__ not in values
                    values[model.__name__] = own_defaults(model)
    return flattened(plain(values))


def own_defaults(model):
    defaults = {}
    for name in vars(model).get("__annotations__", {}):
        field = model.model_fields.get(name)
        if field and not field.is_required():
            value = field.get_default(call_default_factory=True)
            defaults[name] = value.model_dump() if isinstance(value, Config) else value
    return defaults


def test_no_default_has_changed_and_every_new_one_is_listed():
    assert base_values() == flattened(read_yaml(Path(__file__).with_name("base_values.yaml")))


def test_every_value_that_a_preset_chooses_is_one_that_a_run_keeps():
    specs = [make_env(name).spec for name in ("battle:3m", "game:two_step", "sport:tennis")]
    presets = [preset for alg in ALGORITHMS for preset in find_recipe(alg).presets.values()]
    chosen = {key for preset in presets for spec in specs for key in preset(spec)}
    assert chosen & ADJUSTABLE == BUDGETS
