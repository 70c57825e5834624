import json

import numpy as np
import pytest

from imaging.scans import ORDERS, make_grid, make_values, make_volume, organs, save
from segbanana.datasets.case import Coverage
from segbanana.datasets.coverage import read_coverage, write_coverage
from segbanana.datasets.dataset_json import read_dataset_json
from segbanana.datasets.folder import read_supports
from segbanana.errors import InputError
from segbanana.imaging.io import write_segmentation
from supports.folders import NAMES, add_case, make_folder, table, write_json

LIVER, SPLEEN = make_values() == 2, make_values() == 7


def assert_organs(case):
    assert np.array_equal(case.segmentation.masks["liver"].full(), LIVER)
    assert np.array_equal(case.segmentation.masks["spleen"].full(), SPLEEN)


def test_a_plain_folder(tmp_path):
    supports = read_supports(make_folder(tmp_path / "étude 肝", ids=("p.1.2", "p.1.3")))
    assert [(case.id, case.modality) for case in supports.cases] == [("p.1.2", "CT"), ("p.1.3", "CT")]
    assert (table(supports), supports.warnings) == ({"liver": 2, "spleen": 7}, ())
    assert_organs(supports.cases[1])
    assert np.array_equal(supports.cases[1].volume.voxels, make_volume(seed=1).voxels)


def test_without_a_table_labels_are_named_after_their_values(tmp_path):
    add_case(tmp_path, "images/a.mha", "labels/a.nrrd")
    assert table(read_supports(tmp_path)) == {"label 2": 2, "label 7": 7}


def test_a_decathlon_folder_with_its_pairs_and_macos_litter(tmp_path):
    add_case(tmp_path, "imagesTr/img1.nii.gz", "labelsTr/label1.nii.gz")
    for litter in ("imagesTr/._img1.nii.gz", "labelsTr/._label1.nii.gz"):
        (tmp_path / litter).write_bytes(b"\0\5")
    pairs = [{"image": "./imagesTr/img1.nii.gz", "label": "./labelsTr/label1.nii.gz"}]
    write_json(tmp_path / "dataset.json", {"labels": NAMES, "training": pairs})
    supports = read_supports(tmp_path)
    assert_organs(*supports.cases)
    assert supports.warnings == ()


def test_an_nnunet_folder_with_two_channels_and_ignored_slices(tmp_path):
    values = make_values()
    values[:, :, 2:4] = 8
    add_case(tmp_path, "imagesTr/a_0000.nii.gz", "labelsTr/a.nii.gz", values)
    save(tmp_path / "imagesTr/a_0001.nii.gz", make_volume(seed=1).voxels)
    labels = {"background": 0, "liver": 2, "spleen": 7, "ignore": 8}
    write_json(tmp_path / "dataset.json", {"channel_names": {"0": "T2", "1": "ADC"}, "labels": labels})
    supports = read_supports(tmp_path)
    (case,) = supports.cases
    assert (table(supports), case.modality) == ({"liver": 2, "spleen": 7}, "T2")
    assert np.array_equal(case.volume.voxels, make_volume().voxels)
    assert case.coverage["liver"] == Coverage(2, frozenset({0, 1, 4, 5}))
    assert np.array_equal(case.volume.others, [make_volume(seed=1).voxels])
    assert (supports.channel_names, supports.warnings) == (("T2", "ADC"), ())


def test_a_monai_label_datastore_gives_its_current_final_labels_by_name(tmp_path):
    def entry(ext, *names):
        info = {"label_info": [{"name": name, "idx": index} for index, name in enumerate(names, 1)]}
        return {"labels": {"final": {"ext": ext, "info": info}}}

    add_case(tmp_path, "a.nii.gz", "labels/final/a.nrrd", make_values(liver=1, spleen=2))
    save(tmp_path / "labels/final/a.nii.gz", make_values(liver=2, spleen=0))
    add_case(tmp_path, "b.nii.gz", "labels/final/b.nii.gz", make_values(liver=2, spleen=1))
    add_case(tmp_path, "c.nii.gz", "labels/original/c.nii.gz")
    objects = {"a": entry(".nrrd", "liver", "spleen"), "b": entry(".nii.gz", "Spleen", "Liver"), "c": {"labels": {}}}
    write_json(tmp_path / "datastore_v2.json", {"images_dir": ".", "objects": objects})
    supports = read_supports(tmp_path)
    assert (len(supports.cases), table(supports), supports.warnings) == (2, {"liver": 1, "spleen": 2}, ())
    for case in supports.cases:
        assert_organs(case)


