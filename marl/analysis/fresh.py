"""fresh.json: what a run's final policy scored on episodes that the run never saw."""

import hashlib
import json
from pathlib import Path
from typing import Annotated

from pydantic import Field, ValidationError

from marl.analysis.runs import LARGEST
from marl.common.errors import UserError
from marl.common.files import read_json, write_atomic
from marl.common.formats import FORMAT, format_of
from marl.common.settings import Config

FILE = "fresh.json"
POLICY = "final.safetensors"


class FreshScore(Config):
    episodes: int = Field(gt=0)
    seed: int
    """Of the episodes, as `marl evaluate --seed` takes it."""
    steps: int
    """For which the policy was trained."""
    policy: str
    """The SHA-256 of its file."""
    figures: dict[str, Annotated[float, Field(gt=-LARGEST, lt=LARGEST)]]
    """Means over the episodes: `win_rate`, `return`, `length`, and the task's own as `eval_*`."""


def policy_digest(folder: Path) -> str | None:
    if not (folder / POLICY).is_file():
        return None
    with open(folder / POLICY, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def kept_scores(folder: Path) -> dict[int, FreshScore]:
    """By number of episodes. Those from before the run was extended or replaced do not count."""
    path = folder / FILE
    if not path.exists():
        return {}
    try:
        format_of(content := read_json(path, 2**20), path)
        scores = [FreshScore.model_validate(entry) for entry in content["scores"]]
    except (KeyError, TypeError, ValidationError):
        raise UserError(f"{path} is damaged. Delete it to play the episodes again.") from None
    steps, digest = read_json(folder / "run.json").get("steps"), policy_digest(folder)
    return {s.episodes: s for s in scores if s.steps == steps and digest in (None, s.policy)}


def keep(folder: Path, score: FreshScore) -> None:
    """Add a score to the run's file."""
    scores = kept_scores(folder) | {score.episodes: score}
    content = {"format": FORMAT, "scores": [scores[size].model_dump() for size in sorted(scores)]}
    write_atomic(folder / FILE, json.dumps(content, indent=2) + "\n")
