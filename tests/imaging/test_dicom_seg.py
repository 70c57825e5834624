import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from imaging.dicoms import GRID, PATIENT, VOXELS, tilted, write_cine, write_enhanced, write_series
from imaging.scans import ORDERS, itk_grid, make_grid, make_segmentation, make_values, make_volume, organs
from segbanana.errors import InputError
from segbanana.imaging.io import check_writable_format, read_segmentation, read_volume, write_segmentation
from segbanana.imaging.io.dicom import cielab
from segbanana.imaging.volume import Volume

VALUES = make_values(liver=1, spleen=2)
FRAMES = [make_volume(seed=seed).voxels for seed in range(3)]


@pytest.fixture
def scan(tmp_path):
    return read_volume(write_series(tmp_path / "series"))


@pytest.fixture
def seg(tmp_path, scan):
    assert write_segmentation(organs(GRID, liver=1, spleen=2), tmp_path / "seg.dcm", scan) == []
    return tmp_path / "seg.dcm"


@pytest.mark.parametrize("shape", [(12, 10, 6), (13, 11, 6)])
@pytest.mark.parametrize(("tilt", "places"), [(False, range(6)), (True, [0, 1, 1.3, 4, 6, 9])])
def test_each_frame_lies_on_and_refers_to_its_source_slice(tmp_path, shape, tilt, places):
    grid, values = make_grid(shape), np.random.default_rng(0).integers(0, 3, shape)
    folder = write_series(tmp_path / "series", make_volume(grid).voxels, tilted(grid) if tilt else grid, places)
    volume = read_volume(folder)
    drawn = make_segmentation(volume.grid, liver=(1, values == 1), spleen=(2, values == 2))
    write_segmentation(drawn, tmp_path / "seg.dcm", volume)
    seg, sources = (
        pydicom.dcmread(tmp_path / "seg.dcm"),
        {x.SOPInstanceUID: x for x in map(pydicom.dcmread, folder.iterdir())},
    )
    assert seg.NumberOfFrames == 12
    for pixels, group in zip(seg.pixel_array, seg.PerFrameFunctionalGroupsSequence, strict=True):
        source = sources[group.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID]
        assert np.allclose(group.PlanePositionSequence[0].ImagePositionPatient, source.ImagePositionPatient)
        number = group.SegmentIdentificationSequence[0].ReferencedSegmentNumber
        assert np.array_equal(pixels.T, values[:, :, 90 - source.InstanceNumber] == number)
    (series,) = seg.ReferencedSeriesSequence
    assert {item.ReferencedSOPInstanceUID for item in series.ReferencedInstanceSequence} == sources.keys()
    assert (series.SeriesInstanceUID, seg.PatientName) == (source.SeriesInstanceUID, PATIENT)
    assert (seg.StudyInstanceUID, seg.FrameOfReferenceUID) == (source.StudyInstanceUID, source.FrameOfReferenceUID)
    assert np.array_equal(read_segmentation(tmp_path / "seg.dcm", volume).flatten(), values)


def test_pydicom_seg_reads_it_back(seg):
    pydicom_seg = pytest.importorskip("pydicom_seg", reason="needs pydicom-seg, from the server extra")
    result = pydicom_seg.SegmentReader().read(pydicom.dcmread(seg))
    for number, name in enumerate(("liver", "spleen"), 1):
        image = result.segment_image(number)
        assert (result.segment_infos[number].SegmentLabel, itk_grid(image).matches(GRID)) == (name, True)
        assert np.array_equal(sitk.GetArrayFromImage(image).T, number == VALUES)


def test_overlaps_empty_labels_names_and_colours_survive(tmp_path, scan):
    tumour, nothing = (VALUES == 1) & (VOXELS > 0), VALUES < 0
    drawn = make_segmentation(GRID, **{"肝臓": (5, VALUES == 1), "lésion": (2, tumour), "a\\b": (3, nothing)})
    renamed, renumbered = write_segmentation(drawn, tmp_path / "seg.dcm", scan)
    assert ("as a/b" in renamed, "肝臓 is 1" in renumbered) == (True, True)
    found = read_segmentation(tmp_path / "seg.dcm", scan)
    assert [label.name for label in found.labels] == ["肝臓", "lésion", "a/b"]
    for old, new in zip(drawn.labels, found.labels, strict=True):
        assert np.array_equal(found.masks[new.name].full(), drawn.masks[old.name].full())
        assert new.colour == old.display_colour


def test_a_result_with_nothing_found_is_written(tmp_path, scan):
    write_segmentation(make_segmentation(GRID, liver=(1, VALUES < 0)), tmp_path / "seg.dcm", scan)
    assert read_segmentation(tmp_path / "seg.dcm", scan).masks["liver"].count == 0


