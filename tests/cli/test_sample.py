import dataclasses
import json
import runpy
from pathlib import Path

import numpy as np
import pytest

from segbanana import InputError
from segbanana.cli.sample import DRAWN_SLICES, LABELS, Sample
from segbanana.datasets.folder import read_supports
from segbanana.imaging.io import read_segmentation, read_volume, write_segmentation
from segbanana.imaging.segmentation import Mask
from tiny_chest import write_chest


def test_the_demo_is_scored_only_on_slices_it_was_not_shown(tmp_path):
    sample = Sample.prepare(tmp_path / "demo")
    drawn = read_segmentation(sample.drawn, read_volume(sample.image))

    assert sample.shown == list(DRAWN_SLICES)
    assert sample.score(drawn) == dict.fromkeys(LABELS, 0)
    assert set(sample.score(sample.reference).values()) == {1}


def test_the_demo_keeps_what_the_user_drew_since(tmp_path):
    sample = Sample.prepare(tmp_path)
    volume = read_volume(sample.image)
    drawn, more = read_segmentation(sample.drawn, volume), np.zeros(volume.grid.shape)
    more[30:40, 50:60, 18] = 1
    write_segmentation(
        dataclasses.replace(drawn, masks={**drawn.masks, LABELS[0]: Mask.crop(more)}), sample.drawn, volume
    )

    assert 18 in Sample.prepare(tmp_path).shown


def test_the_demo_needs_a_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Choose a folder with -o"):
        Sample.prepare(tmp_path / "file")


def test_a_decathlon_task_is_set_out_as_supports_and_other_cases_as_queries(tmp_path):
    chest, task, names = write_chest(tmp_path / "chest"), tmp_path / "task", [f"case{n}.nii.gz" for n in range(9)]
    for kind, source in {"imagesTr": "studies/chest.nii.gz", "labelsTr": "truth.nii.gz"}.items():
        (task / kind).mkdir(parents=True)
        for name in names:
            (task / kind / name).write_bytes((chest / source).read_bytes())
    description = json.loads((chest / "supports/dataset.json").read_text())
    description["training"] = [{"image": f"./imagesTr/{name}", "label": f"./labelsTr/{name}"} for name in names]
    (task / "dataset.json").write_text(json.dumps(description))

    script = runpy.run_path(str(Path(__file__).parents[2] / "sample_data/fetch_hippocampus.py"))
    script["set_out"](task, tmp_path / "out")

    supports, queries = (read_supports(tmp_path / "out" / part) for part in ("supports", "queries"))
    assert (len(supports.cases), len(queries.cases)) == (5, 3)
    assert not {case.id for case in supports.cases} & {case.id for case in queries.cases}
    assert [label.name for label in supports.labels] == ["right lung", "left lung"]
