import numpy as np
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays

from imaging.scans import make_grid, make_segmentation
from segbanana.imaging.labels import Label, name_key
from segbanana.imaging.segmentation import Mask, dice


@given(arrays(bool, array_shapes(min_dims=2, max_dims=3)))
def test_cropping_a_mask_loses_nothing(array):
    mask = Mask.crop(array)
    assert np.array_equal(mask.full(), array)
    assert mask.count == array.sum()


def test_the_smaller_label_wins_in_either_order_and_the_loss_is_counted():
    grid = make_grid()
    organ, tumour = np.zeros((2, *grid.shape), bool)
    organ[1:9, 1:9, 1:5], tumour[3:5, 3:5, 2] = True, True
    for segmentation in (
        make_segmentation(grid, organ=(300, organ), tumour=(1, tumour)),
        make_segmentation(grid, tumour=(1, tumour), organ=(300, organ)),
    ):
        assert np.array_equal(segmentation.flatten(), np.where(tumour, 1, organ * 300))
        assert segmentation.hidden_by_flattening() == {"organ": 4}


def test_dice():
    assert dice(np.array([True, True, False]), np.array([False, True, True])) == 0.5
    assert dice(np.zeros(3, bool), np.zeros(3, bool)) == 1


def test_names_match_across_case_separators_and_unicode_forms():
    assert name_key(" Left_Kidney") == name_key("left-kidney") == name_key("LEFT  kidney") != name_key("right kidney")
    assert name_key("r\u00e9tine") == name_key("re\u0301tine")


def test_labels_keep_their_colour_or_get_a_distinct_one():
    assert Label("liver", 1, (1, 2, 3)).display_colour == (1, 2, 3)
    assert len({Label.unnamed(value).display_colour for value in range(1, 30)}) == 29


def test_sections_stack_into_the_box_around_them_whatever_the_volumes_size():
    one, other = np.zeros((2, 900, 1200), dtype=bool)
    one[10:12, 30:33] = other[15, 28] = True
    sections = {7: Mask.crop(one), 9: Mask.crop(other), 50: Mask.crop(one & other)}
    mask = Mask.stacked(sections, (10**9, 900, 1200))
    assert mask.box == (slice(7, 10), slice(10, 16), slice(28, 33))
    assert np.array_equal([mask.at(n) for n in (7, 8, 9)], [one, one & other, other])
    assert Mask.stacked({}, (3, 4, 5)).count == 0
