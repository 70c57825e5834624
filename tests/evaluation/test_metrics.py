import numpy as np
import pytest

from imaging.scans import ORDERS, make_grid, make_segmentation, make_volume
from phantoms import stored_as, support
from segbanana.datasets.case import Coverage
from segbanana.evaluation.metrics import dice_by_label, score_label
from segbanana.imaging.grid import Grid

GRID = make_grid((30, 24, 12), (0.5, 1.5, 4.0))
CUBE = np.s_[5:15, 5:15, 2:8]


def filled(*boxes, grid=GRID):
    array = np.zeros(grid.shape, dtype=bool)
    for box in boxes:
        array[box] = True
    return array


def score(predicted, reference, grid=GRID, coverage=None, tolerance=2.0):
    case = support(make_volume(grid), make_segmentation(grid, organ=(1, reference)), coverage and {"organ": coverage})
    return score_label(make_segmentation(grid, organ=(1, predicted)), case, "organ", 2, tolerance)


def test_overlap_and_volume_of_a_box_that_is_two_slices_too_long():
    found = score(filled(np.s_[5:15, 5:15, 2:10]), filled(CUBE))
    assert (found.dice, found.iou) == pytest.approx((6 / 7, 0.75))
    assert (found.reference_ml, found.predicted_ml, found.volume_error_ml) == pytest.approx((1.8, 2.4, 0.6))
    assert found.volume_error_percent == pytest.approx(100 / 3)
    assert (found.empty_slices, found.false_positive_slices, found.hd95_mm) == (6, 2, pytest.approx(8))


@pytest.mark.parametrize(("axis", "mm"), [(0, 1.0), (1, 3.0), (2, 8.0)])
def test_a_shift_of_two_voxels_is_measured_in_its_own_axis_spacing(axis, mm):
    shifted = np.roll(filled(CUBE), 2, axis)
    assert score(shifted, filled(CUBE)).hd95_mm == pytest.approx(mm)
    assert score(shifted, filled(CUBE), tolerance=mm).surface_dice == 1
    assert score(shifted, filled(CUBE), tolerance=0.9 * mm).surface_dice < 0.95


def test_distances_follow_a_sheared_grid():
    grid = Grid(GRID.shape, [[1, 0, 0, 0], [0, 1, 3, 0], [0, 0, 4, 0], [0, 0, 0, 1]])
    first, second = filled(np.s_[5, 5, 2]), filled(np.s_[5, 2, 3])
    assert score(first, second, grid).hd95_mm == pytest.approx(4)


def test_the_order_of_the_axes_changes_nothing():
    predicted, reference = filled(np.s_[7:19, 4:13, 3:9]), filled(CUBE)
    order, expected = ORDERS[29], score(predicted, reference)
    volume, _ = stored_as(order, make_volume(GRID), make_segmentation(GRID))
    found = score(order.apply(predicted), order.apply(reference), volume.grid)
    assert (found.hd95_mm, found.surface_dice) == pytest.approx((expected.hd95_mm, expected.surface_dice))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("slices", [12, 1])
def test_monai_agrees(slices):
    metrics, torch = pytest.importorskip("monai.metrics"), pytest.importorskip("torch")
    grid = make_grid((30, 24, slices), (0.7, 1.3, 3.1))
    i, j, k = np.indices(grid.shape) - np.array([14, 11, slices // 2]).reshape(3, 1, 1, 1)
    reference = (i / 10) ** 2 + (j / 7) ** 2 + (k / 4) ** 2 < 1
    predicted = (((i - 3) / 8) ** 2 + ((j + 1) / 9) ** 2 + (k / 6.5) ** 2 < 1) | ((i > 12) & (j > 9))
    pair = [torch.tensor(array.squeeze())[None, None] for array in (predicted, reference)]
    options = {"include_background": True, "spacing": grid.spacing[: pair[0].ndim - 2].tolist()}
    found = score(predicted, reference, grid)
    assert found.dice == pytest.approx(metrics.compute_dice(*pair).item())
    assert found.iou == pytest.approx(metrics.compute_iou(*pair).item())
    assert found.hd95_mm == pytest.approx(metrics.compute_hausdorff_distance(*pair, percentile=95, **options).item())
    assert found.surface_dice == pytest.approx(metrics.compute_surface_dice(*pair, [2.0], **options).item())


def test_a_picture_has_nothing_in_millimetres():
    grid = Grid((30, 24, 1), np.eye(4), physical=False)
    found = score(filled(np.s_[5:15, 5:10], grid=grid), filled(np.s_[5:15, 5:15], grid=grid), grid)
    assert (found.hd95_mm, found.surface_dice, found.reference_ml, found.volume_error_ml) == (None,) * 4
    assert (found.iou, found.volume_error_percent) == pytest.approx((0.5, -50))


def test_only_labelled_slices_are_scored():
    reference = filled(np.s_[5:15, 8, 2:8])
    found = score(filled(CUBE), reference, coverage=Coverage(1, frozenset({8, 20})))
    assert (found.dice, found.scored_slices, found.empty_slices, found.false_positive_slices) == (1, 2, 1, 0)
    assert (found.hd95_mm, found.surface_dice, found.volume_error_ml) == (None,) * 3


def test_a_coverage_that_lists_every_slice_is_whole():
    assert score(filled(CUBE), filled(CUBE), coverage=Coverage(0, frozenset(range(30)))).hd95_mm == 0


def test_empty_masks():
    missed, invented, absent = score(filled(), filled(CUBE)), score(filled(CUBE), filled()), score(filled(), filled())
    assert (missed.dice, missed.surface_dice, missed.hd95_mm, missed.missed) == (0, 0, None, True)
    assert (invented.dice, invented.false_positive_slices, invented.volume_error_percent) == (0, 6, None)
    assert (absent.dice, absent.missed, absent.as_failed().dice, absent.as_failed().surface_dice) == (1, False, 0, 0)


def test_a_label_that_the_prediction_lacks_scores_zero():
    truth = make_segmentation(GRID, liver=(1, filled(CUBE)), spleen=(2, filled(np.s_[20:25])))
    prediction = make_segmentation(GRID, liver=(9, filled(CUBE)))
    assert dice_by_label(prediction, support(make_volume(GRID), truth)) == {"liver": 1, "spleen": 0}
