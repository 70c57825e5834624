"""What a worker does with one case: skip it, measure a person's label, or segment it."""

import os
import shutil
import sys
import threading
import traceback
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from segbanana import __version__
from segbanana.cohort.batch.accepted import OLDER, find_accepted, submitted_files
from segbanana.cohort.batch.changes import case_recipe, content_of, shared_recipe
from segbanana.cohort.batch.job import Case, Job
from segbanana.cohort.batch.memory import free_memory
from segbanana.cohort.batch.model import model_of
from segbanana.cohort.batch.state import CASES, Accepted, Folder, Record, Saved, Status
from segbanana.cohort.batch.summing import measure, saved_from
from segbanana.engines.gemini.account import Account
from segbanana.errors import InputError, ModelError, SegBananaError
from segbanana.imaging.io.channel_files import channel_files
from segbanana.imaging.io.dicom.privacy import identifiers_in, redact
from segbanana.imaging.marks import Box, Click
from segbanana.imaging.volume import Volume
from segbanana.quality.calibration import pinned_in
from segbanana.session.frames import Frames, chosen_frames
from segbanana.session.outputs import default_ending, file_hash, remove_leftovers

MOST_STARTS = 2
"""A worker may die through no fault of its case, so each case gets a second one."""
DIED = "Its worker process died twice, perhaps out of memory. Use fewer --workers, or try it with `segbanana segment`."
CORRECTED = "The labelmap was changed after SegBanana wrote it. The changed one was kept, and is the one measured."
STALE = "Its scan, supports, model or settings have changed since."
# A worker with several threads would otherwise load the models in each, and hold several scans.
_ONE_AT_A_TIME = threading.Lock()


class Outcome(BaseModel):
    status: Status
    note: str = ""
    kept: bool = False
    """Nothing had to be segmented."""
    capped: bool = False
    exit_status: int = 0
    general: bool = False
    """The fault lies with the machine or the service, so other cases are likely to meet it too."""


def work(job_json: str, case_json: str) -> str:
    """Never raises: Dask would log the arguments, whose paths may name a patient."""
    with _ONE_AT_A_TIME:
        try:
            job, case = Job.model_validate_json(job_json), Case.model_validate_json(case_json)
            folder = Folder(job.output)
            if job.version != __version__:
                raise SegBananaError(f"A worker has SegBanana {__version__}, not {job.version}. Install the same.")
            if not folder.state.is_dir():
                raise SegBananaError("A worker cannot see the output folder. Put it on a shared file system.")
            with folder.lock(case):
                outcome = _Attempt(job, case, folder).ended()
            if not outcome.kept:
                free_memory(job.settings)
        except Exception as error:
            cause = error.strerror if isinstance(error, OSError) else type(error).__name__
            note = str(error) if isinstance(error, SegBananaError) else f"The batch's state cannot be kept: {cause}."
            outcome = Outcome(status="failed", note=note, exit_status=1, general=True)
    return outcome.model_dump_json()


