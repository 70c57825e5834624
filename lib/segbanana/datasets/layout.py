"""Find the image and label pairs in a supports folder, whichever tool laid it out."""

from dataclasses import dataclass
from pathlib import Path

from segbanana.datasets.dataset_json import Dataset
from segbanana.datasets.datastore import Datastore
from segbanana.datasets.pairing import case_of, image_of, unpaired
from segbanana.errors import InputError
from segbanana.imaging.io import split_ending
from segbanana.imaging.io.dicom.files import is_dicom
from segbanana.imaging.io.dicom.privacy import identifiers_in, redact
from segbanana.imaging.io.endings import ERROR_MAP, stem_of

MOST_SUPPORTS = 5000
_Files = dict[str, list[Path]]


@dataclass(frozen=True)
class Pair:
    id: str
    image: Path
    label: Path
    stem: str = ""
    """What the folder's tables call the case. It is also the id, unless it names a patient."""


def find_pairs(
    folder: Path, dataset: Dataset, datastore: Datastore, channel: int | None = None, *, skip_damaged: bool = False
) -> tuple[list[Pair], list[str]]:
    """The pairs, and warnings about files that were left out. Raises InputError where there is no pair."""
    images, labels, label_dir = contents_of(folder, datastore)
    if len(labels) > MOST_SUPPORTS:
        raise InputError(f"{folder}: it has {len(labels):,} cases, and the limit is {MOST_SUPPORTS:,}. Use fewer.")
    places = {stem: place for place, stem in enumerate(images, 1)}
    pairs, warnings, orphans, used = [], [], [], set()
    for place, (stem, files) in enumerate(labels.items(), 1):
        match = image_of(stem, files[0], images, dataset, channel)
        if match is None and f"{stem}_0000" in images:
            if f"{stem}_0001" in images:
                own = dataset.choice(stem, channel).channel or 0
                raise InputError(f"{folder}: {stem} has no channel {own}. Choose another with --channel N.")
            match = f"{stem}_0000"
        if match is None:
            orphans.append(shown_stem(files[0].name, files[0], place))
            continue
        used.add(match)
        id = shown_stem(stem, images[match][0], places[match])
        files = datastore.current(files)
        if skip_damaged and len(files) + len(images[match]) > 2:
            warnings.append(f"Support {id} was left out. It has two images or two labelmaps. Keep one of each.")
        else:
            pairs.append(Pair(id, _only(images[match]), _only(files), stem))
    if not pairs and warnings:
        raise InputError(f"{folder}: {warnings[0]}")
    if not pairs:
        raise InputError(
            f"{folder}: none of the {len(labels)} labelmaps in {label_dir}/ has an image with the same name. "
            "Name each pair alike, as in images/case1.nii.gz and labels/case1.nii.gz."
        )
    cases = {case_of(stem, labels) for stem in used if case_of(stem, labels) != stem}
    unlabelled = unpaired(images, used, cases)
    if orphans:
        warnings.append(f"Support labels without an image were left out: {some_of(orphans)}.")
    # A datastore holds the studies still to be labelled as well.
    if label_dir != "final" and unlabelled:
        shown = [shown_stem(stem, images[stem][0], places[stem]) for stem in sorted(unlabelled)]
        warnings.append(f"Support images without a label were left out: {some_of(shown)}.")
    return pairs, warnings


def contents_of(folder: Path, datastore: Datastore) -> tuple[_Files, _Files, str]:
    """The images and the labels by stem, and the name of the labels' folder."""
    for images, labels in (
        ("images", "labels/final"),
        (datastore.images_dir, "labels/final"),
        ("images", "labels"),
        ("images", "masks"),
        ("imagesTr", "labelsTr"),
    ):
        if (folder / images).is_dir() and (folder / labels).is_dir():
            return files_by_stem(folder / images), files_by_stem(folder / labels), Path(labels).name
    # TotalSegmentator's data sets have a folder for each case.
    if masks := {stem_of(x.parent.name): [x] for x in sorted(folder.glob("[!.]*/segmentations")) if x.is_dir()}:
        scans = {stem: [x for x in _entries(dirs[0].parent) if x.is_file()] for stem, dirs in masks.items()}
        return {stem: files for stem, files in scans.items() if files}, masks, "segmentations"
    raise InputError(
        f"{folder}: it is not a supports folder. "
        "It needs images/ and labels/, or imagesTr/ and labelsTr/, or scans beside labels/final/."
    )


def _entries(directory: Path) -> list[Path]:
    """A folder among them is a DICOM series, or holds one mask a structure."""
    visible = [path for path in sorted(directory.iterdir()) if not path.name.startswith((".", "__MACOSX", "@eaDir"))]
    return [path for path in visible if split_ending(path.name)[1] or path.is_dir() or is_dicom(path)]


def files_by_stem(directory: Path) -> _Files:
    found: _Files = {}
    for path in _entries(directory):
        if not path.name.endswith(ERROR_MAP):
            found.setdefault(stem_of(path.name), []).append(path)
    return found


def shown_stem(name: str, path: Path, place: int) -> str:
    """`name`, or its place in the order of names if it gives away whose DICOM files these are."""
    return name if redact(name, identifiers_in(path, most_files=1)) == name else f"DICOM case {place}"


def _only(files: list[Path]) -> Path:
    if len(files) > 1:
        message = f"{files[0]}: {files[1].name} beside it is for the same case. Keep one of them."
        raise InputError(redact(message, identifiers_in(files[0], 1) | identifiers_in(files[1], 1)))
    return files[0]


def some_of(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
