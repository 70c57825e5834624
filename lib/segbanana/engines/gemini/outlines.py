"""Conversational segmentation: a box with a polygon, or with a PNG in the older form."""

import base64
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from segbanana.agent.task import ProbabilityMap
from segbanana.engines.gemini.answers import Outline, Outlines
from segbanana.engines.gemini.decoder import open_picture
from segbanana.engines.gemini.faults import Unusable
from segbanana.engines.gemini.pictures import resized
from segbanana.imaging.labels import name_key

_SIZE = 1000
"""The reply's own scale."""
BOX_SLACK, BOX_MARGIN = 0.15, 5
"""How far a polygon may end from its box: a share of the box's side, plus a margin on the reply's scale."""


def rasterise(outlines: Outlines, labels: Sequence[str], size: int) -> dict[str, ProbabilityMap]:
    canvases = {name_key(label): Image.new("1", (_SIZE, _SIZE)) for label in labels}
    for outline in outlines.root:
        canvas = canvases.get(name_key(outline.label))
        if canvas is None:  # dropping it could report a structure that was found as absent
            raise Unusable("an outline had a label that was not asked for")
        if isinstance(outline.mask, str):
            top, left, bottom, right = map(round, outline.box_2d)
            mask = _png(outline.mask).resize((max(right - left, 1), max(bottom - top, 1)), Image.Resampling.BILINEAR)
            canvas.paste(1, (left, top), Image.fromarray(np.array(mask) > 127))
        else:
            ImageDraw.Draw(canvas).polygon(_vertices(outline), fill=1)
    return {label: resized(np.array(canvases[name_key(label)]), size) for label in labels}


def _png(uri: str) -> Image.Image:
    try:
        return open_picture(base64.b64decode(uri.removeprefix("data:image/png;base64,"), validate=True)).convert("L")
    except ValueError:
        raise Unusable("an outline was neither a polygon nor a PNG") from None


def _vertices(outline: Outline) -> list[tuple[float, float]]:
    """As (x, y) on the picture. Models also give them as (y, x), or over the box: the box tells which."""
    given, box = np.array(outline.mask, dtype=float), np.array(outline.box_2d).reshape(2, 2)[:, ::-1]
    if len(given) < 3:
        raise Unusable("a polygon had fewer than three vertices")
    extent = np.maximum(box[1] - box[0], 1)
    for points in (given, given[:, ::-1], box[0] + given / _SIZE * extent):
        if (np.abs([points.min(axis=0), points.max(axis=0)] - box) <= BOX_SLACK * extent + BOX_MARGIN).all():
            return [(x, y) for x, y in points]
    raise Unusable("a polygon did not fit its box")
