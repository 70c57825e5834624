"""Units, signs and names, wherever a header states them; and headers that are enough for a refusal."""

import gzip

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from imaging.scans import make_grid, make_segmentation, make_values, make_volume, nibabel_image, save
from segbanana import InputError
from segbanana.imaging.grid import Grid
from segbanana.imaging.guidance import drawn_plane
from segbanana.imaging.io import nrrd_file, read_segmentation, read_volume, write_segmentation
from segbanana.imaging.volume import Volume
from segbanana.session.outputs import default_ending

SCAN, VALUES = make_volume(), make_values()
RAW = SCAN.voxels.tobytes(order="F")
NRRD = "NRRD0005\ntype: short\ndimension: 3\nsizes: 12 10 6\nendian: little\nencoding: raw\n{}\n\n"
MHA = "NDims = 3\nDimSize = 12 10 6\nElementType = MET_SHORT\n{}\nElementDataFile = LOCAL\n"
DIRECTIONS = "space: LPS\nspace directions: (2,0,0) (0,2,0) (0,0,4)\n"


def stating(folder, fields):
    template, name = (MHA, "scan.mha") if " = " in fields else (NRRD, "scan.nrrd")
    (folder / name).write_bytes(template.format(fields).encode() + RAW)
    return folder / name


@pytest.mark.parametrize(
    ("fields", "steps", "words"),
    [
        (DIRECTIONS + 'space units: "cm" "cm" "cm"', (20, 20, 40), None),
        ('spacings: 200 -200 400\nunits: "microns" "µm" "um"', (0.2, -0.2, 0.4), "no orientation"),
        ("content: bare", (1, 1, 1), "no voxel size"),
        (DIRECTIONS + 'space units: "m" "m" "m"', (2000, 2000, 4000), "which no patient is"),
        (DIRECTIONS + 'space units: "um" "um" "um"', (0.002, 0.002, 0.004), "which no patient is"),
        ("ElementSpacing = 2 2 4\nDistanceUnits = cm", (20, 20, 40), None),
        ("ElementSpacing = 2 2 -4", (2, 2, -4), None),
        ("ElementSize = 2 2 4\nAnatomicalOrientation = LPI", (-2, -2, 4), None),
        (
            "ElementSpacing = 2 2 4\nTransformMatrix = 1 0 0 0 1 0 0 0 1\nAnatomicalOrientation = LPI",
            (2, 2, 4),
            "disagree",
        ),
    ],
)
def test_units_and_signs_are_honoured(tmp_path, fields, steps, words):
    volume = read_volume(stating(tmp_path, fields))
    assert volume.grid.ijk_to_lps[:3, :3] == pytest.approx(np.diag(steps))
    assert words in " ".join(volume.warnings) if words else not volume.warnings


def test_an_unknown_unit_is_named(tmp_path):
    with pytest.raises(InputError, match='"inch", which is no known unit'):
        read_volume(stating(tmp_path, DIRECTIONS + 'space units: "inch" "inch" "inch"'))


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd"])
def test_masks_fit_whether_or_not_their_program_knew_the_unit(tmp_path, ending):
    scan = read_volume(stating(tmp_path, DIRECTIONS + 'space units: "cm" "cm" "cm"'))
    save(tmp_path / "theirs.nrrd", VALUES, Grid(VALUES.shape, np.diag([2, 2, 4, 1])))
    write_segmentation(read_segmentation(tmp_path / "theirs.nrrd", scan), tmp_path / f"ours{ending}", scan)
    ours = read_segmentation(tmp_path / f"ours{ending}", scan)
    assert (scan.millilitres(ours.masks["label 2"]), ours.warnings) == (pytest.approx(24 * 16), ())


