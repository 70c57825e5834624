"""The demo's scan: the chest CT that the slicerio package ships, with its segmentation as the reference."""

import shutil
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import numpy as np

from segbanana.atomic import atomic_path
from segbanana.errors import InputError
from segbanana.imaging.io import read_segmentation, read_volume, write_segmentation
from segbanana.imaging.segmentation import Mask, Segmentation, dice

LABELS = ("right lung", "left lung", "thoracic vertebral column")
DRAWN_SLICES = (10, 15, 22, 29)


@dataclass(frozen=True)
class Sample:
    image: Path
    drawn: Path
    reference: Segmentation
    shown: list[int]
    """The slices, along K, that hold any drawing."""

    @classmethod
    def prepare(cls, folder: Path) -> "Sample":
        """Put the scan and the drawn slices in `folder`. Files already there stay: someone may have drawn more."""
        source = Path(str(resources.files("slicerio"))) / "data"
        image, drawn = folder / "chest-ct.nrrd", folder / "drawn.seg.nrrd"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if not image.exists():
                with atomic_path(image) as temporary:
                    shutil.copyfile(source / "CTChest4.nrrd", temporary)
        except OSError as error:
            raise InputError(f"{folder} cannot be written: {error.strerror}. Choose a folder with -o.") from error
        volume = read_volume(image)
        reference = read_segmentation(source / "Segmentation.seg.nrrd", volume)
        if not drawn.exists():
            write_segmentation(_keep_drawn_slices(reference), drawn, volume)
        shown = np.flatnonzero(read_segmentation(drawn, volume).flatten().any(axis=(0, 1)))
        return cls(image, drawn, reference, [int(index) for index in shown])

    def absent(self) -> dict[str, list[int]]:
        """The shown slices that lack a label. The thoracic spine runs on into the lumbar with no edge to see."""
        drawn = read_segmentation(self.drawn, read_volume(self.image)).masks
        lacking = {
            name: [k for k in DRAWN_SLICES if not drawn[name].full()[:, :, k].any()] for name in LABELS if name in drawn
        }
        return {name: indices for name, indices in lacking.items() if indices}

    def score(self, result: Segmentation) -> dict[str, float]:
        """Each label's Dice against the reference, over the slices that were not shown."""
        return {
            name: dice(*(np.delete(each.masks[name].full(), self.shown, axis=2) for each in (result, self.reference)))
            for name in result.masks
            if name in self.reference.masks
        }


def _keep_drawn_slices(reference: Segmentation) -> Segmentation:
    keep = np.isin(np.arange(reference.grid.shape[2]), DRAWN_SLICES)
    labels = tuple(label for label in reference.labels if label.name in LABELS)
    masks = {label.name: Mask.crop(reference.masks[label.name].full() & keep) for label in labels}
    return Segmentation(reference.grid, labels, masks)
