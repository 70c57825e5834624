"""A result put together without any model, for tests of what happens to results."""

import numpy as np

from segbanana import __version__
from segbanana.imaging.grid import Grid
from segbanana.imaging.labels import Label
from segbanana.imaging.segmentation import Mask, Segmentation
from segbanana.imaging.volume import Volume
from segbanana.session.result import Result

LABELS = (Label("liver", 2), Label("spleen", 7))


def fixed_result(qualities=(None, 0.9, 0.4, 0.6, None), labels=LABELS, name="scan.nii.gz", **report):
    """Axial slices with one box a label, side by side, on each slice whose quality is not None."""
    shape = (24, 20, len(qualities))
    grid = Grid(shape, np.diag([1.0, 1.5, 4.0, 1.0]))
    present = np.array([quality is not None for quality in qualities])
    voxels, masks = np.random.default_rng(0).integers(0, 50, shape).astype(np.int16), {}
    for place, label in enumerate(labels):
        full = np.zeros(shape, dtype=bool)
        full[2 + 10 * place : 9 + 10 * place, 4:12, present] = True
        voxels[full] += 100
        masks[label.name] = Mask.crop(full)
    segmentation = Segmentation(grid, tuple(labels), masks)
    return Result(Volume(voxels, grid, name), segmentation, report_for(segmentation, qualities, name) | report)


def report_for(segmentation, qualities, name):
    names, millilitres = list(segmentation.masks), segmentation.grid.voxel_ml
    return {
        "schema": 1,
        "complete": True,
        "warnings": [],
        "summary": f"Found {' and '.join(names)}.",
        "calibrated": False,
        "image": name,
        "labels": {label.name: label.value for label in segmentation.labels},
        "quality": dict.fromkeys(names, 0.75),
        "volumes_ml": {name: millilitres and mask.count * millilitres for name, mask in segmentation.masks.items()},
        "slice_axis": 2,
        "slices": [_slice(segmentation, index, quality) for index, quality in enumerate(qualities)],
        "provenance": {"version": __version__, "engine": "local", "models": {}, "supports": {}},
        "settings": {},
        "usage": {},
        "trace": [],
    }


def _slice(segmentation, index, quality):
    status = "empty" if quality is None else "predicted"
    return {
        "index": index,
        "position": segmentation.grid.to_lps([0, 0, index]).tolist(),
        "quality": quality,
        "diagnosis": "Nothing here." if quality is None else f"Diagnosis of slice {index}.",
        "labels": {name: {"status": status, "quality": quality, "findings": []} for name in segmentation.masks},
        "supports": [] if quality is None else [{"case": "case1", "index": index + 10}],
    }
