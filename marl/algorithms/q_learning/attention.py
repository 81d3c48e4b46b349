"""Qatten and QPLEX, which differ from QMIX in their mixers alone."""

from typing import Any

from marl.algorithms.presets import adjusted
from marl.algorithms.q_learning.presets import PRESETS, fast, is_tiny_game, pymarl, pymarl2
from marl.algorithms.q_learning.recipes import mixer_recipe
from marl.common.spec import EnvSpec
from marl.networks.mixers.qatten import Qatten
from marl.networks.mixers.qplex import Dmaq, DmaqQatten


def _qplex_paper(spec: EnvSpec) -> dict[str, Any]:
    """wjh720/QPLEX, which has a larger mixer for its one-step games."""
    mixer = {"kernels": 10, "kernel_layers": 3} if spec.horizon == 1 else {}
    return pymarl(spec) | {"mixer": mixer}


def _qplex_fast(spec: EnvSpec) -> dict[str, Any]:
    if not is_tiny_game(spec):
        return fast(spec)
    # Utilities stall in a near tie there. Deep weights and noisy steps get them out of it.
    return fast(spec) | {"batch_size": 8, "mixer": {"kernel_layers": 3, "hidden": 32}}


_QPLEX_PRESETS = PRESETS | {
    "fast": _qplex_fast,
    "paper": _qplex_paper,
    "pymarl2": adjusted(pymarl2, mixer={"kernel_layers": 2}),
}

qatten = mixer_recipe(
    "A sum weighted by attention over the agents",
    Qatten,
    PRESETS
    | {"paper": pymarl, "pymarl2": adjusted(pymarl2, mixer={"weighted": True, "regulariser": 0})},
)
dmaq = mixer_recipe("QPLEX: advantages weighted by the joint action", Dmaq, _QPLEX_PRESETS)
dmaq_qatten = mixer_recipe("QPLEX on top of Qatten's weights", DmaqQatten, _QPLEX_PRESETS)
