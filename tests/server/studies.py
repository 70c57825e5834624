"""Three-slice cases from the chest CT that slicerio ships."""

from importlib import resources

import numpy as np
import SimpleITK as sitk

from phantoms import patient
from segbanana.imaging.io import nrrd_file, read_segmentation, read_volume, write_segmentation
from segbanana.imaging.labels import Label
from segbanana.imaging.segmentation import Mask, Segmentation

LUNG = "left lung"
FIRST_SLICE = {"a": 19, "b": 22, "c": 16}
_DATA = resources.files("slicerio") / "data"


def write_cases(folder):
    """scans/X.nii.gz, truth/X.seg.nrrd with the left lung as 9, and drawn/X.seg.nrrd with its middle slice."""
    scan = sitk.ReadImage(str(_DATA / "CTChest4.nrrd"))
    lung = read_segmentation(str(_DATA / "Segmentation.seg.nrrd"), read_volume(scan)).masks[LUNG].full()
    for name in ("scans", "truth", "drawn"):
        (folder / name).mkdir()
    for case, first in FIRST_SLICE.items():
        sitk.WriteImage(scan[:, :, first : first + 3], folder / f"scans/{case}.nii.gz")
        part = lung[:, :, first : first + 3]
        write_labels(folder, case, f"truth/{case}.seg.nrrd", {LUNG: part})
        write_labels(folder, case, f"drawn/{case}.seg.nrrd", {LUNG: part & np.array([False, True, False])})
    return folder


def write_labels(folder, case, name, masks, first_value=9):
    volume = read_volume(folder / f"scans/{case}.nii.gz")
    labels = tuple(Label(label, value) for value, label in enumerate(masks, first_value))
    cropped = {label: Mask.crop(mask) for label, mask in masks.items()}
    write_segmentation(Segmentation(volume.grid, labels, cropped), folder / name, volume)
    return name


def labels_of(folder, case, path):
    return read_segmentation(folder / path, read_volume(folder / f"scans/{case}.nii.gz"))


def lung(folder, case, path=None):
    """Indexed [i, j, k]. By default the truth."""
    return labels_of(folder, case, path or f"truth/{case}.seg.nrrd").masks[LUNG].full()


def statuses(report):
    return [entry["labels"][LUNG]["status"] for entry in report["slices"]]


def write_phantoms(folder, seeds):
    """studies/pN.nrrd, and truth/pN.seg.nrrd to submit for it."""
    for name in ("studies", "truth"):
        (folder / name).mkdir(exist_ok=True)
    for seed in seeds:
        volume, truth = patient(seed)
        (scan := folder / f"studies/p{seed}.nrrd").write_bytes(nrrd_file.encode(volume.voxels, volume.grid))
        write_segmentation(truth, folder / f"truth/p{seed}.seg.nrrd", read_volume(scan))
    return folder
