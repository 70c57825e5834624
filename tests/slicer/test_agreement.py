"""The module imports nothing from the library, so the rules that both hold are compared here."""

from itertools import permutations, product

import application  # noqa: F401  (puts the module on the path)
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from SegBananaLib.Diagnosis import Diagnosis, entries, rowOf
from SegBananaLib.Grid import Grid

from fixed_results import fixed_result
from segbanana.imaging import grid as library
from segbanana.imaging.slicing import plane_across
from segbanana.report.schema import DOUBT_BELOW, doubtful_slices, is_doubtful


@pytest.mark.parametrize(("about", "degrees"), list(product("xyz", (0, 30, 45, -45))))
def test_planes_have_the_servers_names_even_at_45_degrees(about, degrees):
    for order in permutations(range(3)):
        matrix = np.eye(4)
        matrix[:3, :3] = Rotation.from_euler(about, degrees, degrees=True).as_matrix()[:, order] * [1, -1, 3]
        ours, theirs = Grid.fromJson({"shape": (4, 5, 6), "ijk_to_lps": matrix}), library.Grid((4, 5, 6), matrix)
        assert [ours.plane(axis) for axis in range(3)] == [plane_across(theirs, axis) for axis in range(3)]


@pytest.mark.parametrize(
    ("quality", "status", "second", "doubtful"),
    [
        (0.85, "predicted", 0.69, True),
        (0.85, "predicted", 0.7, False),
        (0.85, "empty", 0.3, True),
        (0.95, "empty", None, False),
        (0.5, "failed", 0.0, True),
    ],
)
def test_the_table_doubts_the_slices_that_the_report_doubts(quality, status, second, doubtful):
    labels = {"a": {"status": "predicted", "quality": 0.95}, "b": {"status": status, "quality": second}}
    entry = {"quality": quality, "diagnosis": "", "labels": labels}
    row = rowOf(0, entry, {"a": "liver", "b": "spleen"}, {}, DOUBT_BELOW)
    assert (row.grade == "doubtful") == is_doubtful(entry) == doubtful


@pytest.mark.parametrize(("stakes", "order"), [((0.01, 0.05, 0.09, 0.02), [1, 3, 0]), ((), [0, 3, 1])])
def test_the_table_orders_doubts_as_the_report_does_with_or_without_stakes(stakes, order):
    report, names = fixed_result((0.2, 0.6, 0.9, 0.4)).report, {"liver": "liver", "spleen": "spleen"}
    for entry, stake in zip(report["slices"], stakes, strict=False):
        entry["at_stake"] = stake
    rows = tuple(rowOf(n, entry, names, {}, DOUBT_BELOW) for n, entry in enumerate(entries(report, names, ())))
    assert [row.index for row in Diagnosis("", (), False, 2, "axial", rows, {}).doubts] == order
    assert [entry["index"] for entry in doubtful_slices(report["slices"])] == order
