"""Training as MONAI Label's stock clients see it."""

from collections.abc import Mapping
from typing import Any

from monailabel.interfaces.tasks.train import TrainTask

from segbanana.server.learning.describing import describe_model, describe_training
from segbanana.server.messages import TrainRequest, parse
from segbanana.server.service import Service

EPOCHS = 100
"""The plugin's progress bar counts epochs. We train by the clock, so one is a hundredth of the work."""


class FitTask(TrainTask):
    def __init__(self, service: Service) -> None:
        super().__init__("Fits a network to the study. It is kept only if it is no worse on held-out cases.")
        self._trainer, self._minutes = service.trainer, service.policy.train_minutes

    def config(self) -> dict[str, Any]:
        return {"minutes": float(self._minutes)}  # the plugin reads an edited cell as the type that it had

    def stats(self) -> dict[str, Any]:
        model, training = describe_model(self._trainer.store.in_use), describe_training(self._trainer)
        return {
            "epoch": int(training["fraction"] * EPOCHS) if training else 0,
            "total_epochs": EPOCHS,
            "best_metric": model["dice"]["mean"] if model else 0,
        }

    def start(self, params: Mapping[str, Any]) -> None:
        """Only `minutes` is read: stock clients send more. The plugin sends 0 for an empty cell."""
        self._trainer.start(parse(TrainRequest, {"minutes": params.get("minutes") or None}).minutes)

    def __call__(self, request: Mapping[str, Any], datastore: Any = None) -> dict[str, Any] | None:
        self.start(request)
        self._trainer.wait()
        return describe_training(self._trainer)
