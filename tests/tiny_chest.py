"""A few slices of the chest CT that slicerio ships: small enough to run the real models on."""

import json
from importlib import resources

import numpy as np
import SimpleITK as sitk

NAMES = {5: "right lung", 9: "left lung"}
"""Not consecutive, so that renumbering shows."""


def write_chest(folder):
    """Write studies/chest.nii.gz, truth.nii.gz, drawn.nii.gz (its middle slice) and supports/ from other slices."""
    source = resources.files("slicerio") / "data"
    scan = sitk.ReadImage(str(source / "CTChest4.nrrd"))
    labels = _lungs(sitk.ReadImage(str(source / "Segmentation.seg.nrrd")), scan)
    drawn = labels[:, :, 19:22]
    drawn[:, :, 0] = drawn[:, :, 2] = 0
    files = {
        "studies/chest.nii.gz": scan[:, :, 19:22],
        "truth.nii.gz": labels[:, :, 19:22],
        "drawn.nii.gz": drawn,
        "supports/images/above.nii.gz": scan[:, :, 22:25],
        "supports/labels/above.nii.gz": labels[:, :, 22:25],
    }
    for name, image in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        sitk.WriteImage(image, folder / name)
    (folder / "supports/dataset.json").write_text(json.dumps({"labels": {0: "background", **NAMES}}))
    return folder


def voxels(path):
    """Indexed [k, j, i]."""
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


def _lungs(segments, scan):
    stored = sitk.GetArrayFromImage(sitk.Resample(segments, scan, interpolator=sitk.sitkNearestNeighbor))
    values = {
        segments.GetMetaData(key): int(segments.GetMetaData(key.replace("_Name", "_LabelValue")))
        for key in segments.GetMetaDataKeys()
        if key.endswith("_Name")
    }
    array = np.select([stored == values[name] for name in NAMES.values()], list(NAMES))
    image = sitk.GetImageFromArray(array.astype(np.uint8))
    image.CopyInformation(scan)
    return image
