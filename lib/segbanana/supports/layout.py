"""Find the image and label pairs in a supports folder, whichever tool laid it out."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from segbanana.errors import InputError
from segbanana.imaging.io import split_ending
from segbanana.supports.dataset_json import Dataset
from segbanana.supports.datastore import Datastore


@dataclass(frozen=True)
class Pair:
    id: str
    image: Path
    label: Path


def find_pairs(folder: Path, dataset: Dataset, datastore: Datastore) -> tuple[list[Pair], list[str]]:
    """The pairs, and warnings about files that were left out. Raises InputError where there is no pair."""
    image_dir, label_dir = _directories(folder, datastore)
    images, labels = _by_stem(image_dir), _by_stem(label_dir)
    pairs, warnings, orphans, used = [], [], [], set()
    for stem, files in labels.items():
        listed = _stem(dataset.images_by_label.get(files[0].name, ""))
        match = next((name for name in (listed, stem, f"{stem}_0000") if name in images), None)
        if match is None:
            orphans.append(files[0].name)
            continue
        current = [file for file in files if file.name in datastore.label_files]
        pairs.append(Pair(stem, _only(images[match]), _only(current or files)))
        used.add(match)
    if not pairs:
        raise InputError(
            f"{folder}: none of the {len(labels)} labelmaps in {label_dir.name}/ has an image with the same name. "
            "Name each pair alike, as in images/case1.nii.gz and labels/case1.nii.gz."
        )
    channels = {stem for stem in images.keys() - used if re.sub(r"_\d{4}$", "_0000", stem) in used}
    if channels:
        warnings.append("The supports have several channels; only the first (_0000) is used.")
    if orphans:
        warnings.append(f"Support labels without an image were left out: {_some(orphans)}.")
    # A datastore holds the studies still to be labelled as well.
    if label_dir.name != "final" and (unlabelled := sorted(images.keys() - used - channels)):
        warnings.append(f"Support images without a label were left out: {_some(unlabelled)}.")
    return pairs, warnings


def _directories(folder: Path, datastore: Datastore) -> tuple[Path, Path]:
    for images, labels in (
        ("images", "labels/final"),
        (datastore.images_dir, "labels/final"),
        ("images", "labels"),
        ("imagesTr", "labelsTr"),
    ):
        if (folder / images).is_dir() and (folder / labels).is_dir():
            return folder / images, folder / labels
    raise InputError(
        f"{folder}: it is not a supports folder. "
        "It needs images/ and labels/, or imagesTr/ and labelsTr/, or scans beside labels/final/."
    )


def _stem(name: str) -> str:
    return unicodedata.normalize("NFC", split_ending(name)[0])  # macOS stores accents apart from their letters


def _by_stem(directory: Path) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for path in sorted(directory.iterdir()):
        if not path.name.startswith(".") and split_ending(path.name)[1]:
            found.setdefault(_stem(path.name), []).append(path)
    return found


def _only(files: list[Path]) -> Path:
    if len(files) > 1:
        raise InputError(f"{files[0]}: {files[1].name} beside it is for the same case. Keep one of them.")
    return files[0]


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
