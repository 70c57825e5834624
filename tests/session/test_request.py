"""What a session makes of its inputs, before any model loads."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from imaging.scans import ORDERS, make_segmentation
from phantoms import only, patient, stored_as, supports
from segbanana import Box, Click, InputError, Session
from segbanana.imaging.guidance import drawn_plane
from segbanana.imaging.slicing import Slicing
from segbanana.language.names import labels_in
from segbanana.session.request import Request

SCAN, TRUTH = patient(0)
SUPPORTS = supports(1)


def request_for(drawn, labels=()):
    return Request.blank(SCAN, Slicing.of(SCAN.grid, "axial"), labels).extended(drawn, None)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "nothing shows what to segment.\n.*--model"),
        ({"clicks": [Click("a", (1, 1, 1), positive=False)]}, "nothing shows what to segment"),
        ({"drawn": only(TRUTH, [])}, "nothing shows what to segment"),
        ({"supports": SUPPORTS, "labels": ["brigt"]}, 'a label "brigt".\n.*: bright, dark'),
        ({"supports": SUPPORTS, "target": "dark and spleen"}, '"spleen"'),
        ({"supports": SUPPORTS, "absent": {"liver": [0]}}, '--absent.*"liver"'),
        ({"supports": SUPPORTS, "absent": {"dark": [6]}}, "no slice 6.*0 to 5, along K"),
        ({"supports": SUPPORTS, "slices": (2, 9)}, "no slice 9"),
        ({"supports": SUPPORTS, "slices": (3, 2)}, "in that order"),
        ({"supports": SUPPORTS, "plane": "oblique"}, "--plane"),
        ({"drawn": only(TRUTH, [2]), "absent": {"dark": [2]}}, "drawn on slice 2"),
        ({"clicks": [Click("a", (72, 0, 0))]}, "--click: 72,0,0 is no voxel.*71,63,5"),
        ({"clicks": [Click("a", (1.5, 0, 0))]}, "whole numbers"),
        ({"clicks": [("a", (1, 0, 0))]}, "must be a Click"),
        ({"clicks": [Click(" ", (1, 0, 0))]}, "no label name"),
        ({"boxes": [Box("a", (1, 1), (5, 5))]}, "--box: 1,1 is no voxel"),
    ],
)
def test_bad_guidance_is_refused_in_two_lines(arguments, cause):
    with pytest.raises(InputError, match=cause) as raised:
        Session(SCAN, **arguments)
    assert len(str(raised.value).splitlines()) <= 2


@pytest.mark.slow
def test_making_a_session_does_not_import_torch():
    code = "import sys, segbanana; segbanana.Session; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("target", "labels"),
    [
        ("Left_Kidney, liver, and head and neck", ["left kidney", "liver", "head and neck"]),
        ("head and neck & liver;", ["head and neck", "liver"]),
    ],
)
def test_a_target_is_a_list_of_names(target, labels):
    assert labels_in(target, ["liver", "left kidney", "head and neck", "head"]) == labels


@given(st.sampled_from(ORDERS))
def test_the_plane_is_the_one_that_was_drawn_in(order):
    coronal = make_segmentation(
        SCAN.grid, a=(1, TRUTH.masks["bright"].full() & np.isin(np.arange(64), [28, 33])[:, None])
    )
    assert drawn_plane(stored_as(order, SCAN, coronal)[1]) == "coronal"
    assert drawn_plane(stored_as(order, SCAN, only(TRUTH, [1, 2, 4]))[1]) == "axial"


def test_a_drawing_across_the_slices_is_kept_but_makes_none_of_them_known():
    bright = TRUTH.masks["bright"].full()
    both_ways = bright & ((np.arange(64) == 30)[:, None] | (np.arange(6) == 1))
    request = request_for(make_segmentation(SCAN.grid, a=(1, both_ways)))
    assert set(request.guidance.drawn.known["a"]) == {1}
    assert request.guidance.across["a"].count == bright[:, 30, 2:].sum()
    assert "also drawn across" in request.warnings[0]


def test_the_drawn_labelmaps_values_win_over_the_supports():
    request = request_for(
        make_segmentation(SCAN.grid, Dark=(3, only(TRUTH, [2]).masks["dark"].full())), SUPPORTS.labels
    )
    values = {label.name: label.value for label in request.offered}
    assert values["dark"] == 3
    assert values["bright"] not in (0, 3)


@pytest.mark.parametrize(("name", "warned"), [("brigt", True), ("Bright", False), ("liver", False)])
def test_a_mark_whose_new_label_is_like_a_known_one_gets_a_warning(name, warned):
    warnings = request_for(None, TRUTH.labels).extended(None, None, [Click(name, (1, 1, 1))]).warnings
    assert warnings == ("A mark names brigt, which is a new label. Did you mean bright?",) * warned
