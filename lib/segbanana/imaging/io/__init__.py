"""The one place where scans and labelmaps enter and leave."""

from segbanana.imaging.io.channels import read_channels
from segbanana.imaging.io.endings import split_ending
from segbanana.imaging.io.labelmaps import LabelSource, read_segmentation
from segbanana.imaging.io.volumes import ImageSource, read_frames, read_volume
from segbanana.imaging.io.writing import check_writable_format, to_sitk, write_frames, write_segmentation

__all__ = [
    "ImageSource",
    "LabelSource",
    "check_writable_format",
    "read_channels",
    "read_frames",
    "read_segmentation",
    "read_volume",
    "split_ending",
    "to_sitk",
    "write_frames",
    "write_segmentation",
]
