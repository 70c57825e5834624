"""Make supports folders."""

import json

from imaging.scans import make_values, make_volume, save

NAMES = {"0": "background", "2": "liver", "7": "spleen"}


def write_json(path, content):
    path.write_text(json.dumps(content), encoding="utf-8")
    return path


def add_case(folder, image, label, values=None, seed=0):
    save(folder / image, make_volume(seed=seed).voxels)
    save(folder / label, make_values() if values is None else values)


def make_folder(folder, ids=("a", "b"), ending=".nii.gz"):
    for seed, id in enumerate(ids):
        add_case(folder, f"images/{id}{ending}", f"labels/{id}{ending}", seed=seed)
    write_json(folder / "dataset.json", {"modality": {"0": "CT"}, "labels": NAMES})
    return folder


def table(supports):
    return {label.name: label.value for label in supports.labels}
