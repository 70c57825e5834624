"""Find the label that a person has accepted for a case: among the supports, or in a server's study."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from segbanana.cohort.batch.job import Case, Job
from segbanana.cohort.batch.model import model_of
from segbanana.cohort.batch.state import Accepted
from segbanana.datasets.case import SupportCase
from segbanana.datasets.case_reading import read_case
from segbanana.datasets.coverage import coverage_path
from segbanana.datasets.dataset_json import read_dataset_json
from segbanana.datasets.datastore import FINAL_LABELS, INDEX_NAME, Datastore, read_datastore
from segbanana.datasets.folder import read_supports
from segbanana.datasets.support_set import SupportSet
from segbanana.imaging.identity import is_same_scan, masks_id
from segbanana.imaging.io.endings import READABLE, stem_of
from segbanana.imaging.labels import name_key
from segbanana.imaging.segmentation import Segmentation
from segbanana.imaging.volume import Volume
from segbanana.report.measurements import label_rows
from segbanana.report.pictures import thumbnail

OLDER = "An older label of this scan, {}, differs and was not measured."


def submitted_files(case: Case) -> list[Path]:
    """The case's label and its coverage, if its scan lies in a server's study."""
    if not (study := _study_of(case)):
        return []
    labels = [study / FINAL_LABELS / (stem_of(case.image.name) + ending) for ending in READABLE]
    labels = _index(study).current([path for path in labels if path.is_file()])[:1]
    return [*labels, *filter(Path.is_file, map(coverage_path, labels))]


def find_accepted(job: Job, case: Case, volumes: Sequence[Volume]) -> Accepted | None:
    """Only a label that is known on every slice has a volume. Of two for one scan, the newer counts."""
    supports = read_supports(job.supports, channel=job.channel) if job.supports else SupportSet()
    model = model_of(job)
    table = SupportSet.of((), (*supports.labels, *(x.label for x in (model.manifest.labels if model else ())))).labels
    shown = [k for each in supports.cases for k in each.coverage if each.segmentation.masks[k].count]
    wanted = {*map(name_key, job.labels or [*shown, *(model.names if model else ())])}
    accepted, is_whole = None, True
    for volume in volumes:
        found = [each for each in supports.cases if _is_of(each, volume)]
        if len(volumes) == 1 and (files := submitted_files(case)):
            found += SupportSet.of([_submitted(case, files[0], volume, supports)], table).cases
        *older, newest = sorted(found, key=_modified) or [None]  # type: ignore[list-item]
        whole = {k for k, known in newest.coverage.items() if known.axis is None} if newest else set()
        whole = {name for name in whole if not job.labels or name_key(name) in wanted}
        is_whole &= bool(whole) and wanted <= {*map(name_key, whole)}
        if not (newest and whole):
            continue
        # The scan as it was listed knows its uneven slices, which a copy may have lost.
        scan = volume if newest.volume.grid.matches(volume.grid) else replace(newest.volume, frame=volume.frame)
        labels = tuple(label for label in newest.segmentation.labels if label.name in whole)
        masks = Segmentation(scan.grid, labels, {label.name: newest.segmentation.masks[label.name] for label in labels})
        accepted = accepted or Accepted(
            place=_place(newest), modified=_modified(newest), thumbnail=thumbnail(scan, masks)
        )
        accepted.rows += [row | {"review": newest.origin or "drawn"} for row in label_rows(case.name, scan, masks)]
        accepted.notes += [
            OLDER.format(_place(each)) for each in older if masks_id(each.segmentation) != masks_id(newest.segmentation)
        ]
    return accepted and accepted.model_copy(update={"is_whole": is_whole})


def _is_of(support: SupportCase, volume: Volume) -> bool:
    return sorted(support.volume.grid.shape) == sorted(volume.grid.shape) and is_same_scan(support.volume, volume)


def _study_of(case: Case) -> Path | None:
    folder = case.image.parent
    return next(
        (x for x in (folder, *[folder.parent] * (folder.name == "images")) if (x / FINAL_LABELS).is_dir()), None
    )


def _index(study: Path) -> Datastore:
    return read_datastore(study / INDEX_NAME) if (study / INDEX_NAME).exists() else Datastore()


def _submitted(case: Case, label: Path, volume: Volume, supports: SupportSet) -> SupportCase:
    study = label.parents[2]
    names = _index(study).names.get(stem_of(label.name))
    if not names and (table := study / "dataset.json").exists():
        names = read_dataset_json(table).names
    return read_case(case.name, volume, label, names or {each.value: each.name for each in supports.labels})


def _modified(case: SupportCase) -> float:
    return case.label_file.stat().st_mtime if case.label_file else 0


def _place(case: SupportCase) -> str:
    """Without its file's name, which may be a patient's."""
    is_final = case.label_file and case.label_file.parent.match(FINAL_LABELS)
    return f"{case.id} in the study's {FINAL_LABELS}" if is_final else f"{case.id} among the supports"
