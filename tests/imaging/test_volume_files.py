"""What we read was written by another library, and what we write is read by one."""

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from imaging.scans import (
    LPS_TO_RAS,
    ORDERS,
    grids,
    itk_grid,
    itk_image,
    make_grid,
    make_segmentation,
    make_values,
    make_volume,
    nibabel_image,
    organs,
    save,
)
from segbanana.imaging.grid import Grid
from segbanana.imaging.io import nrrd_file, read_segmentation, read_volume, to_sitk, write_segmentation
from segbanana.imaging.slicing import Slicing

FORMATS = [".nii.gz", ".nii", ".nrrd", ".mha"]


def assert_same_grid(first, second):
    assert first.shape == second.shape
    assert np.allclose(first.ijk_to_lps, second.ijk_to_lps, atol=1e-3)


@pytest.mark.parametrize("ending", [*FORMATS, ".nhdr", ".mhd"])
@pytest.mark.parametrize("compress", [False, True])
def test_a_scan_is_read_with_its_voxels_and_grid(tmp_path, ending, compress):
    scan = make_volume()
    volume = read_volume(save(tmp_path / "dé 肝" / f"a.1 é{ending}", scan.voxels, compress=compress))
    assert np.array_equal(volume.voxels, scan.voxels)
    assert_same_grid(volume.grid, scan.grid)
    assert (volume.name, volume.warnings) == (f"a.1 é{ending}", ())


@pytest.mark.parametrize("convert", [itk_image, nibabel_image])
def test_images_in_memory_are_read_like_files(convert):
    scan = make_volume()
    volume = read_volume(convert(scan.voxels, scan.grid))
    assert np.array_equal(volume.voxels, scan.voxels)
    assert_same_grid(volume.grid, scan.grid)
    image = to_sitk(read_segmentation(convert(make_values(), scan.grid), volume), volume)
    assert np.array_equal(sitk.GetArrayFromImage(image).T, make_values())
    assert_same_grid(itk_grid(image), scan.grid)


@given(grid=grids, order=st.sampled_from(ORDERS), source=st.sampled_from(FORMATS), target=st.sampled_from(FORMATS))
def test_any_storage_gives_the_same_stack_and_an_output_on_its_own_grid(tmp_path_factory, grid, order, source, target):
    folder, voxels, stored = tmp_path_factory.mktemp("case"), make_volume(grid).voxels, order.apply_to_grid(grid)
    volume = read_volume(save(folder / f"scan{source}", order.apply(voxels), stored))
    stack = Slicing.of(volume.grid, "axial").to_stack(volume.voxels)
    assert np.array_equal(stack, Slicing.of(grid, "axial").to_stack(voxels))

    write_segmentation(make_segmentation(volume.grid, bone=(5, volume.voxels > 0)), folder / f"out{target}", volume)
    written = sitk.ReadImage(str(folder / f"out{target}"))
    assert np.array_equal(sitk.GetArrayFromImage(written).T, 5 * (order.apply(voxels) > 0))
    assert_same_grid(itk_grid(written), stored)


def test_a_labelmap_in_any_of_the_48_orders_lands_on_the_same_voxels():
    volume, values = make_volume(), make_values()
    for order in ORDERS:
        image = nibabel_image(order.apply(values), order.apply_to_grid(volume.grid))
        assert np.array_equal(read_segmentation(image, volume).flatten(), values)


@pytest.mark.parametrize("ending", [*FORMATS, ".seg.nrrd", ".NII.GZ", ".MHA"])
@pytest.mark.parametrize("spleen", [7, 300, 70000])
def test_labels_come_back_with_their_values_and_the_same_bytes_each_time(tmp_path, ending, spleen):
    volume, values = make_volume(), make_values()
    segmentation = make_segmentation(volume.grid, liver=(2, values == 2), spleen=(spleen, values == 7))
    first, second = tmp_path / f"a{ending}", tmp_path / f"b{ending}"
    assert write_segmentation(segmentation, first, volume) == write_segmentation(segmentation, second, volume) == []
    assert first.read_bytes() == second.read_bytes()
    found = read_segmentation(first, volume, {0: "background", 2: "liver", spleen: "spleen"})
    assert [(label.name, label.value) for label in found.labels] == [("liver", 2), ("spleen", spleen)]
    assert np.array_equal(found.flatten(), segmentation.flatten())


def test_nifti_output_keeps_the_inputs_affine_and_shape_but_not_its_scaling(tmp_path):
    scan = make_volume()
    image = nibabel_image(scan.voxels[..., None], scan.grid)
    image.header.set_slope_inter(2, -100)
    image.to_filename(tmp_path / "scan.nii")
    volume = read_volume(tmp_path / "scan.nii")
    assert np.array_equal(volume.voxels, 2 * scan.voxels - 100)
    write_segmentation(organs(volume.grid), tmp_path / "out.nii.gz", volume)
    written = nib.load(tmp_path / "out.nii.gz")
    assert np.array_equal(written.affine, nib.load(tmp_path / "scan.nii").affine)
    assert np.array_equal(written.dataobj, make_values()[..., None])
    assert written.get_data_dtype() == np.uint8


