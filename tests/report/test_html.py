import base64
import dataclasses
import io
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from fixed_results import fixed_result
from planned_runs import TRUTH, finished, on_slices, planned
from segbanana.imaging.grid import Grid
from segbanana.imaging.labels import Label
from segbanana.imaging.segmentation import Mask, Segmentation
from segbanana.imaging.slicing import PLANES
from segbanana.imaging.windowing import Window
from segbanana.report.html import MAX_CARDS, MAX_THUMBNAILS, render_html
from segbanana.report.pictures import Painter


class Page(HTMLParser):
    def __init__(self, result):
        super().__init__()
        self.elements, self._text = [], []
        self.feed(render_html(result.volume, result.segmentation, result.report, result.errors))

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.lasttag != "style":
            self._text.append(data)

    @property
    def text(self):
        return " ".join("".join(self._text).split())

    def values(self, attribute, tag=None):
        return [found[attribute] for name, found in self.elements if attribute in found and tag in (None, name)]


def result_with_text(text):
    result = fixed_result(labels=(Label(text, 1), Label("spleen", 2)), name=text, summary=text, warnings=[text])
    result.report["provenance"].update(version=text, engine=text, models={text: "main"})
    for entry in result.report["slices"]:
        entry.update(diagnosis=text, supports=[{"case": text, "index": 0}])
    return result


def test_names_stay_text():
    markup = """"'></title><script>alert(1)</script><img src=x onerror=alert(1)> &amp; {{ 7*7 }}"""
    page, plain = Page(result_with_text(markup)), Page(result_with_text("PLAIN"))

    assert [(tag, list(found)) for tag, found in page.elements] == [(tag, list(found)) for tag, found in plain.elements]
    assert page.text == plain.text.replace("PLAIN", markup)
    assert page.values("title") == [title.replace("PLAIN", markup) for title in plain.values("title")]


def test_the_page_needs_nothing_but_itself():
    page = Page(fixed_result())
    assert {source[:11] for source in page.values("src")} == {"data:image/"}
    assert not {"script", "link", "iframe"} & {tag for tag, _ in page.elements}


@pytest.mark.slow
def test_every_link_leads_to_one_place_on_the_page():
    page = Page(fixed_result(qualities=[None] * 3 + [0.3] * 20 + [0.9] * 3))
    ids = page.values("id")
    assert len(ids) == len(set(ids))
    assert set(page.values("href")) <= {f"#{id}" for id in ids}


def test_doubtful_slices_come_worst_first_with_their_diagnosis_and_supports():
    page = Page(fixed_result(qualities=[0.9, 0.6, 0.95, 0.4]))
    assert page.values("id", "article") == ["slice-3", "slice-1"]
    assert page.text.index("Diagnosis of slice 3.") < page.text.index("Diagnosis of slice 0.")
    assert "Guided by: case1, slice 13" in page.text


def test_a_failed_slice_comes_before_the_doubtful_ones():
    result = fixed_result(qualities=[0.2, 0.9, None], complete=False)
    result.report["slices"][2]["labels"]["liver"]["status"] = "failed"
    page = Page(result)
    assert page.values("id", "article") == ["slice-2", "slice-0"]
    assert "Partial result" in page.text


@pytest.mark.slow
def test_a_long_scan_gets_a_bounded_number_of_pictures_and_every_diagnosis():
    page = Page(fixed_result(qualities=[0.3, 0.9] * 100))
    assert len(page.values("src")) <= 2 * (3 + 4 * MAX_CARDS + MAX_THUMBNAILS)
    assert all(f"Diagnosis of slice {index}." in page.text for index in range(200))


def test_the_empty_slices_at_a_labels_ends_are_shown():
    page = Page(fixed_result(qualities=[None, None, None, 0.9, None, None]))
    assert page.values("alt", "img")[6::2] == ["Slice 2", "Slice 3", "Slice 4"]  # after the three planes


