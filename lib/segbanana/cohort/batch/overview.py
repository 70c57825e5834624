"""The table and the index page of all cases, whichever shards and runs made them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from urllib.parse import quote

from filelock import FileLock
from jinja2 import Environment, PackageLoader, StrictUndefined

from segbanana import __version__
from segbanana.atomic import atomic_path
from segbanana.cohort.batch.changes import case_recipe, shared_recipe
from segbanana.cohort.batch.job import Case, Job
from segbanana.cohort.batch.methods import methods
from segbanana.cohort.batch.model import model_of
from segbanana.cohort.batch.state import CASES, Folder, Record
from segbanana.cohort.batch.table import Standing
from segbanana.datasets.folder import read_supports
from segbanana.errors import ModelError, SegBananaError
from segbanana.quality.volumes import VolumeErrors
from segbanana.report.measurements import Row, flag_outliers
from segbanana.report.schema import DOUBT_BELOW
from segbanana.report.summary import intervals_rest_on
from segbanana.session.held_out import known_errors
from segbanana.tables import csv_bytes

_TEMPLATES = Environment(loader=PackageLoader("segbanana.report"), autoescape=True, undefined=StrictUndefined)


def write_overview(job: Job, cases: Sequence[Case], warnings: Sequence[str] = ()) -> list[Standing]:
    """Returns the cases, those where review gains most first."""
    folder, shared = Folder(job.output), shared_recipe(job)
    supports = read_supports(job.supports, channel=job.channel).cases if job.supports else ()
    try:
        known = known_errors(job.settings, [case.digest for case in supports], model_of(job))
    except ModelError:  # it has changed since the batch began
        known = VolumeErrors()
    anchored = sum(case.origin in ("corrected", "unchanged") for case in supports)
    # Read under the lock too, so that the last shard to write has seen every other's cases.
    with FileLock(folder.state / "overview.lock"):
        standings = [Standing(case, _current(folder.read(case), case_recipe(job, shared, case))) for case in cases]
        ranked = sorted(standings, key=Standing.rank)
        rows = {each.case.name: each.rows(known) for each in standings}
        flag_outliers(table := [row for own in rows.values() for row in own])
        contents = {
            folder.index: _page(ranked, rows, known, anchored, warnings).encode(errors="replace"),
            folder.table: csv_bytes(table),
        }
        for path, content in contents.items():
            try:
                with atomic_path(path) as temporary:
                    temporary.write_bytes(content)
            except OSError as error:
                raise SegBananaError(
                    f"{path.name} could not be written: {error.strerror}. If a spreadsheet has it open, close it.\n"
                    "Then run the same command again: finished cases are not redone."
                ) from error
    return ranked


def other_versions(standings: Sequence[Standing]) -> list[str]:
    """An upgrade redoes nothing, since that could change numbers that are already in a paper."""
    versions = Counter(each.saved.method.version for each in standings if each.saved and each.state != "corrected")
    return [
        f"{count} of the cases were segmented by SegBanana {version}, and this is {__version__}. They were kept. "
        f"To segment one again, delete its labelmap in {CASES}/."
        for version, count in versions.items()
        if version != __version__
    ]


def _current(record: Record, recipe: str) -> Record:
    """Numbers made with other supports or settings must not pass for this batch's."""
    return record if record.recipe == recipe and record.status != "waiting" else Record()


def _page(
    ranked: Sequence[Standing],
    rows: Mapping[str, list[Row]],
    known: VolumeErrors,
    anchored: int,
    warnings: Sequence[str],
) -> str:
    tested = [count for own in rows.values() for row in own if (count := row["held_out_cases"]) is not None]
    paragraphs, references = methods(ranked, known, anchored, has_intervals=bool(tested))
    results = [each.saved for each in ranked if each.saved]
    counts = Counter(warning for saved in results for warning in saved.warnings)
    common = [warning for warning, count in counts.items() if count == len(results) > 1]
    return _TEMPLATES.get_template("batch.html").render(
        ranked=ranked,
        rows=rows,
        interval_note=tested and intervals_rest_on(min(tested), any(saved.method.model for saved in results)),
        counts=Counter(each.state for each in ranked),
        doubtful=sum(each.is_doubtful for each in ranked if each.state == "done"),
        calibrated={frame.calibrated for each in ranked for frame in each.rated},
        warnings=[*warnings, *common, *other_versions(ranked)],
        models={model["revision"]: model["name"] for saved in results if (model := saved.method.model)},
        checked=any(saved.method.checked for saved in results),
        paragraphs=paragraphs,
        references=references,
        link=lambda name: f"{CASES}/{quote(name)}",
        doubt_below=DOUBT_BELOW,
    )
