"""The report on a label that marks have changed."""

import numpy as np
import pytest

from planned_runs import SHAPE, TRUTH, finished, on_slices, planned
from segbanana import Click
from segbanana.imaging.chances import Chances
from segbanana.imaging.marks import Mark
from segbanana.imaging.segmentation import Mask
from segbanana.quality.corrected import DICE_BY_MARKS, after_marks
from segbanana.quality.rating import as_given, judge

LIVER = TRUTH["liver"]


def report_after(found, before, mask, wrong, clicks):
    slicing = found.query.slicing
    marks = [Mark.of(click, "liver", slicing.grid) for click in clicks]
    chances = Chances.none(SHAPE).with_slices({n: Chances.crop(each) for n, each in enumerate(wrong)})
    return finished(found, judged={"liver": after_marks(before, Mask.crop(mask), chances, marks, slicing)}).report


@pytest.mark.parametrize(("count", "column"), [(1, 0), (50, -1)])
def test_a_label_from_marks_alone_claims_no_more_than_was_measured(count, column):
    found, clicks = planned(), [Click("liver", (40, 40, 12))] * count
    report = report_after(found, as_given(found, "liver", Mask.stacked({}, SHAPE)), LIVER, 0.01 * LIVER, clicks)
    assert report["quality"]["liver"] == pytest.approx(DICE_BY_MARKS[False][1][column], abs=0.002)


def test_a_slice_that_the_user_emptied_is_not_doubted_but_one_that_was_emptied_for_them_is():
    found, left = planned(), on_slices(LIVER, 0, 16)
    click = Click("liver", (40, 40, 17), positive=False)
    report = report_after(found, judge(found, ["liver"])["liver"], left, 0.4 * (LIVER & ~left), [click])
    kept, carried, marked = (report["slices"][n] for n in (15, 16, 17))
    assert [each["labels"]["liver"]["status"] for each in (kept, carried, marked)] == ["predicted", "empty", "empty"]
    assert (marked["quality"], marked["at_stake"]) == (None, 0)
    assert np.argmax([each["at_stake"] for each in report["slices"]]) == 16


def test_a_label_that_was_erased_and_marked_anew_is_rated_as_one_from_marks():
    found, speck = planned(), on_slices(LIVER, 5, 7)
    report = report_after(found, judge(found, ["liver"])["liver"], speck, 0.0 * LIVER, [Click("liver", (40, 40, 6))])
    assert report["quality"]["liver"] < 0.7


def test_a_mark_that_was_not_obeyed_is_not_said_to_be_followed():
    found, clicks = planned(), [Click("liver", (40, 40, 10)), Click("liver", (100, 100, 12))]
    report = report_after(found, judge(found, ["liver"])["liver"], LIVER, 0.0 * LIVER, clicks)
    assert [each["index"] for each in report["slices"] if "clicked" in each["labels"]["liver"]["findings"]] == [10]