class _Attempt:
    def __init__(self, job: Job, case: Case, folder: Folder) -> None:
        self._job, self._case, self._folder = job, case, folder
        self._record: Record = folder.read(case)
        self._started = False

    def ended(self) -> Outcome:
        record = self._record
        record.starts = record.starts if record.run == self._job.run else 0
        try:
            record.recipe = case_recipe(self._job, shared_recipe(self._job), self._case)
            outcome = self._outcome()
        except Exception as error:
            status = error.exit_status if isinstance(error, SegBananaError) else 1
            general = isinstance(error, ModelError)
            outcome = Outcome(status="failed", note=self._explained(error), exit_status=status, general=general)
            record.rows, record.measured = [], []
        record.status, record.note, record.starts = outcome.status, outcome.note, 0
        self._folder.write(self._case, record)
        return outcome

    def _outcome(self) -> Outcome:
        case, record, saved = self._case, self._record, self._record.saved
        if case.fault:
            raise InputError(case.fault)
        if self._job.checks and not case.drawn:
            raise InputError("It has no mask to check. Name its labelmap as its scan is named.")
        if self._job.checks and (case.options.clicks or case.options.boxes or case.options.absent):
            raise InputError("Its mask is only checked, so clicks, boxes and absent slices do not apply. Remove them.")
        if record.starts >= MOST_STARTS:
            raise SegBananaError(DIED)
        beside = channel_files(case.image, self._job.channels).values() if self._job.channels > 1 else ()
        paths = dict.fromkeys((case.image, *beside))
        record.inputs = [content_of(path, record.inputs) for path in (*paths, case.drawn) if path]
        inputs = [each.hash for each in record.inputs]
        corrected, accepted = saved and self._corrected(saved, inputs), self._accepted(inputs)
        if corrected and accepted:
            accepted = self._unless_outdated(accepted, corrected)
        if accepted and accepted.is_whole:
            is_corrected = any(row["review"] == "corrected" for row in accepted.rows)
            return Outcome(status="corrected" if is_corrected else "done", note=accepted.note, kept=True)
        if corrected:
            return corrected
        if saved:
            is_whole = not record.announced and all((self._folder.cases / name).is_file() for name in saved.files)
            is_current = is_whole and saved.complete and (saved.recipe, saved.inputs) == (record.recipe, inputs)
            own = (saved.files[saved.labelmap], *record.resaved)
            if is_current and file_hash(self._folder.cases / saved.labelmap) in own:
                self._measure(saved, saved.labelmap)
                return Outcome(status="done", kept=True)
        outcome = self._segmented(inputs)
        # One may lie there already: from before the record was lost, or saved while the case ran.
        if record.saved and (corrected := self._corrected(record.saved, inputs)):
            return corrected.model_copy(update={"kept": False, "capped": outcome.capped})
        return outcome

    def _accepted(self, inputs: list[str]) -> Accepted | None:
        job, record = self._job, self._record
        files = [] if job.checks else submitted_files(self._case)
        basis = [record.recipe, *inputs, *map(file_hash, files)]
        if job.checks or not (job.supports or files):
            record.accepted = None
        elif basis != record.sought:
            record.accepted = find_accepted(job, self._case, self._volumes)
        record.sought = basis
        return record.accepted

    def _unless_outdated(self, accepted: Accepted, corrected: Outcome) -> Accepted | None:
        """The case has a correction in the batch's folder too. If the two differ, the newer counts."""
        record = self._record
        sizes = {(row["frame"], row["label"]): row["voxels"] for row in record.rows}
        if all(sizes.get((row["frame"], row["label"]), 0) == row["voxels"] for row in accepted.rows):
            return accepted
        if (self._folder.cases / record.labelmap).stat().st_mtime <= accepted.modified:
            accepted.notes = list(dict.fromkeys([*accepted.notes, OLDER.format(f"{CASES}/{record.labelmap}")]))
            return accepted
        corrected.note += f" {OLDER.format(accepted.place)} Accept the correction, with --overwrite."
        record.accepted, record.sought = None, []
        return None

    def _corrected(self, saved: Saved, inputs: list[str]) -> Outcome | None:
        record, replaced = self._record, saved.labelmap if self._job.overwrite else None
        own, corrections = (saved.files[saved.labelmap], *record.announced, *record.resaved), []
        for path in self._folder.labelmaps(self._case, saved.labelmap):
            if path.name != replaced and (digest := file_hash(path)) not in own:
                self._measure(saved, path.name)
                if record.masks == saved.masks:
                    record.resaved.append(digest)
                else:
                    corrections.append(path.name)
        if not corrections:
            return None
        if len(corrections) > 1:
            raise InputError(f"It has several corrected labelmaps: {', '.join(corrections)}. Keep one.")
        self._measure(saved, corrections[0])
        stale = [STALE] * ((saved.recipe, saved.inputs) != (record.recipe, inputs))
        return Outcome(status="corrected", note=" ".join([CORRECTED, *stale, *record.remarks]), kept=True)

    def _start(self) -> None:
        """Before any step that a bad file could crash."""
        if not self._started:
            self._started, record = True, self._record
            record.run, record.starts, record.status = self._job.run, record.starts + 1, "waiting"
            self._folder.write(self._case, record)

    def _segmented(self, inputs: list[str]) -> Outcome:
        job, case, record, settings = self._job, self._case, self._record, self._job.settings
        self._start()
        frames = Frames(
            case.image,
            supports=job.supports,
            model=model_of(job),
            drawn=None if job.checks else case.drawn,
            labelmap=case.drawn if job.checks else None,
            error_map=job.error_map,
            absent=case.options.absent,
            clicks=[Click(*each) for each in case.options.clicks],
            boxes=[Box(*each) for each in case.options.boxes],
            labels=job.labels,
            target=job.target,
            skills=job.skills,
            slices=job.slices,
            plane=job.plane,
            series=case.options.series,
            channel=job.channel,
            frame=case.options.frame,
            settings=settings,
        )
        self._volumes = frames.volumes
        like = frames.volumes[0]
        ending = job.ending or default_ending(case.image, like, len(frames.volumes))
        path, earlier = self._folder.cases / f"{case.stem}{ending}", record.saved
        own = [*record.announced, *record.resaved, *(earlier.files.values() if earlier else ())]
        remove_leftovers(path)
        frames.check_output(path, job.overwrite, own=own)
        charged = Account(self._folder.state, settings.max_cost).charged() if settings.is_hosted else nullcontext()
        with charged, pinned_in(self._folder.state):
            results = frames.run()
        files: dict[str, str] = {}

        def announce(hashes: dict[str, str]) -> None:
            files.update(hashes)
            record.announced += hashes.values()
            self._folder.write(case, record)

        outputs = frames.save(results, path, job.overwrite, own, announce)
        for name in earlier.files.keys() - files.keys() if earlier else ():  # of another format, or other frames
            if (file := path.with_name(name)).is_file() and file_hash(file) in own:
                file.unlink()
        record.saved = saved = saved_from(job, case, results, outputs, files, record.recipe, inputs)
        self._folder.written.mkdir(exist_ok=True)
        shutil.copyfile(path, self._folder.written / path.name)  # for `compare`, once a correction has replaced it
        record.announced = []
        self._folder.write(case, record)
        self._measure(saved, saved.labelmap)
        if saved.complete:
            return Outcome(status="done")
        capped = any(result.report["usage"].get("capped") for result in results)
        cause = "The cost cap was reached" if capped else "Some slices failed"
        return Outcome(status="partial", note=f"{cause}, so the numbers may be too small.", capped=capped)

    def _measure(self, saved: Saved, labelmap: str) -> None:
        """Always from the file, so that the table says what `segbanana measure` would."""
        record, path = self._record, self._folder.cases / labelmap
        basis, record.labelmap = [record.recipe, record.inputs[0].hash, file_hash(path)], labelmap
        if basis != record.measured or not record.masks:
            measure(record, self._case.name, self._volumes, path, saved.labels)
            record.measured = basis
        if basis[-1] == saved.files[saved.labelmap]:
            saved.masks = record.masks

    @cached_property
    def _volumes(self) -> list[Volume]:
        job, options = self._job, self._case.options
        self._start()
        return chosen_frames(
            self._case.image,
            options.series,
            job.channel,
            options.frame,
            has_supports=bool(job.supports or job.model),
            channels=job.channels,
        )

    def _explained(self, error: Exception) -> str:
        """Without the paths, which reports never hold, and without the patient."""
        case = self._case
        private = identifiers_in(case.image) if not case.fault else frozenset()
        if os.environ.get("SEGBANANA_DEBUG", "") not in ("", "0"):
            print(redact(traceback.format_exc(), private), file=sys.stderr)
        if isinstance(error, MemoryError):
            return "Out of memory. Use fewer --workers, or segment less at once with --slices or --label."
        text = str(error) if isinstance(error, SegBananaError) else _unexpected(error)
        paths: list[tuple[Path | None, str]] = [
            (case.drawn, "Mask" if self._job.checks else "Drawn labelmap"),
            (case.image, "Scan"),
        ]
        paths += [(path, path.name) for path in (self._job.supports, self._job.model, self._folder.cases) if path]
        for path, word in sorted(paths, key=lambda pair: -len(str(pair[0]))):
            if path and path.is_absolute():
                text = text.replace(str(path), word).replace(redact(str(path), private), word)
        # Our own errors are worded without the patient already, and a short name could blot out their words.
        return " ".join((text if isinstance(error, SegBananaError) else redact(text, private)).split())


def _unexpected(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"Unexpected {type(error).__name__}: {first_line}. Set SEGBANANA_DEBUG=1 and run again to see where."
