"""Which labels may have their stray pieces pruned."""

import numpy as np
import pytest

from imaging.scans import make_grid, make_segmentation
from phantoms import support
from segbanana.datasets.priors import prior_of
from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.slicing import Slicing
from segbanana.imaging.volume import Volume

GRID = make_grid((64, 64, 8), (1, 1, 3), (0, 0, 0))


def case(name, speck=0, at=20):
    mask = np.zeros(GRID.shape, dtype=bool)
    mask[at : at + 20, 20:40, 1:7] = True
    mask[at + 21 : at + 24, 30, :speck] = True
    labelled = support(Volume(mask.astype(np.float32), GRID), make_segmentation(GRID, **{name: (1, mask)}))
    return LabelledStack.of(labelled, Slicing.of(GRID, "axial"))


def test_an_organ_is_one_piece_despite_a_slip_of_the_brush():
    assert prior_of("spleen", [case("spleen"), case("spleen", speck=2)]).parts == 1


def test_one_small_piece_in_any_support_shows_that_small_pieces_are_real():
    assert prior_of("label 1", [*[case("label 1")] * 12, case("label 1", speck=8)]).parts is None


@pytest.mark.parametrize(("name", "at"), [("Liver_Tumour", 20), ("label 1", 43)])
def test_a_lesion_by_its_name_or_its_varying_place_may_have_any_number_of_pieces(name, at):
    assert prior_of(name, [case(name), case(name, at=at)]).parts is None
