import sys
from dataclasses import replace
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import slicerio

from imaging.scans import itk_grid, itk_image, make_segmentation, make_values, make_volume
from segbanana.errors import InputError
from segbanana.imaging.io import read_segmentation, read_volume, write_segmentation
from segbanana.imaging.labels import Label
from segbanana.imaging.terminology import standard_colour

SAMPLES = files("slicerio") / "data"


def tumour_in_liver(grid):
    liver, tumour = make_values() == 2, np.zeros(grid.shape, bool)
    tumour[2:4, 3, 1] = True
    return make_segmentation(grid, liver=(4, liver), tumour=(9, tumour), spleen=(1, np.zeros(grid.shape, bool)))


def save_segments(path, image, *names, **fields):
    for index, name in enumerate(names):
        fields |= {f"Segment{index}_Name": name, f"Segment{index}_LabelValue": str(index + 1)}
    for key, value in fields.items():
        image.SetMetaData(key, value)
    sitk.WriteImage(image, str(path))
    return path


@pytest.mark.parametrize("name", ["Segmentation.seg.nrrd", "SegmentationOverlapping.seg.nrrd"])
def test_slicers_own_files_give_the_segments_that_slicerio_finds(name):
    volume = read_volume(SAMPLES / "CTChest4.nrrd")
    found, expected = read_segmentation(SAMPLES / name, volume), slicerio.read_segmentation(str(SAMPLES / name))
    assert [label.name for label in found.labels] == [segment["name"] for segment in expected["segments"]]
    assert len({label.value for label in found.labels}) == len(found.labels)
    for segment in expected["segments"]:
        voxels = expected["voxels"][segment["layer"]] if expected["voxels"].ndim == 4 else expected["voxels"]
        assert np.array_equal(found.masks[segment["name"]].full(), voxels == segment["labelValue"])


def test_overlapping_and_empty_labels_are_written_as_slicerio_and_itk_read_them(tmp_path):
    volume, path = make_volume(), tmp_path / "out.seg.nrrd"
    segmentation = tumour_in_liver(volume.grid)
    assert write_segmentation(segmentation, path, volume) == []
    written = slicerio.read_segmentation(str(path))
    assert [(s["name"], s["labelValue"]) for s in written["segments"]] == [("liver", 4), ("tumour", 9), ("spleen", 1)]
    for segment, label in zip(written["segments"], segmentation.labels, strict=True):
        expected = segmentation.masks[label.name].full()
        assert np.array_equal(written["voxels"][segment["layer"]] == label.value, expected)
        assert np.array_equal(read_segmentation(path, volume).masks[label.name].full(), expected)
        assert np.allclose(np.array(segment["color"]) * 255, standard_colour(label), atol=0.01)
    assert itk_grid(sitk.ReadImage(str(path))).matches(volume.grid)


def test_a_flat_format_says_what_the_overlap_cost(tmp_path):
    volume = make_volume()
    (warning,) = write_segmentation(tumour_in_liver(volume.grid), tmp_path / "out.nii.gz", volume)
    assert "liver lost 2 voxels" in warning


@pytest.mark.parametrize("name", ["肝臓", "rétine: a|b #1", "back\\nslash", "two\nlines"])
def test_any_name_and_colour_survive(tmp_path, name):
    volume, label = make_volume(), Label(name, 3, (10, 200, 33))
    segmentation = replace(make_segmentation(volume.grid, **{name: (3, make_values() > 0)}), labels=(label,))
    write_segmentation(segmentation, tmp_path / "out.seg.nrrd", volume)
    assert read_segmentation(tmp_path / "out.seg.nrrd", volume).labels == (label,)
    assert sitk.ReadImage(str(tmp_path / "out.seg.nrrd")).GetMetaData("Segment0_Name") == name


def test_a_name_from_a_file_name_in_another_encoding_is_still_written(tmp_path):
    volume, name = make_volume(), b"v\xe9sicule".decode(errors="surrogateescape")
    write_segmentation(
        make_segmentation(volume.grid, **{name: (1, make_values() > 0)}), tmp_path / "a.seg.nrrd", volume
    )
    assert list(read_segmentation(tmp_path / "a.seg.nrrd", volume).masks) == ["v\ufffdsicule"]