@given(st.tuples(*[st.integers(0, 255)] * 3))
def test_colours_come_back_from_cielab(colour):
    assert cielab.to_rgb(cielab.from_rgb(colour)) == colour


def test_white_has_the_cielab_value_in_the_standard():
    assert cielab.from_rgb((255, 255, 255)) == [0xFFFF, 0x8080, 0x8080]


def test_a_seg_fits_the_scan_converted_to_any_axis_order(seg):
    for order in ORDERS:
        converted = Volume(order.apply(VOXELS), order.apply_to_grid(GRID))
        assert np.array_equal(read_segmentation(seg, converted).flatten(), order.apply(VALUES))


@pytest.mark.parametrize(
    "store",
    [
        lambda path: write_cine(path, FRAMES, series_of=lambda k: 20 - k),
        lambda path: write_enhanced(path / "enhanced.dcm", FRAMES),
    ],
)
def test_a_seg_of_a_cine_refers_to_its_own_frame(tmp_path, store):
    source = store(tmp_path / "cine")
    volume = read_volume(source, frame=1)
    write_segmentation(organs(GRID, liver=1, spleen=2), tmp_path / "seg.dcm", volume)
    assert np.array_equal(read_segmentation(tmp_path / "seg.dcm", volume).flatten(), VALUES)
    with pytest.raises(InputError, match="drawn on frame 1"):
        read_segmentation(tmp_path / "seg.dcm", read_volume(source, frame=2))


def test_a_fractional_seg_is_split_at_one_half(seg, scan):
    dataset = pydicom.dcmread(seg)
    dataset.PixelData = np.where(dataset.pixel_array, 130, 120).astype(np.uint8).tobytes()
    dataset.update({"SegmentationType": "FRACTIONAL", "MaximumFractionalValue": 255})
    dataset.update({"BitsAllocated": 8, "BitsStored": 8, "HighBit": 7})
    dataset.save_as(seg)
    found = read_segmentation(seg, scan)
    assert np.array_equal(found.flatten(), VALUES)
    assert "fractions" in found.warnings[0]


def test_a_labelmap_seg_holds_segment_numbers(tmp_path, scan):
    write_segmentation(make_segmentation(GRID, a=(1, VALUES >= 0), b=(2, VALUES < 0)), tmp_path / "seg.dcm", scan)
    dataset = pydicom.dcmread(tmp_path / "seg.dcm")
    groups = dataset.PerFrameFunctionalGroupsSequence
    places = [np.linalg.solve(GRID.ijk_to_lps, [*x.PlanePositionSequence[0].ImagePositionPatient, 1]) for x in groups]
    dataset.PixelData = VALUES.T[[round(place[2]) for place in places]].astype(np.uint8).tobytes()
    dataset.update({"SegmentationType": "LABELMAP", "BitsAllocated": 8, "BitsStored": 8, "HighBit": 7})
    dataset.save_as(tmp_path / "seg.dcm")
    assert np.array_equal(read_segmentation(tmp_path / "seg.dcm", scan).flatten(), VALUES)


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_what_anonymisers_leave_does_not_stop_a_seg(tmp_path):
    odd = {"SpecificCharacterSet": "", "PatientName": "case 7", "PatientSex": "UNKNOWN", "StudyDate": "00000000"}
    volume = read_volume(write_series(tmp_path / "series", **odd, PatientID=None))
    write_segmentation(organs(GRID), tmp_path / "seg.dcm", volume)
    dataset = pydicom.dcmread(tmp_path / "seg.dcm")
    assert (dataset.PatientName, dataset.PatientSex, dataset.PatientID) == ("case 7", "UNKNOWN", "")


def test_a_seg_of_another_scan_is_refused(tmp_path, seg):
    with pytest.raises(InputError, match="does not lie on the voxels"):
        read_segmentation(seg, make_volume(make_grid(origin=(-31.5, 12.25, 81))))
    other = read_volume(write_series(tmp_path / "other", series=9, FrameOfReferenceUID="1.2.3"))
    with pytest.raises(InputError, match="drawn on another scan"):
        read_segmentation(seg, other)
    with pytest.raises(InputError, match="DICOM CT, not a segmentation"):
        read_segmentation(tmp_path / "other" / "9-88", other)


def test_a_seg_needs_a_dicom_source_with_positions(tmp_path):
    with pytest.raises(InputError, match="is not DICOM"):
        check_writable_format(tmp_path / "seg.dcm", make_volume())
    picture = read_volume(write_series(tmp_path / "x", VOXELS[:, :, :1], ImagePositionPatient=None))
    with pytest.raises(InputError, match="lacks the positions"):
        check_writable_format(tmp_path / "seg.dcm", picture)
