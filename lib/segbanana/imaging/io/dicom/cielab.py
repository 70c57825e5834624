"""sRGB to and from DICOM's 16-bit CIELab, with the D65 white that dcmqi and Slicer use."""

from collections.abc import Sequence

import numpy as np

from segbanana.imaging.labels import Colour

_TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
_TO_RELATIVE = _TO_XYZ / _TO_XYZ.sum(axis=1, keepdims=True)
_TO_LAB = np.array([[0, 116, 0], [500, -500, 0], [0, 200, -200]])
_SHIFT, _SCALE = np.array([-16, 128, 128]), 65535 / np.array([100, 255, 255])
_KNEE = 6 / 29


def from_rgb(colour: Colour) -> list[int]:
    rgb = np.array(colour) / 255
    xyz = _TO_RELATIVE @ np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    bent = np.where(xyz > _KNEE**3, np.cbrt(xyz), xyz / (3 * _KNEE**2) + 4 / 29)
    return [round(part) for part in ((_TO_LAB @ bent + _SHIFT) * _SCALE).clip(0, 65535)]


def to_rgb(lab: Sequence[int]) -> Colour:
    bent = np.linalg.solve(_TO_LAB, np.array(lab) / _SCALE - _SHIFT)
    xyz = np.where(bent > _KNEE, bent**3, 3 * _KNEE**2 * (bent - 4 / 29))
    rgb = np.linalg.solve(_TO_RELATIVE, xyz).clip(0, 1)
    red, green, blue = 255 * np.where(rgb > 0.0031308, 1.055 * rgb ** (1 / 2.4) - 0.055, 12.92 * rgb)
    return round(red), round(green), round(blue)