def test_a_cropped_segmentation_is_padded_to_the_scan(tmp_path):
    volume, values = make_volume(), make_values(liver=1, spleen=2)
    path = save_segments(tmp_path / "a.seg.nrrd", itk_image(values, volume.grid)[1:9, 2:9, :], "liver", "spleen")
    assert np.array_equal(read_segmentation(path, volume).flatten(), values)


def test_segments_that_reach_outside_the_scan_are_refused(tmp_path):
    scan = make_volume()
    path = save_segments(tmp_path / "a.seg.nrrd", itk_image(make_values(liver=1, spleen=0), scan.grid), "liver")
    with pytest.raises(InputError, match="its grid is"):
        read_segmentation(path, read_volume(itk_image(scan.voxels, scan.grid)[3:, :, :]))


def test_segments_drawn_on_a_scan_of_another_size_are_refused(tmp_path):
    scan = make_volume()
    smaller = read_volume(itk_image(scan.voxels, scan.grid)[:10, :, :])
    segmentation = make_segmentation(smaller.grid, liver=(1, smaller.voxels > 0))
    write_segmentation(segmentation, tmp_path / "a.seg.nrrd", smaller)
    with pytest.raises(InputError, match="its grid is"):
        read_segmentation(tmp_path / "a.seg.nrrd", scan)


def test_segments_with_one_name_stay_two_with_a_warning(tmp_path):
    volume, values = make_volume(), make_values(liver=1, spleen=2)
    path = save_segments(tmp_path / "a.seg.nrrd", itk_image(values, volume.grid), "Kidney", "kidney")
    found = read_segmentation(path, volume)
    assert (list(found.masks), np.array_equal(found.flatten(), values)) == (["Kidney", "kidney (2)"], True)
    assert "one is now kidney (2)" in found.warnings[0]


def test_a_damaged_segment_header_is_refused(tmp_path):
    volume = make_volume()
    path = save_segments(tmp_path / "a.seg.nrrd", itk_image(make_values(), volume.grid), "liver", Segment0_Color="red")
    with pytest.raises(InputError, match="segment 0 is damaged"):
        read_segmentation(path, volume)


def test_slicer_itself_reads_names_colours_overlaps_and_geometry(tmp_path, monkeypatch):
    if not find_spec("slicer_core"):
        pytest.skip("needs Slicer's libraries: install slicer-core")
    # The slicer package imports every file in every folder named "slicer" on the path, as tests/slicer is.
    monkeypatch.setattr(sys, "path", [each for each in sys.path if Path(each) != Path(__file__).parents[1]])
    import vtk
    from vtk.util.numpy_support import vtk_to_numpy

    import slicer

    scan, values = make_volume(), make_values()
    arrays = {"肝 liver": values > 0, "lésion": values == 7}
    drawn = make_segmentation(scan.grid, **{name: (n, array) for n, (name, array) in enumerate(arrays.items(), 3)})
    write_segmentation(drawn, tmp_path / "out.seg.nrrd", scan)
    scene = slicer.vtkMRMLScene()
    node, storage = (scene.AddNewNodeByClass(f"vtkMRMLSegmentation{kind}Node") for kind in ("", "Storage"))
    storage.SetFileName(str(tmp_path / "out.seg.nrrd"))
    assert storage.ReadData(node)
    assert node.GetSegmentation().GetNumberOfSegments() == 2
    for index, label in enumerate(drawn.labels):
        segment, matrix = node.GetSegmentation().GetNthSegment(index), vtk.vtkMatrix4x4()
        assert (segment.GetName(), segment.GetLabelValue()) == (label.name, label.value)
        assert np.allclose(np.multiply(segment.GetColor(), 255), standard_colour(label), atol=0.01)
        image = segment.GetRepresentation("Binary labelmap")
        image.GetImageToWorldMatrix(matrix)
        ijk_to_lps = np.diag([-1, -1, 1, 1]) @ np.reshape(matrix.GetData(), (4, 4))
        voxels = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions(), order="F")
        ijk = np.argwhere(voxels == label.value) + image.GetExtent()[::2]
        assert np.allclose(
            ijk @ ijk_to_lps[:3, :3].T + ijk_to_lps[:3, 3], scan.grid.to_lps(np.argwhere(arrays[label.name]))
        )
