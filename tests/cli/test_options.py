import pytest

from segbanana import InputError
from segbanana.cli.options import parse_absent, parse_slices


@pytest.mark.parametrize(("text", "expected"), [("10-24", (10, 24)), ("7", (7, 7)), (" 0 – 3 ", (0, 3))])
def test_a_range_includes_both_ends(text, expected):
    assert parse_slices(text) == expected


@pytest.mark.parametrize("text", ["", "5-2", "-3", "1-", "a-b", "1.5", "1-2-3", "0-99999999999"])
def test_anything_else_is_no_range(text):
    with pytest.raises(InputError, match="expected FIRST-LAST"):
        parse_slices(text)


def test_absent_ranges_add_up_and_names_may_hold_colons():
    assert parse_absent(["liver:0-2", "T1: disc:4", "liver:2-3"]) == {"liver": [0, 1, 2, 3], "T1: disc": [4]}


@pytest.mark.parametrize("text", ["liver", "liver:", ":1-2", "1-2", "liver:3-1"])
def test_absent_needs_a_name_and_a_range(text):
    with pytest.raises(InputError, match="expected NAME:FIRST-LAST"):
        parse_absent([text])
