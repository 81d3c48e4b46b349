"""Mixers: each agent's chosen utility and the state in, the team's value out."""

from importlib import import_module
from typing import Any

from torch import nn

from marl.common.errors import unknown
from marl.common.spec import EnvSpec
from marl.common.user_code.classes import plugin_arguments

MIXERS = {
    "vdn": "vdn:VDN",
    "qmix": "qmix:QMIX",
    "qatten": "qatten:Qatten",
    "dmaq": "qplex:Dmaq",
    "dmaq_qatten": "qplex:DmaqQatten",
}


def build_mixer(name: str, spec: EnvSpec, **settings: Any) -> nn.Module:
    """Build a shipped mixer, to be called as `mixer(q, MixerContext(...))`."""
    if name not in MIXERS:
        raise unknown("mixer", name, MIXERS)
    module, _, attribute = MIXERS[name].partition(":")
    mixer = getattr(import_module(f"{__name__}.{module}"), attribute)
    return mixer(*plugin_arguments(mixer, settings, "mixer."), spec)
