import gzip
import tracemalloc

import nibabel as nib
import pytest

from imaging.scans import make_volume
from segbanana.errors import InputError
from segbanana.imaging.io import read_segmentation, read_volume


def nifti(shape):
    header = nib.Nifti1Header()
    header.set_data_shape(shape)
    header["vox_offset"] = 352
    return header.binaryblock + bytes(100)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.nii", nifti((2000, 2000, 2000)), "the limit is"),
        ("a.nii.gz", gzip.compress(nifti((500, 500, 500, 500))), "the limit is"),
        ("a.nii.gz", gzip.compress(nifti((1000, 1000, 1000))), "truncated"),
        ("a.nrrd", b"NRRD0004\ntype: short\ndimension: 3\nsizes: 2000 2000 2000\nencoding: raw\n\n", "the limit is"),
        ("a.mha", b"NDims=3\nDimSize=2000 2000 2000\nElementType=MET_SHORT\nElementDataFile=LOCAL\n", "the limit is"),
    ],
    ids=["nifti", "4d", "within the limit", "nrrd", "metaimage"],
)
def test_a_huge_header_is_refused_before_allocating(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause):
            read_volume(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 50 << 20
    finally:
        tracemalloc.stop()


def test_too_many_segments_are_refused_from_the_header(tmp_path):
    segments = "".join(f"Segment{n}_ID:={n}\n" for n in range(1001))
    (tmp_path / "a.seg.nrrd").write_text(f"NRRD0004\ntype: short\ndimension: 3\nsizes: 2 2 2\n{segments}\n")
    with pytest.raises(InputError, match="1,001 labels"):
        read_segmentation(tmp_path / "a.seg.nrrd", make_volume())
