"""What clients are told of the model and of its training. Nothing here waits for a lock or reads a file."""

from typing import Any

from segbanana.server.learning.scoring import label_means, mean_dice
from segbanana.server.learning.store import InUse
from segbanana.server.learning.trainer import Trainer


def describe_model(in_use: InUse) -> dict[str, Any] | None:
    if not (in_use.kept and in_use.model):
        return None
    kept, manifest = in_use.kept, in_use.model.manifest
    new, old = [score.new for score in kept.scores], [score.old for score in kept.scores]
    return {
        "name": kept.name,
        "revision": manifest.sha256,
        "time": kept.time,
        "steps": manifest.steps,
        "labels": in_use.model.names,
        "labelled": sorted(case.id for case in manifest.labelled),
        "unlabelled": sorted(case.id for case in manifest.cases if not case.digest),
        "held_out": [score.case for score in kept.scores],
        "dice": {"mean": mean_dice(new), "labels": label_means(new)},
        "replaced": kept.replaced,
        "replaced_dice": {"mean": mean_dice(old), "labels": label_means(old)},
    }


def describe_training(trainer: Trainer) -> dict[str, Any] | None:
    """The latest, with the keys of MONAI Label's background tasks. The last of `details` says how it stands."""
    if not (training := trainer.store.state.training):
        return None
    # One that the server began does not go on after a restart with --no-auto-train.
    status = "STOPPED" if training.status == "RUNNING" and not trainer.running else training.status
    progress = trainer.progress
    return {
        "id": training.name,
        "status": status,
        "start_ts": training.started,
        "end_ts": training.ended,
        "minutes": training.minutes,
        "fraction": 1 if status == "DONE" else round(progress.fraction, 3),
        "details": [*training.warnings, training.outcome or (progress.stage if status == "RUNNING" else "Stopped.")],
    }