def test_segments_are_matched_by_name_and_take_the_tables_values(tmp_path):
    volume = make_volume(seed=1)
    make_folder(tmp_path)
    (tmp_path / "labels/b.nii.gz").unlink()
    write_segmentation(organs(volume.grid, liver=7, spleen=1), tmp_path / "labels/b.seg.nrrd", volume)
    assert np.array_equal(read_supports(tmp_path).cases[1].segmentation.flatten(), make_values())


def test_what_was_left_out_or_has_no_name_is_said_without_a_path(tmp_path):
    make_folder(tmp_path, ids="abcde")
    (tmp_path / "images/b.nii.gz").unlink()
    (tmp_path / "labels/c.nii.gz").unlink()
    save(tmp_path / "labels/d.nii.gz", make_values(liver=0, spleen=0))
    save(tmp_path / "labels/e.nii.gz", make_values(spleen=9))
    supports = read_supports(tmp_path)
    assert [case.id for case in supports.cases] == ["a", "e"]
    said = " ".join(supports.warnings)
    for words in ("an image were left out: b.nii.gz", "a label were left out: c", "d has nothing", "not name: 9"):
        assert words in said
    assert str(tmp_path) not in said


def test_the_digest_follows_content_and_not_storage(tmp_path):
    def digest():
        return read_supports(tmp_path / "one").cases[0].digest

    make_folder(tmp_path / "one")
    first, second = read_supports(make_folder(tmp_path / "two", ids="xy", ending=".mha")).cases
    assert digest() == first.digest != second.digest
    order = ORDERS[21]
    save(tmp_path / "one/labels/a.nii.gz", order.apply(make_values()), order.apply_to_grid(make_grid()))
    assert digest() == first.digest
    save(tmp_path / "one/labels/a.nii.gz", np.roll(make_values(), 1, axis=0))
    assert digest() != first.digest


def test_merging_replaces_a_corrected_case_and_keeps_a_namesake(tmp_path):
    add_case(tmp_path / "new", "images/a.nii", "labels/a.nii", make_values(liver=2, spleen=0))
    add_case(tmp_path / "new", "images/b.nii", "labels/b.nii", make_values(liver=0, spleen=1), seed=9)
    write_json(tmp_path / "new/dataset.json", {"labels": {"1": "Liver", "2": "kidney"}})
    merged = read_supports(make_folder(tmp_path / "old")).merge(read_supports(tmp_path / "new"))
    assert table(merged) == {"liver": 2, "spleen": 7, "kidney": 1}
    covered = {case.id: list(case.coverage) for case in merged.cases}
    assert covered == {"a": ["kidney"], "b": ["liver", "spleen"], "b (2)": ["liver"]}
    assert "so kidney has 1" in merged.warnings[0]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: folder.rename(folder.with_name("moved")), "no such folder"),
        (lambda folder: (folder / "labels").rename(folder / "other"), "not a supports folder"),
        (lambda folder: (folder / "images/a.nii.gz").unlink(), "has an image with the same name"),
        (lambda folder: save(folder / "labels/a.nrrd", make_values()), "for the same case"),
        (lambda folder: save(folder / "labels/a.nii.gz", 0 * make_values()), "every labelmap in it is empty"),
        (lambda folder: save(folder / "labels/a.nii.gz", make_values((12, 10, 5))), "a.nii.gz: its grid is"),
        (lambda folder: (folder / "images/a.nii.gz").write_bytes(b"junk"), "a.nii.gz: it does not start"),
        (lambda folder: write_json(folder / "datastore_v2.json", {"objects": [1]}), "not a MONAI Label index"),
    ],
)
def test_an_unusable_folder_is_refused(tmp_path, spoil, cause):
    spoil(make_folder(tmp_path / "supports", ids="a"))
    with pytest.raises(InputError, match=cause):
        read_supports(tmp_path / "supports")


