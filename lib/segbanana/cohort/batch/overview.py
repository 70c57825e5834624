"""The table and the index page of all cases, whichever shards and runs made them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

from filelock import FileLock
from jinja2 import Environment, PackageLoader, StrictUndefined

from segbanana.atomic import atomic_path
from segbanana.cohort.batch.changes import case_recipe, shared_recipe
from segbanana.cohort.batch.job import Case, Job
from segbanana.cohort.batch.methods import methods
from segbanana.cohort.batch.state import CASES, OWN_SUPPORT, OWN_TRAINING, Folder, FrameSummary, Record, Saved, Status
from segbanana.cohort.measurements import COLUMNS as MEASURED
from segbanana.cohort.measurements import Row
from segbanana.errors import SegBananaError
from segbanana.report.schema import DOUBT_BELOW
from segbanana.tables import csv_bytes

COLUMNS = (*MEASURED, "status", "quality", "calibrated", "labelmap", "source", "note", "schema")
SCHEMA = 1
CHECKED = "SegBanana checked this mask, and did not make it."
_ORDER: tuple[Status, ...] = ("failed", "partial", "done", "corrected", "waiting")

_TEMPLATES = Environment(loader=PackageLoader("segbanana.report"), autoescape=True, undefined=StrictUndefined)


@dataclass(frozen=True)
class Standing:
    case: Case
    record: Record

    @property
    def saved(self) -> Saved | None:
        """Unless the case has failed since, or waits to be redone."""
        return self.record.saved if self.record.status in ("done", "corrected", "partial") else None

    @property
    def rated(self) -> list[FrameSummary]:
        """The critic never saw a corrected mask."""
        return self.saved.frames if self.saved and self.record.status != "corrected" else []

    @property
    def weakest(self) -> tuple[FrameSummary, str, float | None] | None:
        """A frame, a label and its quality. One without a quality comes first: it was not found, or not followed."""
        labels = [(frame, name, quality) for frame in self.rated for name, quality in frame.quality.items()]
        return min(labels, key=lambda each: -1 if each[2] is None else each[2], default=None)

    @property
    def is_doubtful(self) -> bool:
        return self.weakest is not None and (self.weakest[2] or 0) < DOUBT_BELOW

    @property
    def gain(self) -> float | None:
        """The Dice that review is expected to gain, in its neediest frame."""
        return max((frame.gain for frame in self.rated if frame.gain is not None), default=None)

    def rank(self) -> tuple[int, bool, float, float]:
        """A label that has no quality has nothing at stake either, but needs a look most."""
        quality = self.weakest[2] if self.weakest else 0
        return _ORDER.index(self.record.status), quality is not None, -(self.gain or 0), quality or 0

    def rows(self) -> list[Row]:
        """A case without a result has one row, with no numbers."""
        record, frames = self.record, {frame.frame: frame for frame in self.rated}
        warnings = self.saved.warnings if self.saved else []
        notes = [record.note, *(each for each in (OWN_SUPPORT, OWN_TRAINING) if each in warnings)]
        notes += [CHECKED] * bool(self.saved and self.saved.method.checked)
        if slices := self.saved and self.saved.method.slices:
            notes.append("Only slices {} to {} were segmented.".format(*slices))
        note = " ".join(notes).strip()
        shared = {"case": self.case.name, "status": record.status, "source": self.case.source, "note": note}
        shared |= {"labelmap": f"{CASES}/{record.labelmap}"} if self.saved else {}
        rows = []
        for row in (record.rows if self.saved else []) or [{}]:
            frame = frames.get(row.get("frame"))
            rating = (
                {"quality": frame.quality.get(row["label"]), "calibrated": frame.calibrated} if row and frame else {}
            )
            rows.append(dict.fromkeys(COLUMNS) | row | shared | rating | {"schema": SCHEMA})
        return rows


def write_overview(job: Job, cases: Sequence[Case], warnings: Sequence[str] = ()) -> list[Standing]:
    """Returns the cases, those where review gains most first."""
    folder, shared = Folder(job.output), shared_recipe(job)
    # Read under the lock too, so that the last shard to write has seen every other's cases.
    with FileLock(folder.state / "overview.lock"):
        standings = [Standing(case, _current(folder.read(case), case_recipe(job, shared, case))) for case in cases]
        ranked = sorted(standings, key=Standing.rank)
        contents = {
            folder.index: _page(ranked, warnings).encode(errors="replace"),
            folder.table: csv_bytes(row for each in standings for row in each.rows()),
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


def _current(record: Record, recipe: str) -> Record:
    """Numbers made with other supports or settings must not pass for this batch's."""
    return record if record.recipe == recipe and record.status != "waiting" else Record()


def _page(ranked: Sequence[Standing], warnings: Sequence[str]) -> str:
    paragraphs, references = methods([each.record for each in ranked])
    results = [each.saved for each in ranked if each.saved]
    counts = Counter(warning for saved in results for warning in saved.warnings)
    common = [warning for warning, count in counts.items() if count == len(results) > 1]
    return _TEMPLATES.get_template("batch.html").render(
        ranked=ranked,
        counts=Counter(each.record.status for each in ranked),
        doubtful=sum(each.is_doubtful for each in ranked if each.record.status == "done"),
        calibrated={frame.calibrated for each in ranked for frame in each.rated},
        warnings=[*warnings, *common],
        models={model["revision"]: model["name"] for saved in results if (model := saved.method.model)},
        checked=any(saved.method.checked for saved in results),
        paragraphs=paragraphs,
        references=references,
        link=lambda name: f"{CASES}/{quote(name)}",
        doubt_below=DOUBT_BELOW,
    )
