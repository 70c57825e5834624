"""One real network, fitted to the phantoms once for each run of the tests."""

import os

import nibabel as nib
from filelock import FileLock

from imaging.scans import nibabel_image
from phantoms import patient, supports
from segbanana import train

STEPS = 100


def fitted_model(tmp_path_factory):
    """Its folder. Parallel workers share it, so a test that changes it must take a copy."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "phantom-model"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            train(supports(1, 2, 3), output=folder, steps=STEPS)
    return folder


def write_supports(folder, *seeds):
    for seed in seeds:
        scan, truth = patient(seed)
        for name, array in {"images": scan.voxels, "labels": truth.flatten()}.items():
            (folder / name).mkdir(parents=True, exist_ok=True)
            nib.save(nibabel_image(array, scan.grid), folder / name / f"case{seed}.nii.gz")
    (folder / "dataset.json").write_text('{"labels": {"3": "bright", "7": "dark"}}')
    return folder