@pytest.mark.parametrize("qform_code", [0, 1])
@pytest.mark.parametrize("nominal", ["sform", "pixdim"])
def test_of_two_voxel_sizes_the_one_that_is_not_nominal_is_used(tmp_path, nominal, qform_code):
    affine = nibabel_image(SCAN.voxels, SCAN.grid).affine
    header, forms = nib.Nifti1Header(), [affine, affine / (*SCAN.grid.spacing, 1)]
    header.set_data_shape(VALUES.shape)
    header.set_sform(forms[nominal == "sform"], "aligned")
    header.set_qform(forms[nominal == "pixdim"], qform_code)
    nib.Nifti1Image(SCAN.voxels, None, header).to_filename(tmp_path / "scan.nii")
    volume = read_volume(tmp_path / "scan.nii")
    assert (volume.grid.matches(SCAN.grid), "two voxel sizes" in volume.warnings[0]) == (True, True)


def test_a_cropped_mask_is_padded_but_another_patients_is_refused(tmp_path):
    save(tmp_path / "whole.nii.gz", VALUES, SCAN.grid)
    whole = sitk.ReadImage(tmp_path / "whole.nii.gz")
    assert np.array_equal(read_segmentation(whole[1:10, 2:, :], SCAN).flatten(), VALUES)
    with pytest.raises(InputError, match="belong together"):
        read_segmentation(whole[:10, :, :], SCAN)


def test_names_in_a_nifti_extension_are_read_unless_others_are_given():
    rows = '<Label Key="2"><![CDATA[liver]]></Label><Label Key="7">spleen</Label><Label Key="9">aorta</Label>'
    mask = nibabel_image(VALUES, SCAN.grid)
    for content in (b"\1\2 not XML", f"<CaretExtension><LabelTable>{rows}</LabelTable></CaretExtension>\0\0".encode()):
        mask.header.extensions.append(nib.nifti1.Nifti1Extension(0, content))
    assert [list(read_segmentation(mask, SCAN, names).masks) for names in (None, {7: "mine"})] == [
        ["liver", "spleen"],
        ["liver", "mine"],
    ]


def test_a_huge_file_is_refused_before_its_voxels_are_read(tmp_path):
    header = NRRD.replace("12 10 6", "1024 1024 2048").replace("raw", "gzip").format("spacings: 1 1 1")
    (path := tmp_path / "huge.nrrd").write_bytes(header.encode() + gzip.compress(b"too few to decode"))
    with pytest.raises(InputError, match="blank or a labelmap"):
        read_volume(path)
    with pytest.raises(InputError, match="its grid is 1024×1024×2048"):
        read_segmentation(path, SCAN)


def test_a_colour_mask_keeps_a_hundred_named_labels(tmp_path):
    pixels = np.zeros((10, 10, 3), np.uint8)
    pixels[..., 0] = np.arange(1, 101).reshape(10, 10)
    Image.fromarray(pixels).save(path := tmp_path / "mask.png")
    found = read_segmentation(path, read_volume(path), colours={(n, 0, 0): f"part {n}" for n in range(1, 101)})
    assert len(found.labels) == 100


def test_a_tilted_nrrd_gets_a_nrrd_by_default(tmp_path):
    tilted = Grid(VALUES.shape, SCAN.grid.ijk_to_lps @ [[1, 0, 0, 0], [0, 1, 1, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    (path := tmp_path / "scan.nrrd").write_bytes(nrrd_file.encode(SCAN.voxels, tilted))
    assert [default_ending(path, each) for each in (read_volume(path), Volume(SCAN.voxels, SCAN.grid))] == [
        ".nrrd",
        ".nii.gz",
    ]


def test_one_thin_label_does_not_change_the_plane():
    organ, needle = np.zeros((2, 40, 40, 20), bool)
    organ[5:30, 5:30, [3, 9, 15]], needle[35, 5:12, 8:11] = True, True
    assert (
        drawn_plane(make_segmentation(make_grid(organ.shape, degrees=(0, 0, 0)), organ=(1, organ), needle=(2, needle)))
        == "axial"
    )
