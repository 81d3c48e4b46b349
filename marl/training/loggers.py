"""Copies of metrics.csv's rows for TensorBoard and Weights & Biases. Both are off by default."""

import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from marl.common.errors import RunError, require
from marl.common.files import write_atomic
from marl.training.callbacks import Reporter, RunView
from marl.training.history import title
from marl.training.run_config import RunConfig


def require_loggers(run: RunConfig) -> None:
    """Raise a UserError if a logger that was asked for is not installed."""
    if run.tensorboard:
        require("torch.utils.tensorboard", "tensorboard")
    if run.wandb_project:
        require("wandb", "wandb")


def make_loggers(run: RunConfig, folder: Path, settings: Mapping[str, Any]) -> list[Reporter]:
    """They open at the first evaluation, so a run that is refused or finished leaves no trace."""
    loggers: list[Reporter] = [TensorBoard(folder / "tensorboard")] if run.tensorboard else []
    if run.wandb_project:
        loggers.append(WeightsAndBiases(run.wandb_project, folder, settings))
    return loggers


class TensorBoard(Reporter):
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.writer: Any = None

    def on_evaluation(self, run: RunView, row: Mapping[str, float]) -> None:
        steps = int(row["steps"])
        if self.writer is None:
            from torch.utils.tensorboard import SummaryWriter

            # A killed run repeats the evaluations since its checkpoint; these replace the old.
            self.writer = SummaryWriter(str(self.folder), purge_step=steps)
        for name, value in row.items():
            if name != "steps":
                self.writer.add_scalar(title(name, run.unit), value, steps)
        self.writer.flush()

    def on_end(self, run: RunView) -> None:
        if self.writer is not None:
            self.writer.close()


class WeightsAndBiases(Reporter):
    def __init__(self, project: str, folder: Path, settings: Mapping[str, Any]) -> None:
        self.project, self.folder, self.settings = project, folder, settings
        self.run: Any = None

    def on_evaluation(self, run: RunView, row: Mapping[str, float]) -> None:
        if self.run is None:
            self._open(run.unit)
        self.run.log({title(name, run.unit): value for name, value in row.items()})

    def on_end(self, run: RunView) -> None:
        if self.run is not None:
            self.run.finish(exit_code={"finished": 0, "interrupted": 255}.get(run.status, 1))

    def _open(self, unit: str) -> None:
        import wandb

        # The id lives in the folder, so that a continued run continues on the site too.
        identity = self.folder / "wandb" / "id"
        if not identity.exists():
            identity.parent.mkdir(exist_ok=True)
            write_atomic(identity, uuid.uuid4().hex)
        group = f"{self.settings['env']['name']} {self.settings['alg']}"[-100:]
        try:
            self.run = wandb.init(
                project=self.project,
                id=identity.read_text().strip(),
                resume="allow",
                group=group,
                name=f"{group} seed {self.settings['seed']}",
                dir=self.folder,
                # Its metadata holds the command line, and a saved script may hold a key too.
                settings=wandb.Settings(
                    console="off", silent=True, x_disable_meta=True, save_code=False
                ),
            )
        except wandb.Error as error:
            raise RunError(
                f"Weights & Biases could not start: {error} Run `wandb login`, or set "
                "WANDB_MODE=offline, and repeat the command."
            ) from None
        self.run.config.update(dict(self.settings), allow_val_change=True)
        self.run.define_metric("*", step_metric=unit)
