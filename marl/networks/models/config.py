"""The `model.` settings."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from marl.common.errors import UserError, unknown
from marl.common.settings import Config, validate


class ModelConfig(Config):
    """What both kinds of model have."""

    name: str
    updates: float = Field(
        4.0, ge=0, le=1000, description="Updates on imagined steps for each one on real steps."
    )
    length: int = Field(5, gt=0, le=1000, description="The most steps in an imagined rollout.")
    tolerance: float = Field(
        0.3, ge=0, description="A rollout's length times the held-out error stays within this."
    )
    fits: float = Field(
        4.0, gt=0, le=1000, description="The model's own gradient steps for each real update."
    )
    warmup: int = Field(300, ge=0, le=10**6, description="Further ones before its first use.")
    batch_size: int = Field(128, gt=0, le=2**14, description="Real steps in each of them.")
    lr: float = Field(0.01, gt=0, description="The model's learning rate; with `gan`, 0.003.")
    hidden: int = Field(64, gt=0, le=4096, description="Width of the model's networks.")
    layers: int = Field(2, gt=0, le=16, description="Their hidden layers.")


class EnsembleConfig(ModelConfig):
    name: Literal["ensemble"]
    members: int = Field(4, gt=0, le=64, description="With `ensemble`: its networks.")


class GANConfig(ModelConfig):
    name: Literal["gan"]
    lr: float = Field(3e-3, gt=0)


MODELS: dict[str, type[ModelConfig]] = {"ensemble": EnsembleConfig, "gan": GANConfig}


def model_section(section: Mapping[str, Any]) -> dict[str, Any] | None:
    """Check what was given under `model`, and return it. None if it asks for no model."""
    settings = dict(section)
    name = settings.pop("name", None)
    if name is None or str(name).lower() == "none":
        for key in settings:
            raise UserError(
                f"model.{key} is a setting of a learned model, but none is named. "
                "Add --set model=ensemble or model=gan."
            )
        return None
    if not isinstance(name, str) or name not in MODELS:
        raise unknown("model", name, MODELS)
    validate(MODELS[name], section, "model.")
    return dict(section)
