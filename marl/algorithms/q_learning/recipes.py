"""IQL, VDN and QMIX, and the way that any mixer becomes an algorithm."""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any, get_type_hints

from pydantic import Field, create_model

from marl.algorithms.base import Preset, Recipe
from marl.algorithms.q_learning.core import QConfig, QLearner
from marl.algorithms.q_learning.presets import PRESETS, fast
from marl.common.settings import merged
from marl.common.spec import EnvSpec
from marl.networks.mixers.qmix import QMIX
from marl.networks.mixers.vdn import VDN

# A trained team would be forgotten during a fresh run's random play.
FINE_TUNING = {"epsilon_start": 0.05}


def adjusted(preset: Preset, **changes: Any) -> Preset:
    """Return `preset` with some values replaced."""
    return lambda spec: merged(preset(spec), changes)


def mixer_recipe(
    summary: str,
    mixer: type,
    presets: Mapping[str, Preset] = PRESETS,
    learner: type[QLearner] = QLearner,
    config: type[QConfig] = QConfig,
) -> Recipe:
    """Offer a mixer as an algorithm. Its own config becomes the `mixer.` settings."""
    first_argument = next(iter(inspect.signature(mixer).parameters))
    settings = get_type_hints(mixer.__init__)[first_argument]  # type: ignore[misc]
    field = Field(default_factory=dict, validate_default=True, description="The mixer's settings.")
    full = create_model(config.__name__, __base__=config, mixer=(settings, field))
    return Recipe(summary, full, partial(learner, mixer=mixer), presets, fine_tuning=FINE_TUNING)


def qmix_fast(spec: EnvSpec) -> dict[str, Any]:
    """In battles the mixer is narrowed as the agents are, or it would cost more than they do."""
    return fast(spec) | ({"mixer": {"embed": 16, "hypernet_hidden": 32}} if spec.targets else {})


# Each IQL agent learns the team's return, which goes on after its own death.
_IQL_PRESETS = {name: adjusted(preset, skip_dead=False) for name, preset in PRESETS.items()}

iql = Recipe(
    "Independent Q-learning on the team's reward",
    QConfig,
    QLearner,
    _IQL_PRESETS,
    fine_tuning=FINE_TUNING,
)
vdn = mixer_recipe("The team's value is the sum of the agents'", VDN)
qmix = mixer_recipe(
    "A monotonic mixer, conditioned on the state", QMIX, PRESETS | {"fast": qmix_fast}
)
