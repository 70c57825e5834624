"""What the slices' verdicts add up to, and which slice is to be corrected first."""

import numpy as np
import pytest

from fixed_results import fixed_result
from segbanana.imaging.segmentation import Mask
from segbanana.quality.totals import at_stake, volume_quality
from segbanana.report.diagnosis import Verdict
from segbanana.report.schema import doubtful_slices

AREAS = np.array([0, 10, 100, 90, 0])
MASK = Mask.crop(np.arange(100) < AREAS[:, None, None])
VERDICTS = [Verdict("empty", None), *(Verdict("predicted", q) for q in (0.2, 0.6, 1.0)), Verdict("empty", 0.4)]


def test_each_slice_has_at_stake_its_part_of_what_the_label_lacks():
    stakes = at_stake([{"a": each} for each in VERDICTS], {"a": MASK})
    assert stakes == pytest.approx(np.array([0, 8, 40, 0, 10]) / 210)
    assert volume_quality(VERDICTS, MASK) == pytest.approx(1 - stakes.sum(), abs=1e-3)


def test_a_label_that_was_not_found_puts_its_doubted_slices_at_stake():
    nothing = Mask.crop(np.zeros((3, 1, 1), dtype=bool))
    verdicts = [{"a": Verdict("empty", quality)} for quality in (None, 0.4, 0.4)]
    assert at_stake(verdicts, {"a": nothing}) == pytest.approx([0, 0.3, 0.3])


def test_doubtful_slices_go_by_their_stake_or_in_a_report_without_it_by_quality():
    slices = fixed_result((0.2, 0.6, 0.9)).report["slices"]
    assert [each["index"] for each in doubtful_slices(slices)] == [0, 1]
    staked = [each | {"at_stake": stake} for each, stake in zip(slices, (0.01, 0.05, 0.09), strict=True)]
    assert [each["index"] for each in doubtful_slices(staked)] == [1, 0]
