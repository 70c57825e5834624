"""Masks as the server sends them: only the box in which each has changed."""

from __future__ import annotations

import base64
import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .Errors import SegBananaError
from .Labels import Label
from .Mask import EMPTY, Mask


def patched(mask: Mask, patch: Mapping[str, Any]) -> Mask:
    if patch["box"] is None:
        return mask
    box, shape = tuple(slice(*side) for side in patch["box"]), [stop - start for start, stop in patch["box"]]
    bits = np.frombuffer(zlib.decompress(base64.b64decode(patch["voxels"])), np.uint8)
    return mask.withBox(box, np.unpackbits(bits)[: math.prod(shape)].view(bool).reshape(shape, order="F"))


def changedLabels(reply: Mapping[str, Any], earlier: Sequence[Label]) -> list[Label]:
    """A label that has not changed keeps the very same mask, so nothing about it is worked out again."""
    try:
        before = {label.name: label.mask for label in earlier if reply["since"]}
        return [
            Label(
                each["name"],
                each["value"],
                tuple(part / 255 for part in each["colour"]),
                patched(before.get(each["name"], EMPTY), each),
                each["terminology"] or "",
            )
            for each in reply["labels"]
        ]
    except (KeyError, TypeError, ValueError, zlib.error):
        raise SegBananaError("The server sent a segmentation that this module cannot read. Try again.") from None
