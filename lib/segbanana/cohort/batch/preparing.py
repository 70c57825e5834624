"""Check what all cases share before any of them starts."""

import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from segbanana import __version__
from segbanana.cohort.batch.changes import shared_recipe
from segbanana.cohort.batch.job import Case, Job
from segbanana.cohort.batch.model import model_key
from segbanana.cohort.batch.state import Folder
from segbanana.datasets.dataset_json import declared_channels
from segbanana.datasets.folder import read_supports
from segbanana.engines.choice import choose_engine
from segbanana.errors import InputError
from segbanana.imaging.io.endings import WRITABLE
from segbanana.models.fitted.folder import FittedModel
from segbanana.models.fitted.known import remember_model
from segbanana.models.weights import find_weights
from segbanana.session.sources import Sources
from segbanana.settings import Settings


def channels_of(sources: Sources, supports: Path | None) -> int:
    """As `Job.channels`. To choose a channel is to say that there are several."""
    if sources.channel is not None:
        return max(sources.channel + 1, 2)
    own = max(read_supports(supports).channel_count, declared_channels(supports)) if supports else 1
    return max(own, sources.channel_count)


def prepare(
    cases: Sequence[Case],
    output: Path,
    settings: Settings,
    sources: Sources,
    *,
    supports: Path | None = None,
    model: Path | None = None,
    skills: Path | None = None,
    ending: str | None = None,
    **shared: Any,
) -> Job:
    """Makes the output folder. `sources` are of `supports` and `model`. `shared` are further fields of `Job`."""
    ending = ending and f".{ending.lower().lstrip('.')}"
    if ending and ending not in WRITABLE:
        raise InputError(f"--format {ending}: cannot write this format. Choose from {', '.join(WRITABLE)}.")
    cases = () if shared.get("checks") else cases  # their masks guide nothing
    guided = supports or any(case.is_guided or case.fault for case in cases)
    engine = choose_engine(settings)
    if not (guided or model) and not (engine.reader and (shared.get("labels") or shared.get("target"))):
        raise InputError(
            "Nothing shows what to segment.\n"
            "Give labelled cases (--supports), a model (--model), drawn slices (--drawn), clicks, "
            "or words with --engine gemini."
        )
    if sources.model:
        _check_loads(sources.model)
        remember_model(model, settings.cache_gb)
    values = settings.model_dump()
    for role, source in values["models"].items():
        values["models"][role] = str(Path(source).absolute()) if Path(source).is_dir() else source
    job = Job(
        version=__version__,
        run=uuid.uuid4().hex,
        output=output.absolute(),
        values=values,
        supports=supports and supports.absolute(),
        model=model and model.absolute(),
        model_key=model_key(sources.model) if sources.model else "",
        channel=sources.channel,
        skills=skills and skills.absolute(),
        ending=ending,
        **shared,
    )
    shared_recipe(job)  # which reads the supports
    folder = Folder(output)
    for file in (folder.table, folder.index):
        if file.exists() and not folder.state.exists() and not job.overwrite:
            raise InputError(f"{file} exists, and no batch wrote it. Choose another folder, or give --overwrite.")
    # Here, so that workers do not all download at once.
    for_all = engine.needs_weights(guided=bool(supports if model else guided))
    for_some = for_all or engine.needs_weights(guided=any(case.is_guided for case in cases))
    frozen = [find_weights(each).checksum() for each in (settings.models.dino, settings.models.sam) if for_some]
    # Beside a model, a click on one case must not redo all the others.
    weights, guided_weights = (frozen, []) if for_all else ([], frozen)
    if job.target:  # a hub's text model is fetched only for unusual words, so its id stands for it
        text = settings.models.text
        weights.append(find_weights(text).revision if Path(text).expanduser().is_dir() else text)
    job = job.model_copy(update={"weights": weights, "guided_weights": guided_weights})
    folder.create()
    return job


def _check_loads(model: FittedModel) -> None:
    """Raises InputError where the weights do not fit the manifest, which their checksum cannot tell."""
    from segbanana.models.fitted.loading import from_bytes  # a batch without a model needs no torch in this process

    from_bytes(model)
