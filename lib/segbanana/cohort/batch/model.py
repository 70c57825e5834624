"""The one model that a batch runs with, whatever becomes of its folder meanwhile."""

from functools import lru_cache
from pathlib import Path

from segbanana.cache import content_key
from segbanana.cohort.batch.job import Job
from segbanana.errors import InputError, ModelError
from segbanana.models.fitted.folder import FittedModel, read_model

CHANGED = "The model changed while the batch ran. Once training has ended, run the same command again."


def model_key(model: FittedModel) -> str:
    """Of all that its masks depend on. Without the defaults, a release with one more field redoes nothing."""
    decisive = model.manifest.model_dump_json(include={"sha256", "plan", "labels"}, exclude_defaults=True)
    return content_key(decisive)


def model_of(job: Job) -> FittedModel | None:
    """For a worker. Raises ModelError rather than give another model than the batch began with."""
    return _read(job.model, job.model_key) if job.model else None


@lru_cache(maxsize=1)
def _read(folder: Path, key: str) -> FittedModel:
    try:
        model = read_model(folder)
    except InputError as error:  # no fault of the case's
        raise ModelError(f"A worker cannot read the model. {error}") from None
    if model_key(model) != key:
        raise ModelError(CHANGED)
    return model
