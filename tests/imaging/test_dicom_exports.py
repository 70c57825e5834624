"""Series as scanners, archives and anonymisers really write them."""

import numpy as np
import pydicom
import pytest
from pydicom.uid import generate_uid

from imaging.dicoms import GRID, VOXELS, decimals, image, write, write_series
from imaging.scans import make_segmentation, make_values
from segbanana import InputError
from segbanana.imaging.io import read_frames, read_segmentation, read_volume, write_segmentation
from segbanana.imaging.windowing import is_hounsfield
from segbanana.report.measurements import label_rows

SLICES = range(GRID.shape[2])
NO_PLACE = dict.fromkeys(("ImagePositionPatient", "ImageOrientationPatient", "FrameOfReferenceUID"))


def item(**attributes):
    made = pydicom.Dataset()
    made.update(attributes)
    return made


def write_frames(folder, attributes_of):
    """Frame n is VOXELS + n. The instance numbers are in no order."""
    numbers = iter(np.random.default_rng(0).permutation(100).tolist())
    for frame in range(3):
        for k in SLICES:
            own = attributes_of(frame, k)
            dataset = image(VOXELS[:, :, k] + frame, k=k, InstanceNumber=next(numbers), Modality="MR")
            own(dataset) if callable(own) else dataset.update(own)
            write(dataset, folder / f"{dataset.InstanceNumber}.dcm")
    return folder


def siemens(b_value):
    return lambda dataset: dataset.private_block(0x19, "SIEMENS MR HEADER", create=True).add_new(0x0C, "IS", b_value)


@pytest.mark.parametrize(
    "attributes_of",
    [
        lambda n, k: {"DiffusionBValue": 500.0 * n},
        lambda n, k: siemens(500 * n),
        lambda n, k: {"DiffusionBValue": 500.0 * n, "AcquisitionTime": f"1200{(n + k) % 3:02}"},
        lambda n, k: {"DiffusionBValue": 800.0, "DiffusionGradientOrientation": [0.1 * n, 0.5, 0.5]},
        lambda n, k: {"AcquisitionTime": f"12{10 * n:02}{k:02}.5"},
        lambda n, k: {"AcquisitionTime": ("235950", "000010", "000030")[n], "SeriesTime": "235900"},
        lambda n, k: {"FrameReferenceTime": 9000 * n},
        lambda n, k: {"EchoTime": 2.4 * (n + 1), "TriggerTime": (n + k) % 3},
        lambda n, k: {"InversionTime": 100 * n},
        lambda n, k: {"TemporalPositionIdentifier": n + 1},
        lambda n, k: {"ImageType": ["DERIVED", "PRIMARY", ("F", "IP", "W")[n]]},
    ],
)
def test_each_frame_is_one_volume(tmp_path, attributes_of):
    frames = read_frames(write_frames(tmp_path, attributes_of))
    assert [np.unique(each.voxels - VOXELS).tolist() for each in frames] == [[0], [1], [2]]


@pytest.mark.parametrize(
    ("attributes_of", "words"),
    [
        (lambda n, k: {}, "no time, phase, echo or b-value tells them apart"),
        (lambda n, k: {"DiffusionBValue": 500.0 * (n + (n == k == 2))}, "do not all have the same"),
    ],
)
def test_frames_that_cannot_be_told_apart_are_refused(tmp_path, attributes_of, words):
    with pytest.raises(InputError, match=words):
        read_frames(write_frames(tmp_path, attributes_of))


def one_slice_again(folder):
    write(image(VOXELS[:, :, 2], k=2, InstanceNumber=7), write_series(folder) / "again")


def the_series_again(folder):
    write_series(write_series(folder), prefix="again", SeriesInstanceUID=generate_uid())


def a_uid_for_each_slice(folder):
    for k in SLICES:
        write(image(VOXELS[:, :, k], k=k, SeriesInstanceUID=generate_uid()), folder / str(k))


def one_plain_file(folder):
    write(image(VOXELS, NumberOfFrames=6, SliceThickness=3), folder / "scan")


def another_gap_stated(folder):
    write_series(folder, SpacingBetweenSlices=1.5)


@pytest.mark.parametrize(
    ("export", "words"),
    [
        (one_slice_again, "copies were left out"),
        (the_series_again, "copies were left out"),
        (a_uid_for_each_slice, "series UID of its own"),
        (one_plain_file, "thickness of 3 mm was assumed"),
        (another_gap_stated, "Their positions were used"),
    ],
)
def test_an_odd_export_gives_the_scan_and_says_what_was_done(tmp_path, export, words):
    export(tmp_path)
    volume = read_volume(tmp_path)
    (warning,) = volume.warnings
    assert (volume.grid.matches(GRID), np.array_equal(volume.voxels, VOXELS), words in warning) == (True,) * 3


def test_two_series_with_other_pixels_stay_two(tmp_path):
    write_series(write_series(tmp_path), VOXELS + 1, prefix="other", SeriesInstanceUID=generate_uid())
    with pytest.raises(InputError, match="holds 2 series"):
        read_volume(tmp_path)


