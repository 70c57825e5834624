"""Files as scanners and other tools wrote them."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from imaging.scans import itk_grid, make_segmentation
from segbanana.imaging.io import read_frames, read_segmentation, read_volume, write_segmentation
from segbanana.imaging.io.placement import find_placement

pytestmark = pytest.mark.slow


def test_dcmqis_seg_is_the_liver_of_its_nrrd(data):
    volume = read_volume(data / "files/ct_3slice_dicom")
    seg, nrrd = (read_segmentation(data / "files/ct_3slice_seg" / x, volume) for x in ("liver.dcm", "liver_seg.nrrd"))
    assert seg.masks["Liver"].count > 0
    assert np.array_equal(seg.flatten(), nrrd.flatten())


@pytest.mark.parametrize("name", ["ct_3slice_dicom", "ct_gantry_tilt_dicom"])
def test_a_ct_series_has_the_voxels_that_itk_reads(data, name):
    itk = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(data / "files" / name)))
    assert np.array_equal(read_volume(data / "files" / name).voxels, sitk.GetArrayFromImage(itk).T)


def test_a_seg_of_the_tilted_uneven_ct_lies_on_its_slices(data, tmp_path):
    folder = data / "files/ct_gantry_tilt_dicom"
    volume = read_volume(folder)
    assert "18.5°" in volume.warnings[0]
    write_segmentation(make_segmentation(volume.grid, bone=(1, volume.voxels > 300)), tmp_path / "seg.dcm", volume)
    seg = pydicom.dcmread(tmp_path / "seg.dcm")
    sources = {source.SOPInstanceUID: source for source in map(pydicom.dcmread, folder.iterdir())}
    assert seg.NumberOfFrames == 28
    for pixels, group in zip(seg.pixel_array, seg.PerFrameFunctionalGroupsSequence, strict=True):
        source = sources[group.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID]
        assert np.allclose(group.PlanePositionSequence[0].ImagePositionPatient, source.ImagePositionPatient)
        assert np.array_equal(pixels, source.pixel_array * source.RescaleSlope + source.RescaleIntercept > 300)


def test_the_mosaic_is_the_scan_of_its_nifti(data, tmp_path):
    mosaics = read_frames(data / "files/mr_mosaic_4d_dicom")
    for mosaic, nifti in zip(mosaics, read_frames(next(data.glob("files/nifti_4d_oblique/*.nii"))), strict=True):
        assert np.array_equal(find_placement(mosaic.grid, nifti.grid).order.apply(mosaic.voxels), nifti.voxels)
    write_segmentation(make_segmentation(mosaic.grid, head=(1, mosaic.voxels > 200)), tmp_path / "seg.dcm", mosaic)
    assert np.array_equal(read_segmentation(tmp_path / "seg.dcm", nifti).flatten(), nifti.voxels > 200)


@pytest.mark.parametrize("name", ["emri_small", "emri_small_RLE", "emri_small_jpeg_2k_lossless"])
def test_raw_and_compressed_frames_are_alike(data, name):
    volume = read_volume(data / f"files/multiframe_dicom/{name}.dcm")
    assert np.array_equal(volume.voxels, pydicom.dcmread(data / "files/multiframe_dicom/emri_small.dcm").pixel_array.T)
    assert "no orientation" in volume.warnings[0]


def test_enhanced_ct_frames_lie_at_their_stated_positions(data):
    path = data / "files/multiframe_dicom/eCT_Supplemental.dcm"
    volume, dataset = read_volume(path), pydicom.dcmread(path)
    assert volume.grid.matches(itk_grid(sitk.ReadImage(str(path))))
    for pixels, group in zip(dataset.pixel_array, dataset.PerFrameFunctionalGroupsSequence, strict=True):
        position = group.PlanePositionSequence[0].ImagePositionPatient
        (k,) = (k for k in range(2) if np.allclose(volume.grid.to_lps((0, 0, k)), position))
        assert np.array_equal(volume.voxels[:, :, k].T, pixels.astype(int) - 1024)
