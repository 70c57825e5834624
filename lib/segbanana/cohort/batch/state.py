"""What a batch remembers of each case. One file a case, so that workers and shards never write the same one."""

import json
import tempfile
from pathlib import Path
from typing import Any, Literal

import tenacity
from filelock import BaseFileLock, FileLock
from pydantic import BaseModel

from segbanana.atomic import atomic_path
from segbanana.cohort.batch.job import Case
from segbanana.errors import InputError
from segbanana.imaging.io.endings import ERROR_MAP, WRITABLE, split_ending

VERSION = 1
CASES, STATE = "cases", ".batch"
OWN_SUPPORT = "This scan is one of the supports, so its result looks better than a new scan's would."
OWN_TRAINING = "The model learnt from this scan's labels, so its result looks better than a new scan's would."
Status = Literal["done", "corrected", "partial", "failed", "waiting"]
# Windows cannot replace a record in the instant when another process reads it for the table.
_patiently = tenacity.retry(
    retry=tenacity.retry_if_exception_type(PermissionError),
    stop=tenacity.stop_after_attempt(5),
    wait=tenacity.wait_fixed(0.1),
    reraise=True,
)


class Content(BaseModel):
    """Of a file or a folder. While `stamp` stays the same, it need not be read again."""

    hash: str = ""
    stamp: str | None = None


class FrameSummary(BaseModel):
    frame: int | None
    page: str
    quality: dict[str, float | None]
    calibrated: bool
    doubtful_slices: int
    summary: str
    gain: float | None = None
    """As `review_gain`. None in a record from before it was kept."""
    doubts: dict[str, float] = {}
    """What each volume's interval is made from."""


class Method(BaseModel):
    """From a report's provenance and settings."""

    version: str
    engine: str
    models: dict[str, str]
    supports: dict[str, str]
    agent: dict[str, Any]
    slices: tuple[int, int] | None = None
    model: dict[str, Any] | None = None
    checked: bool = False


class Saved(BaseModel):
    """The result that was last written, and what it was made from."""

    recipe: str
    inputs: list[str]
    labelmap: str
    files: dict[str, str]
    """Each one's hash."""
    labels: dict[str, int]
    complete: bool
    frames: list[FrameSummary]
    warnings: list[str]
    method: Method
    guidance: list[str]
    masks: list[str] = []
    """Each frame's `masks_id`, as read back from the labelmap."""


class Accepted(BaseModel):
    """A person's label, from outside the batch's folder."""

    place: str
    modified: float
    thumbnail: str
    rows: list[dict[str, Any]] = []
    notes: list[str] = []
    is_whole: bool = False
    """Whether it has every label and frame that is wanted, so that nothing is left to segment."""

    @property
    def note(self) -> str:
        return " ".join([f"The accepted label was measured: {self.place}.", *dict.fromkeys(self.notes)])


class Record(BaseModel):
    version: int = VERSION
    status: Status = "waiting"
    recipe: str = ""
    """That of the run which gave the status."""
    note: str = ""
    rows: list[dict[str, Any]] = []
    labelmap: str = ""
    """The one that the rows were measured on."""
    measured: list[str] = []
    """The hashes of what the rows were measured on."""
    remarks: list[str] = []
    """On how that labelmap was read."""
    inputs: list[Content] = []
    saved: Saved | None = None
    announced: list[str] = []
    """The hashes of files that were about to be moved into place. After a kill they are ours, and no correction."""
    run: str = ""
    starts: int = 0
    """How often that run began the case without ending it."""
    masks: list[str] = []
    """As in `Saved`, of the labelmap that was measured."""
    thumbnail: str = ""
    resaved: list[str] = []
    """The hashes of labelmaps that someone saved without changing a voxel."""
    accepted: Accepted | None = None
    sought: list[str] = []
    """The hashes of all that `accepted` depends on."""

    @property
    def is_accepted(self) -> bool:
        return self.accepted is not None and self.accepted.is_whole and self.status in ("done", "corrected")


class Folder:
    """A batch's output folder."""

    def __init__(self, path: Path) -> None:
        self.path, self.cases, self.state = path, path / CASES, path / STATE
        self.table, self.index = path / "measurements.csv", path / "index.html"
        self._records, self.written = self.state / "cases", self.state / "written"

    def create(self) -> None:
        try:
            self.cases.mkdir(parents=True, exist_ok=True)
            self._records.mkdir(parents=True, exist_ok=True)
            for folder in (self.path, self.cases, self.state, self._records):
                tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise InputError(
                f"{self.path} cannot be made or written: {error.strerror}. Choose another output folder."
            ) from None

    def results(self) -> dict[str, Saved]:
        """By the stem of each case's files."""
        return {path.stem: saved for path in sorted(self._records.glob("*.json")) if (saved := self._read(path).saved)}

    def lock(self, case: Case) -> BaseFileLock:
        """The system frees it when its process dies."""
        return FileLock(self._records / f"{case.stem}.lock")

    def labelmaps(self, case: Case, written: str) -> list[Path]:
        """Those that exist: the one that was `written`, and any saved beside it, as Slicer saves a correction."""
        names = {written, f"{written}.seg.nrrd", *(case.stem + ending for ending in WRITABLE)}
        return [path for name in sorted(names) if (path := self.cases / name).is_file()]

    def strays(self) -> list[str]:
        """A warning of labelmaps that count for no case. Their own names are not shown: they may name a patient."""
        stems = {path.stem for path in self._records.glob("*.json")}
        names = [path.name for path in self.cases.iterdir() if not path.name.startswith(".")]
        names = [name for name in names if not name.endswith(ERROR_MAP)]
        found = [stem for stem, ending in map(split_ending, names) if ending]
        strays = [stem for stem in found if not {stem, split_ending(stem)[0]} & stems]
        near = sorted({max((x for x in stems if stray.startswith(x)), key=len, default="") for stray in strays} - {""})
        return [
            f"{len(strays)} of the labelmaps in {CASES}/ have no case's name, and are not measured. "
            + (f"If one corrects {' or '.join(near[:5])}, give" if near else "If one is a correction, give")
            + " it exactly its case's name, as in CASE.seg.nrrd."
        ] * bool(strays)

    def read(self, case: Case) -> Record:
        return self._read(self._records / f"{case.stem}.json")

    @_patiently
    def _read(self, path: Path) -> Record:
        """A damaged record only costs a run, since the reports beside the labelmap still protect corrections."""
        try:
            stored = json.loads(path.read_bytes())
            if stored["version"] <= VERSION:
                return Record.model_validate(stored)
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            return Record()
        raise InputError(f"{self.path} is from a later version of SegBanana. Upgrade, or choose another folder.")

    @_patiently
    def write(self, case: Case, record: Record) -> None:
        with atomic_path(self._records / f"{case.stem}.json") as temporary:
            temporary.write_text(json.dumps(record.model_dump()), encoding="ascii")