@pytest.mark.parametrize("gap", [3, -3])
def test_nuclear_medicine_keeps_its_place_and_the_sign_of_its_gap(tmp_path, gap):
    first, order = (0, slice(None)) if gap > 0 else (5, slice(None, None, -1))
    place = item(
        ImagePositionPatient=decimals(GRID.to_lps((0, 0, first))),
        ImageOrientationPatient=decimals(GRID.directions[:, :2].T),
    )
    stated = {"NumberOfFrames": 6, "SpacingBetweenSlices": gap, "SliceVector": [1, 2, 3, 4, 5, 6], **NO_PLACE}
    volume = read_volume(
        write(image(VOXELS[:, :, order], Modality="NM", DetectorInformationSequence=[place], **stated), tmp_path / "nm")
    )
    assert np.array_equal(volume.voxels, VOXELS[:, :, order])
    assert volume.to_lps((0, 0, 5)) == pytest.approx(GRID.to_lps((0, 0, 5 - first)), abs=1e-4)


@pytest.mark.parametrize(("scales", "area"), [([(0.02, 0.03)], 0.72), ([(0.02, 0.03), (0.01, 0.01)], None)])
def test_an_ultrasound_region_gives_the_area_unless_another_contradicts_it(tmp_path, scales, area):
    units = {"RegionSpatialFormat": 1, "PhysicalUnitsXDirection": 3, "PhysicalUnitsYDirection": 3}
    regions = [item(**units, PhysicalDeltaX=x, PhysicalDeltaY=y) for x, y in scales]
    picture = image(VOXELS[:, :, 0], Modality="US", PixelSpacing=None, SequenceOfUltrasoundRegions=regions, **NO_PLACE)
    volume = read_volume(write(picture, tmp_path / "us"))
    (row,) = label_rows("us", volume, make_segmentation(volume.grid, cyst=(1, make_values()[:, :, :1] == 2)))
    assert (row["max_area_mm2"], bool(volume.warnings)) == (pytest.approx(area), area is None)


def edited_seg(tmp_path, edit, scan):
    values = make_values()[:, :, : scan.grid.shape[2]]
    write_segmentation(make_segmentation(scan.grid, a=(1, values == 2), b=(2, values == 7)), tmp_path / "seg.dcm", scan)
    edit(seg := pydicom.dcmread(tmp_path / "seg.dcm"))
    seg.save_as(tmp_path / "seg.dcm")
    return tmp_path / "seg.dcm"


def test_two_segments_of_one_name_stay_two(tmp_path):
    scan = read_volume(write_series(tmp_path / "scan"))
    path = edited_seg(tmp_path, lambda seg: setattr(seg.SegmentSequence[1], "SegmentLabel", "A"), scan)
    assert {name: mask.count for name, mask in read_segmentation(path, scan).masks.items()} == {"a": 24, "A (2)": 6}


def test_a_seg_without_positions_lies_on_the_image_that_it_names(tmp_path):
    def unplaced(seg):
        del seg.SharedFunctionalGroupsSequence[0].PlaneOrientationSequence
        for group in seg.PerFrameFunctionalGroupsSequence:
            del group.PlanePositionSequence

    placed = image(VOXELS[:, :, 0], Modality="MG")
    path = edited_seg(tmp_path, unplaced, read_volume(write(placed, tmp_path / "placed")))
    scan, other = (
        read_volume(write(image(VOXELS[:, :, 0], Modality="MG", SOPInstanceUID=uid, **NO_PLACE), tmp_path / "view"))
        for uid in (placed.SOPInstanceUID, generate_uid())
    )
    assert np.array_equal(read_segmentation(path, scan).masks["a"].full(), make_values()[:, :, :1] == 2)
    with pytest.raises(InputError, match="refers to another image"):
        read_segmentation(path, other)


def test_a_seg_has_the_code_side_and_colour_of_a_known_structure(tmp_path):
    scan, values = read_volume(write_series(tmp_path / "scan")), make_values()
    labels = {"Kidney_L": (1, values == 2), "liver lesion": (2, values == 7)}
    write_segmentation(make_segmentation(GRID, **labels), tmp_path / "seg.dcm", scan)
    kidney, lesion = (
        x.SegmentedPropertyTypeCodeSequence[0] for x in pydicom.dcmread(tmp_path / "seg.dcm").SegmentSequence
    )
    assert (kidney.CodeValue, kidney.SegmentedPropertyTypeModifierCodeSequence[0].CodeMeaning) == ("64033007", "Left")
    assert lesion.CodeMeaning == "Tissue"


@pytest.mark.parametrize(("modality", "voxels", "expected"), [("CT", VOXELS // 10, True), ("MR", VOXELS, False)])
def test_the_files_own_modality_decides_the_window(tmp_path, modality, voxels, expected):
    assert is_hounsfield(read_volume(write_series(tmp_path, voxels, Modality=modality))) == expected