def test_big_endian_nifti_2_is_read(tmp_path):
    scan = make_volume()
    header = nib.Nifti2Header(endianness=">")
    nib.Nifti2Image(scan.voxels, LPS_TO_RAS @ scan.grid.ijk_to_lps, header).to_filename(tmp_path / "scan.nii")
    volume = read_volume(tmp_path / "scan.nii")
    assert np.array_equal(volume.voxels, scan.voxels)
    write_segmentation(organs(volume.grid), tmp_path / "out.nii", volume)
    assert np.allclose(nib.load(tmp_path / "out.nii").affine, LPS_TO_RAS @ scan.grid.ijk_to_lps)


def test_a_sheared_nifti_opens_and_so_does_its_output_in_itk(tmp_path):
    matrix = make_grid().ijk_to_lps.copy()
    matrix[0, 1] += 0.004
    nibabel_image(make_volume().voxels, Grid((12, 10, 6), matrix)).to_filename(tmp_path / "scan.nii")
    volume = read_volume(tmp_path / "scan.nii")
    write_segmentation(organs(volume.grid), tmp_path / "out.nii", volume)
    assert np.allclose(nib.load(tmp_path / "out.nii").affine, LPS_TO_RAS @ matrix)
    assert itk_grid(sitk.ReadImage(str(tmp_path / "out.nii"))).matches(volume.grid)


@pytest.mark.parametrize("sform_code", ["scanner", "aligned", "mni"])
@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd"])
def test_where_qform_and_sform_disagree_the_mask_lies_where_itk_shows_the_scan(tmp_path, sform_code, ending):
    sform, qform = make_grid(), make_grid(degrees=(0, 0, 180), origin=(5, 5, 5))
    image = nibabel_image(make_volume().voxels, sform)
    image.set_qform(LPS_TO_RAS @ qform.ijk_to_lps, "scanner")
    image.set_sform(LPS_TO_RAS @ sform.ijk_to_lps, sform_code)
    image.to_filename(tmp_path / "scan.nii")
    volume = read_volume(tmp_path / "scan.nii")
    assert "qform and sform disagree" in volume.warnings[0]
    write_segmentation(organs(volume.grid), tmp_path / f"out{ending}", volume)
    assert_same_grid(*(itk_grid(sitk.ReadImage(str(tmp_path / name))) for name in ("scan.nii", f"out{ending}")))
    for believed in (sform, qform):
        assert np.array_equal(read_segmentation(itk_image(make_values(), believed), volume).flatten(), make_values())


def test_a_nifti_without_orientation_is_read_as_itk_does_with_a_warning(tmp_path):
    image = nib.Nifti1Image(make_volume().voxels, None)
    image.header.set_zooms((1, 2, 3))
    image.to_filename(tmp_path / "scan.nii")
    volume = read_volume(tmp_path / "scan.nii")
    assert_same_grid(volume.grid, itk_grid(sitk.ReadImage(str(tmp_path / "scan.nii"))))
    assert "no orientation" in volume.warnings[0]


def test_a_nifti_in_metres_is_read_in_millimetres():
    image = nib.Nifti1Image(make_volume().voxels, np.diag([0.001, 0.002, 0.003, 1]))
    image.header.set_xyzt_units("meter")
    assert np.allclose(read_volume(image).grid.spacing, (1, 2, 3))


def test_a_nrrd_in_ras_is_read_as_itk_does(tmp_path):
    path = save(tmp_path / "scan.nrrd", make_volume().voxels)
    path.write_bytes(path.read_bytes().replace(b"left-posterior-superior", b"right-anterior-superior"))
    assert_same_grid(read_volume(path).grid, itk_grid(sitk.ReadImage(str(path))))


@pytest.mark.parametrize("source", FORMATS)
@pytest.mark.parametrize("target", FORMATS)
def test_a_2d_scan_stays_2d_with_its_spacing(tmp_path, source, target):
    image = sitk.GetImageFromArray(make_volume().voxels[:, :, 0].T)
    image.SetSpacing((0.5, 0.25))
    image.SetOrigin((3, -4))
    sitk.WriteImage(image, str(tmp_path / f"scan{source}"))
    volume = read_volume(tmp_path / f"scan{source}")
    write_segmentation(organs(volume.grid), tmp_path / f"out{target}", volume)
    written = sitk.ReadImage(str(tmp_path / f"out{target}"))
    assert np.array_equal(sitk.GetArrayFromImage(written).T, make_values((12, 10, 1))[:, :, 0])
    assert (written.GetSpacing(), written.GetOrigin(), written.GetDirection()) == ((0.5, 0.25), (3, -4), (1, 0, 0, 1))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint32", "float32", "float64"])
def test_itk_reads_our_nrrd_of_any_voxel_type(tmp_path, dtype):
    volume = make_volume()
    voxels = (np.abs(volume.voxels) % 200 / 3).astype(dtype)
    (tmp_path / "scan.nrrd").write_bytes(nrrd_file.encode(voxels, volume.grid))
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "scan.nrrd")).T, voxels)
