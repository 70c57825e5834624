"""Structure sets: real ones beside their authors' masks, and ours, read back by us and by another library."""

import os
from pathlib import Path

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays

from cohort.exports import assert_private, run
from imaging.dicoms import PATIENT_ID, tilted, write_series
from imaging.scans import make_grid, make_segmentation, make_volume
from segbanana import InputError
from segbanana.datasets.folder import read_supports
from segbanana.imaging.io import read_segmentation, read_volume, write_segmentation
from segbanana.imaging.io.dicom.contours import filled, outlines

GRID = make_grid((40, 36, 6))
VOXELS = make_volume(GRID).voxels
RING, PIECES = np.zeros((2, *GRID.shape), bool)
RING[0:30, 4:30, 1:5], RING[8:22, 10:24, 1:5], RING[12:18, 14:20, 2] = True, False, True
PIECES[25:34, 2:12, 0:3], PIECES[30:40, 26:36, 2:6] = True, True


def written(folder, grid=GRID, name="pieces", **options):
    scan = read_volume(write_series(folder / "scan", VOXELS, grid, **options))
    labels = make_segmentation(scan.grid, ring=(3, RING), **{name: (8, PIECES)})
    assert write_segmentation(labels, folder / "case.rtstruct.dcm", scan) == []
    return scan, folder / "case.rtstruct.dcm"


def edited(path, edit):
    edit(dataset := pydicom.dcmread(path))
    dataset.save_as(path)
    return path


@given(arrays(bool, (7, 6)))
def test_outlines_fill_to_the_same_pixels(pixels):
    assert np.array_equal(filled(outlines(pixels), pixels.shape), pixels)


@pytest.mark.parametrize("options", [{}, {"grid": tilted(GRID)}, {"places": [0, 1, 2, 4, 5.5, 7]}])
def test_holes_pieces_and_overlaps_survive_on_an_oblique_series(tmp_path, options):
    scan, path = written(tmp_path, **options)
    found = read_segmentation(path, scan)
    assert ([(x.name, x.value) for x in found.labels], found.warnings) == ([("ring", 3), ("pieces", 8)], ())
    assert np.array_equal([mask.full() for mask in found.masks.values()], [RING, PIECES])


def test_another_library_finds_the_same_voxels(tmp_path):
    parser = pytest.importorskip("dicompylercore.dicomparser", exc_type=ImportError)
    from dicompylercore.dvhcalc import get_contour_mask

    grid = make_grid(GRID.shape, degrees=(0, 0, 0))
    theirs, found = parser.DicomParser(str(written(tmp_path, grid)[1])), np.zeros(GRID.shape, bool)
    assert [each["name"] for each in theirs.GetStructures().values()] == ["ring", "pieces"]
    centres = grid.to_lps([(i, j, 0) for j in range(36) for i in range(40)])[:, :2]
    for z, contours in theirs.GetStructureCoordinates(3).items():
        for each in contours:
            inside = get_contour_mask(
                {"lut": (range(40), range(36)), "x_lut_index": 0}, None, centres, [x[:2] for x in each["data"]]
            )
            found[:, :, round((float(z) - 80) / 3)] ^= inside.T
    assert np.array_equal(found, RING)


@pytest.mark.parametrize(("folder", "voxels"), [("rtstruct_lung_ct", 125_256), ("rtstruct_sarcoma_mr", 11_450)])
def test_a_real_one_gives_its_authors_mask(folder, voxels):
    if not (folder := Path(os.environ.get("SEGBANANA_DATA", "absent"), "files", folder)).is_dir():
        pytest.skip("needs SEGBANANA_DATA")
    for scan in (read_volume(folder / "image"), read_volume(folder / "mask.nii.gz")):
        ours, theirs = (
            read_segmentation(folder / name, scan).flatten() > 0 for name in ("rtstruct.dcm", "mask.nii.gz")
        )
        assert (ours.sum(), np.array_equal(ours, theirs)) == (voxels, True)


def test_points_copies_and_skipped_slices_are_dealt_with(tmp_path):
    def edit(dataset):
        ring, pieces = (each.ContourSequence for each in dataset.ROIContourSequence)
        ring.append(ring[0])
        for each in pieces:
            each.ContourGeometricType = "POINT"

    scan, path = written(tmp_path)
    found = read_segmentation(edited(path, edit), scan)
    assert (list(found.masks), np.array_equal(found.masks["ring"].full(), RING)) == (["ring"], True)
    assert "pieces is a point or a line" in found.warnings[0]
    write_segmentation(make_segmentation(GRID, sparse=(1, PIECES & (np.arange(6) % 2 == 1))), path, scan)
    assert "only on separate slices" in read_segmentation(path, scan).warnings[0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"places": np.arange(6) + 0.5}, "between the slices"),
        ({"places": np.arange(6) + 20}, "lie outside"),
        ({"series": 5, "FrameOfReferenceUID": "1.2.3"}, "drawn on another scan"),
    ],
)
def test_contours_of_another_scan_are_refused(tmp_path, options, words):
    with pytest.raises(InputError, match=words):
        read_segmentation(written(tmp_path)[1], read_volume(write_series(tmp_path / "other", VOXELS, GRID, **options)))


@pytest.mark.parametrize(("places", "slices"), [(None, range(6)), ([0, 1, 2, 3, 6, 7], [0, 1, 2, 3, 3, 4, 4, 5])])
def test_import_makes_a_supports_folder_that_names_nobody(tmp_path, monkeypatch, places, slices):
    monkeypatch.chdir(tmp_path)
    written(tmp_path / "pacs", name=f"GTV {PATIENT_ID}", places=places)
    done = run("import", "pacs", "-o", "study")
    assert (done.exit_code, "with an RTSTRUCT" in done.output) == (0, True)
    (case,) = read_supports(Path("study")).cases
    assert_private(done.output + " ".join(case.coverage))
    assert np.array_equal(
        [mask.full() for mask in case.segmentation.masks.values()], [RING[..., slices], PIECES[..., slices]]
    )
    case.label_file.unlink()
    assert (run("import", "pacs", "-o", "study").exit_code, case.label_file.exists()) == (0, False)
