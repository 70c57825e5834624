"""Find which masks belong to which scan, and what their values are called."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from segbanana.datasets.dataset_json import Dataset, read_dataset_json
from segbanana.datasets.datastore import INDEX_NAME, Datastore, read_datastore
from segbanana.datasets.json_file import read_json_object
from segbanana.datasets.layout import contents_of, files_by_stem, shown_stem, some_of
from segbanana.datasets.pairing import case_of, image_of, meanings, unpaired
from segbanana.errors import InputError
from segbanana.imaging.io import split_ending
from segbanana.imaging.io.choice import Choice
from segbanana.imaging.io.dicom.files import is_dicom
from segbanana.imaging.io.endings import stem_of

_REPORT = re.compile(r"(.*?)(\.frame-\d+)?\.report\.json")


@dataclass(frozen=True)
class MaskPair:
    case: str
    stem: str
    """What the folder's tables call the case. It is also `case`, unless it names a patient."""
    images: list[Path]
    masks: list[Path]
    """More or fewer than one of either is this case's own failure."""
    names: Mapping[int, str] = field(default_factory=dict)
    """By value, as saved with this very case."""
    reports: Sequence[Path] = ()
    """SegBanana's own, one for each frame."""
    choice: Choice = field(default_factory=Choice)
    """The series, channel and frame that a table gives for this case."""


def find_masks(
    images: Path, masks: Path | None, names: Path | None, channel: int | None
) -> tuple[list[MaskPair], Dataset, list[str]]:
    """The pairs, the label table, and warnings. Without `masks`, `images` is a study or a supports folder."""
    try:
        dataset, datastore = _tables(images, masks, names)
        scans, labels = _by_case(images, masks, datastore)
        beside = {file.parent for files in labels.values() for file in files}
        reports = {(folder, stem): own for folder in beside for stem, own in reports_in(folder).items()}
    except OSError as error:
        raise InputError(f"The scans or the masks cannot be listed ({error.strerror}). Check who owns them.") from None
    found: dict[str, list[Path]] = {}
    for stem, files in labels.items():
        scan = image_of(stem, files[0], scans, dataset, channel, corrections=True)
        found.setdefault(stem if scan is None else scan, []).extend(files)
    if not found.keys() & scans.keys():
        raise InputError(
            f"None of the {len(found)} masks has a scan with the same name. "
            "Name each pair alike, as in images/case1.nii.gz and masks/case1.nii.gz."
        )
    pairs = []
    for place, (scan, files) in enumerate(found.items(), 1):
        own = scans.get(scan, [])
        stem, files = case_of(scan, labels), datastore.current(files)
        stems = [*((x.parent, split_ending(x.name)[0]) for x in files), (files[0].parent, stem)]
        told = next(filter(None, map(reports.get, stems)), ())
        case = shown_stem(stem, (own or files)[0], place)
        pairs.append(
            MaskPair(case, stem, own, files, datastore.names.get(stem, {}), told, dataset.choice(stem, channel))
        )
    bare = unpaired(scans, found, {pair.stem for pair in pairs})
    shown = [shown_stem(stem, scans[stem][0], place) for place, stem in enumerate(bare, len(pairs) + 1)]
    return pairs, dataset, [f"Scans without a mask were left out: {some_of(shown)}."] if bare else []


def reports_in(folder: Path) -> dict[str, list[Path]]:
    """By their labelmap's stem."""
    reports: dict[str, list[Path]] = {}
    for file in sorted(folder.iterdir()):
        if match := _REPORT.fullmatch(file.name):
            reports.setdefault(match[1], []).append(file)
    return reports


def read_reports(paths: Sequence[Path]) -> tuple[dict[int, str], list[str], list[str]]:
    """The names by value in our reports, the files that were written with them, and warnings of slices left out."""
    names, written, statuses = dict[int, str](), list[str](), set[str]()
    for path in paths:
        report: dict[str, Any] = read_json_object(path)
        try:
            names |= {int(value): str(name) for name, value in report["labels"].items()}
            written += report.get("provenance", {}).get("outputs", ())
            statuses |= {label["status"] for each in report.get("slices", ()) for label in each["labels"].values()}
            statuses |= set() if report.get("complete", True) else {"failed"}
        except (AttributeError, KeyError, TypeError, ValueError):
            raise InputError(f"{path}: it is not a SegBanana report. Move it away.") from None
    causes = {"failed": "SegBanana's result was partial", "skipped": "SegBanana was run with --slices"}
    told = [cause for status, cause in causes.items() if status in statuses]
    return names, written, [f"{cause}. Unless you completed the mask, its volumes may be too small." for cause in told]


def _tables(images: Path, masks: Path | None, names: Path | None) -> tuple[Dataset, Datastore]:
    near = (masks.absolute(), *masks.absolute().parents[:2], images) if masks else (images,)
    # Two folders up is a study only for labels/final.
    near = tuple(x for n, x in enumerate(near) if n != 2 or (masks and (masks.is_file() or masks.name == "final")))
    table = names or next((x for folder in near if (x := folder / "dataset.json").is_file()), None)
    is_final = masks is None or "final" in (masks.absolute().name, masks.absolute().parent.name)
    studies = masks.absolute().parents[:3] if masks else (images,)
    index = next((x for folder in studies if is_final and (x := folder / INDEX_NAME).is_file()), None)
    return read_dataset_json(table) if table else Dataset(), read_datastore(index) if index else Datastore()


def _by_case(
    images: Path, masks: Path | None, datastore: Datastore
) -> tuple[dict[str, list[Path]], dict[str, list[Path]]]:
    if masks is None:
        try:
            scans, labels, _ = contents_of(images, datastore)
        except InputError:
            raise InputError(
                "IMAGES is not a study with labels/final/, nor a supports folder. Give MASKS too."
            ) from None
    else:
        scans = files_by_stem(images) if images.is_dir() else {}
        labels = files_by_stem(masks) if masks.is_dir() else {stem_of(masks.name): [masks]}
        paired = any(
            stem in scans or image_of(stem, files[0], scans, Dataset(), None, corrections=True)
            for stem, files in labels.items()
        )
        is_series = any(is_dicom(file) for files in scans.values() for file in files)
        if images.is_file() or (not paired and (masks.is_file() or is_series)):
            scans = {(stem := stem_of(images.resolve().name if images.is_dir() else images.name)): [images]}
            own = [
                x
                for name, files in labels.items()
                for x in files
                if stem in meanings(name, corrections=True) and x != images
            ]
            return scans, {stem: own or [masks]}  # else a folder with one mask a structure
    # Masks may lie among the scans, and so do a server's own folders.
    if masks and masks.resolve() == images.resolve():
        labels = {
            x: files for x, files in labels.items() if any(y != x and y in scans for y in meanings(x, corrections=True))
        }
        scans = {stem: files for stem, files in scans.items() if stem not in labels}
    scans = {x: files for x, files in scans.items() if not (x in ("labels", "segbanana") and files[0].is_dir())}
    return scans, labels
