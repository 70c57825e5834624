"""Hashes of all that a case's result depends on, so that a batch redoes only what changed."""

import json
import re
import time
from pathlib import Path
from typing import Any

from segbanana.cache import content_key
from segbanana.cohort.batch.job import Case, Job
from segbanana.cohort.batch.state import Content
from segbanana.datasets.folder import read_supports
from segbanana.imaging.io import endings
from segbanana.imaging.io.dicom.files import visible_files
from segbanana.session.outputs import file_hash
from segbanana.session.target import skill_files
from segbanana.settings import Settings

# These decide where, how fast and at what price a result is made, but not what it is. Models count by `Job.weights`.
_NO_EFFECT = {"device", "cache_gb", "max_cost", "allow_hosted", "dino", "sam", "text", "encoder"}
_NO_EFFECT |= {"concurrency", "calls_per_minute", "timeout_s", "attempts", "backoff_s", "prices"}
# The coarsest file clocks tick every two seconds, so a younger file can change and keep its times.
_SETTLED_SECONDS = 3
_DATA_FILE = re.compile(r"^(?:ElementDataFile\s*=|data ?file\s*:)\s*(.+?)\s*$", re.MULTILINE)


def shared_recipe(job: Job) -> str:
    """Of the supports, the model and the settings. It holds no path, so a study may move."""
    parts: list[object] = [job.weights, job.channel, job.labels, job.target, job.slices, job.plane, job.ending]
    values = job.values if job.settings.is_hosted else job.values | {"gemini": {}}
    parts.append(json.dumps(_changed(values, Settings().model_dump()), sort_keys=True))
    if job.supports:
        supports = read_supports(job.supports, channel=job.channel)
        parts += [(case.id, case.digest) for case in supports.cases]
        parts += [(label.name, label.value, label.colour) for label in supports.labels]
    if job.model:
        parts.append(job.model_key)
    parts += [name for name in ("checks", "error_map") if getattr(job, name)]
    if job.target:
        parts += [file_hash(bank) for bank in skill_files(job.skills, job.supports) if bank.is_file()]
    return content_key(*parts)


def case_recipe(job: Job, shared: str, case: Case) -> str:
    options, weights = case.options.model_dump_json(exclude_defaults=True), job.guided_weights * case.is_guided
    return content_key(shared, options, case.drawn is None, case.fault, *weights)


def content_of(path: Path, earlier: list[Content]) -> Content:
    """Empty where it cannot be read, which reading it as a scan then explains."""
    try:
        files = list(visible_files(path)) if path.is_dir() else [path, *_data_files(path)]
        stats = [file.stat() for file in files]
        stamp = content_key(files, [(each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in stats])
        if known := next((each for each in earlier if each.stamp == stamp), None):
            return known
        settled = all(time.time() - each.st_mtime > _SETTLED_SECONDS for each in stats)
        # In a folder of masks, the files' names are the labels'.
        names = [file.relative_to(path).as_posix() for file in files] if path.is_dir() else []
        return Content(hash=content_key(names, [file_hash(file) for file in files]), stamp=stamp if settled else None)
    except OSError:
        return Content()


def _data_files(path: Path) -> list[Path]:
    if path.suffix.lower() not in endings.DETACHED:
        return []
    named = (path.parent / name for name in _DATA_FILE.findall(path.read_text("utf-8", errors="replace")))
    return [file for file in named if file.is_file()]


def _changed(values: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Only what the user set, so that a release with one more setting does not redo a finished batch."""
    kept = {key: value for key, value in values.items() if key not in _NO_EFFECT and value != defaults.get(key)}
    nested = {key: _changed(value, defaults[key]) for key, value in kept.items() if isinstance(value, dict)}
    return {key: value for key, value in (kept | nested).items() if value != {}}
