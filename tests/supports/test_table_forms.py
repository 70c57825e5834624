"""The forms in which people and other tools write dataset.json and coverage files."""

import json

import pytest

from segbanana.datasets.coverage import read_coverage
from segbanana.datasets.dataset_json import read_dataset_json
from segbanana.errors import InputError


def saved(tmp_path, content):
    (path := tmp_path / "table.json").write_text(json.dumps(content))
    return path


def test_what_other_tools_write_is_understood_or_passed_over(tmp_path):
    content = {
        "Labels": {"+1": "2", "1.0": "liver\u00a0"},
        "modality": {},
        "channel_names": {"0": "CT", "1": 7},
        "training": ["a.nii", {"image": ["x", "y"], "label": "z"}, {"image": ".\\i\\a.nii", "label": "./l/b.nii"}],
        "colors": {"liver": " FF8000"},
        "cases": {"a.nii.gz": {"Series": 3, "FRAME": "1"}},
    }
    dataset = read_dataset_json(saved(tmp_path, content))
    assert (dataset.names, dataset.modalities) == ({1: "liver", 2: "+1"}, ("CT", None))
    assert (dataset.images_by_label, dataset.colours) == ({"b.nii": "a.nii"}, {(255, 128, 0): "liver"})
    assert (dataset.choices["a"].series, dataset.choices["a"].frame) == ("3", 1)
    assert not read_dataset_json(saved(tmp_path, {"cases": 12, "training": 12, "colours": "jet"})).labels


@pytest.mark.parametrize(
    ("read", "content", "words"),
    [
        (read_dataset_json, {"labels": ["liver"]}, 'no "labels" table'),
        (read_dataset_json, {"labels": {}, "colours": {"liver": [1, 2, True]}}, 'colour of "liver"'),
        (read_dataset_json, {"cases": {"a": {"frame": True}}}, "'frame': True"),
        (read_coverage, {"version": "1", "labels": 3}, 'got "1"'),
        (read_coverage, {"version": 1, "labels": {"liver": {"axis": 2, "slices": [True]}}}, 'entry for "liver"'),
    ],
)
def test_a_malformed_entry_is_named(tmp_path, read, content, words):
    with pytest.raises(InputError, match=words):
        read(saved(tmp_path, content))
