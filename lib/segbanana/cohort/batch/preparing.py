"""Check what all cases share before any of them starts."""

import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from segbanana import __version__
from segbanana.cohort.batch.changes import shared_recipe
from segbanana.cohort.batch.job import Case, Job
from segbanana.cohort.batch.state import Folder
from segbanana.datasets.dataset_json import declared_channels
from segbanana.datasets.folder import read_supports
from segbanana.engines.choice import choose_engine
from segbanana.errors import InputError
from segbanana.imaging.io.endings import WRITABLE
from segbanana.models.weights import find_weights
from segbanana.settings import Settings


def channels_of(supports: Path | None, channel: int | None) -> int:
    """As `Job.channels`. To choose a channel is to say that there are several."""
    if channel is not None:
        return max(channel + 1, 2)
    return max(read_supports(supports).channel_count, declared_channels(supports)) if supports else 1


def prepare(
    cases: Sequence[Case],
    output: Path,
    settings: Settings,
    *,
    supports: Path | None = None,
    skills: Path | None = None,
    ending: str | None = None,
    **shared: Any,
) -> Job:
    """Makes the output folder. `shared` are further fields of `Job`."""
    ending = ending and f".{ending.lower().lstrip('.')}"
    if ending and ending not in WRITABLE:
        raise InputError(f"--format {ending}: cannot write this format. Choose from {', '.join(WRITABLE)}.")
    guided = supports or any(case.drawn or case.options.clicks or case.options.boxes or case.fault for case in cases)
    engine = choose_engine(settings)
    if not guided and not (engine.reader and (shared.get("labels") or shared.get("target"))):
        raise InputError(
            "Nothing shows what to segment.\n"
            "Give labelled cases (--supports), drawn slices (--drawn), clicks, or words with --engine gemini."
        )
    values = settings.model_dump()
    for model, source in values["models"].items():
        values["models"][model] = str(Path(source).absolute()) if Path(source).is_dir() else source
    job = Job(
        version=__version__,
        run=uuid.uuid4().hex,
        output=output.absolute(),
        values=values,
        supports=supports and supports.absolute(),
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
    models = (settings.models.dino, settings.models.sam) if engine.needs_weights(guided=bool(guided)) else ()
    weights = [find_weights(model).checksum() for model in models]
    if job.target:  # a hub's text model is fetched only for unusual words, so its id stands for it
        text = settings.models.text
        weights.append(find_weights(text).revision if Path(text).expanduser().is_dir() else text)
    job = job.model_copy(update={"weights": weights})
    folder.create()
    return job
