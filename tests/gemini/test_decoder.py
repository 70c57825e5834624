"""Each kind of image is served by the stand-in, fetched by the real SDK and decoded."""

import base64
from importlib import resources

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from gemini import stand_in
from gemini.phantom import hosted
from gemini.stand_in import encoded
from segbanana import RunContext
from segbanana.agent.task import Failure
from segbanana.engines.gemini.answers import Outlines
from segbanana.engines.gemini.decoder import decode
from segbanana.engines.gemini.faults import Unusable
from segbanana.engines.gemini.outlines import rasterise
from segbanana.engines.gemini.pictures import PALETTE, in_colour, legends, painting, resized
from segbanana.engines.gemini.prompts import Prompt
from segbanana.engines.gemini.service import Service
from segbanana.imaging.segmentation import dice
from segbanana.imaging.windowing import Window
from tiny_chest import NAMES, _lungs

SIZE = 448


@pytest.fixture(scope="module")
def chest():
    """A slice of the CT that slicerio ships, its lungs, and another slice."""
    source = resources.files("slicerio") / "data"
    scan = sitk.ReadImage(str(source / "CTChest4.nrrd"))
    labels = sitk.GetArrayFromImage(_lungs(sitk.ReadImage(str(source / "Segmentation.seg.nrrd")), scan))
    query, other = (Window(-1000, 400).apply(resized(sitk.GetArrayFromImage(scan)[n], SIZE)) for n in (20, 26))
    return query, {name: resized(labels[20] == value, SIZE) > 0.5 for value, name in NAMES.items()}, other


def flat(masks):
    return painting(masks, legends(list(masks))[0], SIZE).astype(float)


def translucent(query, masks, opacity=0.4):
    paint = flat(masks)
    return in_colour(query) + opacity * paint.any(axis=2, keepdims=True) * (paint - in_colour(query))


def moved(picture, down=0.02, right=-0.015, zoom=1.04):
    offset = [SIZE / 2 * (1 - 1 / zoom) - SIZE * shift for shift in (down, right)]
    planes = [ndimage.affine_transform(plane, [1 / zoom] * 2, offset, order=1) for plane in picture.transpose(2, 0, 1)]
    return np.stack(planes, axis=2)


def extended(picture):
    return encoded(np.pad(picture, ((0, 0), (76, 76), (0, 0))), (1200, 896))


def worst(shares, masks):
    return min(dice(resized(shares[label], len(mask)) > 0.5, mask) for label, mask in masks.items())


def served(server, content, query, masks):
    server.script["paint"] = stand_in.reply(stand_in.image_part(content))
    service, (legend,) = Service(hosted()), legends(list(masks))
    return service.each(
        lambda p: decode(service.paint(p), legend, query, 112), [Prompt("paint", "", ())], RunContext()
    )[0]