def test_a_plain_labelmap_says_nothing_about_labels_that_it_lacks(tmp_path):
    save(make_folder(tmp_path) / "labels/a.nii.gz", make_values(spleen=0))
    assert read_supports(tmp_path).cases[0].coverage == {"liver": Coverage()}


def test_a_coverage_file_limits_a_label_to_slices_or_declares_it_absent(tmp_path):
    coverage = {"liver": Coverage(2, frozenset({0, 4})), "kidney": Coverage()}
    path = make_folder(tmp_path) / "labels/a.coverage.json"
    write_coverage(path, coverage)
    stored = {"version": 1, "labels": {"liver": {"axis": 2, "slices": [0, 4]}, "kidney": "all"}}
    assert (json.loads(path.read_text()), read_coverage(path)) == (stored, coverage)
    supports = read_supports(tmp_path)
    assert supports.cases[0].coverage == coverage
    assert supports.cases[0].segmentation.masks["kidney"].count == 0
    assert "unused: spleen" in supports.warnings[0]


@pytest.mark.parametrize(
    ("version", "labels", "cause"),
    [
        (2, {}, 'expected "version": 1, got 2'),
        (1, ["liver"], 'no "labels" table'),
        (1, {"liver": "all", "Liver": "all"}, "given twice"),
        (1, {"liver": {"axis": 3, "slices": [0]}}, "malformed"),
        (1, {"liver": {"axis": 2, "slices": [-1]}}, "malformed"),
        (1, {"liver": {"axis": 2, "slices": [6]}}, "ends at 5"),
    ],
)
def test_a_wrong_coverage_file_is_refused(tmp_path, version, labels, cause):
    write_json(make_folder(tmp_path) / "labels/a.coverage.json", {"version": version, "labels": labels})
    with pytest.raises(InputError, match=f"a.coverage.json: .*{cause}"):
        read_supports(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "labels",
    [
        '{"7": "rétine", "0": "background", "2": "liver"}',
        '{"background": 0, "rétine": 7, "liver": 2}',
        '{"rétine": "7", " liver ": [2]}',
        '{"7.0": " rétine", " 2": "liver"}',
        '{"7": "rétine\\u0000", "2": "liver\\u00a0"}',
    ],
)
def test_label_tables_as_people_write_them(tmp_path, labels, encoding):
    (tmp_path / "dataset.json").write_text(f'{{"Labels": {labels}}}\r\n', encoding=encoding)
    assert list(read_dataset_json(tmp_path / "dataset.json").names.items()) == [(2, "liver"), (7, "rétine")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"labels": {"1": "liver",}}', "not valid JSON at line 1"),
        (b'{"labels": {"1": "r\xe9tine"}}', "not in UTF-8"),
        (b"[]", "expected a JSON object"),
        (b'{"name": "liver"}', 'no "labels" table'),
        (b'{"labels": {"1": "liver", "1": "spleen"}}', "given twice"),
        (b'{"labels": {"liver": 1, "spleen": 1}}', "is both"),
        (b'{"labels": {"liver": 1.5}}', "not a name and a whole number"),
        (b'{"labels": {"1": "background"}}', "must be 0"),
        (b'{"labels": {"whole tumour": [0, 2]}}', "not a list of whole numbers"),
        (b'{"labels": {"a": [1, 2], "b": 2}, "regions_class_order": [1]}', "one value from 1 for each"),
        (b'{"labels": {"a": 1}, "colours": {"a": "red"}}', "colour of .a. is malformed"),
        (b'{"labels": {"a": 1}, "colours": {"a": "#ff0000", "b": [255, 0, 0]}}', "has the colour of"),
        (b'{"labels": {"a": 1}, "cases": {"a": {"fram": 2}}}', "malformed"),
        (b'{"labels": {"a": 1}, "cases": {"a": {"frame": -1}}}', "malformed"),
    ],
)
def test_an_ambiguous_label_table_is_refused(tmp_path, content, cause):
    (tmp_path / "dataset.json").write_bytes(content)
    with pytest.raises(InputError, match=f"dataset.json: .*{cause}"):
        read_dataset_json(tmp_path / "dataset.json")