def test_positions_are_in_the_patients_terms():
    result = fixed_result(qualities=[0.9, 0.9])
    for entry, height in zip(result.report["slices"], (2.5, -1.5), strict=True):
        entry["position"] = [0, 0, height]
    text = Page(result).text
    assert all(words in text for words in ("superior to inferior", "0 2.5 mm superior", "1 1.5 mm inferior"))


def test_the_page_says_when_quality_is_not_calibrated():
    assert "not calibrated" in Page(fixed_result(calibrated=False)).text
    assert "not calibrated" not in Page(fixed_result(calibrated=True)).text


def test_a_label_that_is_nowhere_is_reported_as_not_found():
    assert "liver not found" in Page(fixed_result(qualities=[None] * 3)).text


def test_a_picture_without_geometry_claims_no_millimetres_and_no_sides():
    result = fixed_result(qualities=[0.8])
    grid = Grid(result.volume.grid.shape, np.eye(4), physical=False)
    volume, segmentation = (dataclasses.replace(part, grid=grid) for part in (result.volume, result.segmentation))
    page = Page(dataclasses.replace(result, volume=volume, segmentation=segmentation))

    assert "24 × 20 pixels" in page.text
    assert "Diagnosis of slice 0." in page.text
    assert " mm" not in page.text
    assert "Volume" not in page.text
    assert not page.values("class", "b")


def test_the_agents_clicks_are_shown_and_their_reasons_stay_text():
    result = fixed_result()
    label, axis = result.segmentation.labels[0].name, result.report["slice_axis"]
    ijk = np.argwhere(result.segmentation.masks[label].full()).mean(axis=0).round().astype(int).tolist()
    click = {"step": "CLICK", "slice": ijk[axis], "round": 2, "label": label, "ijk": ijk, "positive": True}
    result.report["trace"] = [
        {**click, "reason": "Outdated.", "kept": True},
        {"step": "GENERATE", "slice": ijk[axis], "round": 1, "labels": [label]},
        {**click, "reason": "<b>A lobe</b> is missed.", "kept": True},
    ]
    page = Page(result)
    assert f"{label}, inside, at {','.join(map(str, ijk))}: <b>A lobe</b> is missed." in page.text
    assert "Outdated." not in page.text

    assert page.values("class").count("click outlines") == 1


def test_a_mark_lies_on_its_voxel_in_every_plane():
    result = fixed_result()
    grid, ijk = result.volume.grid, (7, 12, 3)
    voxel = np.zeros(grid.shape, dtype=bool)
    voxel[ijk] = True
    alone = Segmentation(grid, (Label("a", 1),), {"a": Mask.crop(voxel)})
    for plane in PLANES:
        painter = Painter(result.volume, alone, plane, Window(0, 1))
        picture = painter.paint(ijk[painter.slicing.axis], 560, zoom=True, voxels=[ijk])
        drawn = np.array(Image.open(io.BytesIO(base64.b64decode(picture.outlines.split(",")[1]))))[..., 3] > 0
        ends = np.argwhere(drawn).min(axis=0) + np.argwhere(drawn).max(axis=0) + 1
        middle = 0.5 + (ends - drawn.shape) / 2 / 560
        assert np.allclose(picture.marks, [middle], atol=0.005)


def test_a_card_shades_the_doubtful_region_and_the_findings_link_to_their_slices():
    short = {"liver": on_slices(TRUTH["liver"], 0, 14)}
    result = finished(planned(short, short))
    page = Page(result)
    assert f"{result.report['findings'][0]['diagnosis']} See slice 14" in page.text
    source = next(found["src"] for _, found in page.elements if "doubt" in found.get("class", "").split())
    shade = np.asarray(Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))))[..., 3]
    # The liver lies in the upper half, and the spleen, which is not in doubt, in the lower.
    upper, lower = np.array_split(shade, 2)
    assert upper.mean() > 5 > 10 * lower.mean()