SOUND = {
    "jpeg": lambda q, m: encoded(flat(m)),
    "another size": lambda q, m: encoded(flat(m), (512, 512)),
    "drifted colours": lambda q, m: encoded(flat(m) @ [[0.8, 0.1, 0], [0.2, 0.7, 0.1], [0.05, 0.25, 0.8]] + 18),
    "white ground": lambda q, m: encoded(np.where(flat(m).any(axis=2, keepdims=True), flat(m), 255)),
    "transparent ground": lambda q, m: encoded(np.dstack([flat(m), flat(m).max(axis=2)]), (600, 600), "PNG"),
    "stretched": lambda q, m: encoded(flat(m), (1200, 896)),
    "extended": lambda q, m: extended(flat(m)),
    "cropped": lambda q, m: encoded(flat(m)[56:-56], (1200, 896)),
    "shifted and zoomed": lambda q, m: encoded(moved(flat(m))),
    "translucent": lambda q, m: encoded(translucent(q, m)),
    "opaque on the scan": lambda q, m: encoded(translucent(q, m, 1)),
    "translucent, shifted and zoomed": lambda q, m: encoded(moved(translucent(q, m))),
    "translucent and extended": lambda q, m: extended(translucent(q, m)),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", SOUND)
def test_a_real_mask_is_recovered(server, chest, kind):
    query, masks, _ = chest
    versions = served(server, SOUND[kind](query, masks), query, masks)
    assert worst(versions[kind == "shifted and zoomed"], masks) >= 0.98


def contours(masks):
    return {label: mask & ~ndimage.binary_erosion(mask, iterations=4) for label, mask in masks.items()}


UNSOUND = {
    "redrawn anatomy": (lambda q, m, other: encoded(translucent(other, m)), "anatomy"),
    "turned": (lambda q, m, _: encoded(np.rot90(translucent(q, m))), "anatomy"),
    "the scan itself": (lambda q, m, _: encoded(in_colour(q)), "no region"),
    "contours": (lambda q, m, _: encoded(translucent(q, contours(m), 1)), "outlined"),
    "a foreign colour": (lambda q, m, _: encoded(flat(m)[..., [1, 0, 2]]), "colour"),
    "white on black": (lambda q, m, _: encoded(in_colour(flat(m).max(axis=2))), "no flat mask"),
    "all white": (lambda q, m, _: encoded(flat(m) + 255), "no flat mask"),
    "cut off": (lambda q, m, _: encoded(flat(m))[:3000], "could not be read"),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", UNSOUND)
def test_an_unsound_image_is_rejected_with_its_reason(server, chest, kind):
    make, reason = UNSOUND[kind]
    found = served(server, make(*chest), *chest[:2])
    assert isinstance(found, Failure)
    assert reason in found.reason


def test_another_aspect_ratio_is_rejected_where_no_edge_tells_how_it_lies(chest):
    with pytest.raises(Unusable, match="aspect ratio"):
        decode(
            encoded(flat(chest[1]), (1200, 896)), legends(list(chest[1]))[0], np.full((SIZE, SIZE), 90, np.uint8), 112
        )


def test_black_means_not_here(chest):
    (shares,) = decode(encoded(np.zeros((8, 8, 3))), legends(["lung"])[0], chest[0], 112)
    assert not shares["lung"].any()


def test_the_seam_of_red_and_green_is_not_yellow(chest):
    picture = np.zeros((SIZE, SIZE, 3))
    picture[100:300, 100:201], picture[100:300, 201:300] = (0, 255, 0), (255, 0, 0)
    blurred = ndimage.gaussian_filter(picture, (1, 1, 0))
    (shares,) = decode(encoded(blurred), {paint.name: paint for paint in PALETTE}, np.full_like(chest[0], 90), 112)
    assert shares["yellow"].sum() < 1
    assert (shares["green"] + shares["red"])[30:70, 30:70].min() > 0.99


def test_an_overlay_on_a_colour_picture_is_told_from_the_pictures_own_colours(chest):
    grey, masks, _ = chest
    query = (in_colour(grey) * [0.5, 0.3, 0.2] + [110, 70, 50]).astype(np.uint8)
    legend = legends(list(masks))[0]
    assert worst(decode(encoded(translucent(query, masks)), legend, query, 112)[0], masks) >= 0.98
    with pytest.raises(Unusable, match="no region"):
        decode(encoded(query), legend, query, 112)


def outlined(mask, box=(200, 100, 400, 700), label="Ball"):
    return (
        rasterise(Outlines.model_validate([{"label": label, "box_2d": box, "mask": mask}]), ["ball"], 112)["ball"] > 0.5
    )


@pytest.mark.parametrize(
    "mask",
    [
        [[100, 200], [700, 200], [100, 400]],
        [[200, 100], [200, 700], [400, 100]],
        [[0, 0], [1000, 0], [0, 1000]],
        "data:image/png;base64," + base64.b64encode(encoded(255 * np.tri(64)[::-1], (256, 256), "PNG")).decode(),
    ],
    ids=["x, y", "y, x", "over the box", "png"],
)
def test_every_form_of_outline_gives_the_same_triangle(mask):
    y, x = (np.indices((112, 112)) + 0.5) / 112
    assert dice(outlined(mask), (y > 0.2) & (x > 0.1) & ((y - 0.2) / 0.2 + (x - 0.1) / 0.6 < 1)) > 0.96


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"mask": [[800, 800], [900, 800], [900, 900]]}, "fit its box"),
        ({"mask": [[100, 200]]}, "three vertices"),
        ({"mask": "<start_of_mask><seg_12>"}, "neither"),
        ({"mask": [], "label": "kidney"}, "not asked for"),
    ],
)
def test_an_unsound_outline_is_rejected(given, reason):
    with pytest.raises(Unusable, match=reason):
        outlined(**given)


def test_the_recorded_png_outlines_lie_in_their_boxes(server, data):
    server.script["outlines"] = stand_in.reply({"text": (data / "gemini/cupcakes_reply.txt").read_text()})
    service = Service(hosted())
    (outlines,) = service.each(lambda p: service.ask(p, Outlines), [Prompt("outline", "", ())], RunContext())
    shares = rasterise(outlines, list(dict.fromkeys(each.label for each in outlines.root)), 112)
    assert len(outlines.root) == 15
    assert all(share.any() for share in shares.values())
    rows, columns = np.nonzero(shares["large metal pot"] > 0.5)
    edges = np.array([rows.min(), columns.min(), rows.max(), columns.max()]) * 1000 / 112
    assert edges == pytest.approx([147, 391, 362, 584], abs=40)
