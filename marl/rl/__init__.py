"""Mathematics that algorithms share. The names in `__all__` are public, as `marl.rl.NAME`."""

from importlib import import_module
from typing import Any

_HOMES = {
    "marl.data.batch": ("encode_actions", "following"),
    "marl.rl.choices": ("best_choices", "chosen", "epsilon_greedy", "masked"),
    "marl.rl.sampling": ("entropy", "gumbel_softmax", "log_softmax", "sample"),
    "marl.rl.returns": ("n_step_targets", "td_targets"),
    "marl.rl.losses": ("clipped_surrogate", "gae"),
    "marl.rl.optimiser": ("Optimiser", "make_target", "update_target"),
    "marl.networks.gru": ("GRU",),
    "marl.networks.scaling": ("Standardiser",),
    "marl.networks.shared_critic": ("SharedCritic",),
    "marl.algorithms.base": ("linear",),
    "marl.algorithms.ppo.critic": ("ReturnScale",),
    "marl.networks.mixers": ("build_mixer",),
}

__all__ = sorted(name for names in _HOMES.values() for name in names)


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(home), name)
    raise AttributeError(f"module 'marl.rl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
