"""Which image a mask belongs to, by their names. Supports and measurements both pair by this rule."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from segbanana.datasets.dataset_json import Dataset
from segbanana.imaging.io.endings import stem_of

Files = Mapping[str, list[Path]]
"""By stem."""
_LABEL_SUFFIX = re.compile(r"[_-](masks?|seg|segmentation|labels?|gt)$", re.IGNORECASE)
_CHANNEL = re.compile(r"_\d{4}$")


def image_of(
    stem: str, mask: Path, images: Files, dataset: Dataset, channel: int | None, *, corrections: bool = False
) -> str | None:
    """The image's stem: as dataset.json lists it, or the mask's own, or with nnU-Net's channel, or less a suffix."""
    listed = stem_of(dataset.images_by_label.get(mask.name, ""))
    with_channel = f"{stem}_{dataset.choice(stem, channel).channel or 0:04}"
    names = (listed, stem, with_channel, *meanings(stem, corrections=corrections))
    return next((name for name in names if name in images and images[name] != [mask]), None)


def meanings(stem: str, *, corrections: bool) -> tuple[str, ...]:
    """The images' stems that a mask's may stand for. Slicer saves `corrections` as case.nii.gz.seg.nrrd."""
    bare = stem_of(stem) if corrections else stem
    return stem, bare, _LABEL_SUFFIX.sub("", bare)


def case_of(image: str, masks: Collection[str]) -> str:
    """An image's stem, less nnU-Net's channel if a mask has the rest."""
    return case if (case := _CHANNEL.sub("", image)) in masks else image


def unpaired(images: Files, used: Collection[str], cases: Collection[str]) -> list[str]:
    """The images without a mask: those that are neither `used` nor another channel of `cases`."""
    return [stem for stem in images if stem not in used and case_of(stem, cases) not in cases]
