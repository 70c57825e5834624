"""What an error map adds up to, and which slices are to be corrected first."""

import numpy as np
import pytest

from fixed_results import fixed_result
from segbanana.imaging.cells import Cells
from segbanana.imaging.error_map import ErrorMap
from segbanana.imaging.segmentation import Mask, dice
from segbanana.quality.totals import Tally, at_most, worth_checking
from segbanana.report.schema import doubtful_slices

MASK, TRUTH = (np.arange(100) < np.array(areas)[:, None, None] for areas in ([0, 10, 100, 90, 0], [0, 0, 60, 100, 40]))


def knowing_map():
    """The map of a critic who has seen the truth, on cells that do not fit the slices evenly."""
    mask, cells = Mask.crop(MASK), Cells((slice(0, 5), slice(0, 1), slice(0, 100)), (1, 7))
    marked, both, true = (cells.share_of(Mask.crop(each)) for each in (MASK, MASK & TRUTH, TRUTH))
    excess, missing = 1 - both / np.maximum(marked, 1e-9), (true - both) / np.maximum(1 - marked, 1e-9)
    return ErrorMap(mask, cells, marked, excess, missing, np.array([0, 0, 0, 0, 1.0]))


def test_a_map_that_is_right_gives_the_true_dice_and_the_true_gain_of_each_slice():
    tally = Tally.of(knowing_map())
    assert tally.quality == pytest.approx(dice(MASK, TRUTH))
    assert [tally.slice_quality(n) for n in range(5)] == [None, *map(pytest.approx, map(dice, MASK[1:], TRUTH[1:]))]
    fixed = [np.where(np.arange(5)[:, None, None] == n, TRUTH, MASK) for n in range(5)]
    assert tally.at_stake == pytest.approx([dice(each, TRUTH) - dice(MASK, TRUTH) for each in fixed], abs=1e-6)


def test_a_limit_lowers_quality_to_itself_and_never_raises_it():
    limited = Tally.of(at_most(knowing_map(), {2: 0.9, 3: 0.5}))
    assert [limited.slice_quality(n) for n in (2, 3)] == pytest.approx([0.75, 0.5])
    assert Tally.of(at_most(knowing_map(), {3: 0.5}, overall=0.4)).quality == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("stakes", "listed"),
    [([0.03, 0.05, 0.04, 0.03, 0.03, 0.03], {1, 2}), ([0.01, 0.3, 0.01], {1}), ([0.02, 0.02], set()), ([0.0], set())],
)
def test_the_list_stops_at_a_third_of_what_is_at_stake_or_where_the_rest_is_good_enough(stakes, listed):
    assert worth_checking(np.array(stakes)) == listed


def test_slices_to_check_go_by_their_stake_or_in_an_earlier_report_by_quality():
    slices = fixed_result((0.2, 0.6, 0.9)).report["slices"]
    assert [each["index"] for each in doubtful_slices(slices)] == [0, 1]
    staked = [each | {"at_stake": x, "check": x > 0.02} for each, x in zip(slices, (0.01, 0.05, 0.09), strict=True)]
    assert [each["index"] for each in doubtful_slices(staked)] == [2, 1]
