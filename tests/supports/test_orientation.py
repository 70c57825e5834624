"""Supports whose header misstates their orientation, on the chest CT that slicerio ships and on phantoms."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from imaging.scans import make_grid, make_segmentation
from phantoms import only, patient, stored_as, support
from segbanana import segment
from segbanana.datasets import sketch
from segbanana.datasets.case import Coverage
from segbanana.datasets.folder import read_supports
from segbanana.datasets.orientation import orientation_warnings
from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.annotation import Annotation
from segbanana.imaging.grid import AxisOrder, Grid
from segbanana.imaging.slicing import Slicing
from segbanana.imaging.volume import Volume
from segbanana.models.features import FeatureStore
from tiny_chest import write_chest

MIRRORED = np.diag([-1, 1, 1])
FAULTS = {
    "on its side": [[0, -1, 0], [1, 0, 0], [0, 0, 1]],
    "upside down": np.diag([1, -1, 1]),
    "in reverse slice order": np.diag([1, 1, -1]),
    "mirrored": MIRRORED,
    "sliced in another plane": [[1, 0, 0], [0, 0, 1], [0, 1, 0]],
}
ORGANS = {"a": (0.45, 0.1, 0.4), "b": (-0.4, 0.35, -0.1), "c": (0.05, -0.45, -0.45)}


def trunk(seed, organs=ORGANS, shades=(400, -200, 250)):
    """A 340 mm body with round organs, placed in LPS as shares of its half-widths."""
    random, shape = np.random.default_rng(seed), (48, 40, 24)
    place = np.stack(np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij"), axis=-1)
    masks = {name: np.linalg.norm(place - at - random.normal(0, 0.03, 3), axis=-1) < 0.4 for name, at in organs.items()}
    voxels = 300.0 * (np.linalg.norm(place[..., :2], axis=-1) < 0.9) + random.normal(0, 5, shape)
    voxels += sum(shade * mask for shade, mask in zip(shades, masks.values(), strict=False))
    grid = Grid(shape, np.diag([8, 7, 9, 1]))
    truth = make_segmentation(grid, **{name: (n, mask) for n, (name, mask) in enumerate(masks.items(), 1)})
    return support(Volume(voxels, grid, f"case{seed}"), truth)


def misstated(case, turn):
    matrix = np.eye(4)
    matrix[:3, :3] = turn
    grid = Grid(case.volume.grid.shape, matrix @ case.volume.grid.ijk_to_lps)
    return replace(case, volume=replace(case.volume, grid=grid))


def check(supports, query):
    slicing = Slicing.of(query.volume.grid, "axial")
    stacks = [LabelledStack.of(case, Slicing.of(case.volume.grid, "axial")) for case in supports]
    return orientation_warnings(stacks, LabelledStack(None, "", query.volume, slicing, Annotation(slicing.shape)))


@pytest.mark.slow
@pytest.mark.parametrize("others", [0, 1, 4])
@pytest.mark.parametrize("words", FAULTS)
def test_each_fault_is_named_with_its_support_alone(words, others):
    (warning,) = check([misstated(trunk(1), FAULTS[words]), *map(trunk, range(2, 2 + others))], trunk(0))
    assert warning.startswith("Support case1 looks")
    assert f"when {words}," in warning


def test_two_wrong_supports_do_not_outvote_the_sound_ones():
    found = check([misstated(trunk(1), MIRRORED), misstated(trunk(2), MIRRORED), trunk(3), trunk(4)], trunk(0))
    assert [warning.split()[1] for warning in found] == ["case1", "case2"]


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 2, 5])
def test_sound_phantoms_raise_no_alarm(count):
    for cases in ([support(*patient(seed)) for seed in range(8)], [trunk(seed) for seed in range(8)]):
        assert [w for n in range(8) for w in check((cases * 2)[n + 1 : n + 1 + count], cases[n])] == []


def test_another_storage_order_is_no_fault():
    case = trunk(1)
    stored = support(*stored_as(AxisOrder((2, 0, 1), (True, False, True)), case.volume, case.segmentation))
    assert check([stored, trunk(2)], trunk(0)) == []


def test_a_faint_lesion_on_the_other_side_of_a_symmetric_body_is_no_fault():
    def with_lesion(seed, side):
        organs = {"spine": (0, 0.55, 0), "gland": (0, -0.4, 0.5), "lesion": (0.5 * side, 0, -0.2)}
        return trunk(seed, organs, (400, -200, 0))

    assert check([with_lesion(1, -1), *(with_lesion(seed, 1) for seed in (2, 3, 4))], with_lesion(0, 1)) == []


def test_cones_that_narrow_the_other_way_are_reversed_however_they_are_turned_in_plane():
    def heart(seed, degrees):
        i, j, k = np.indices((48, 48, 10)) - np.array([23.5, 23.5, 0]).reshape(3, 1, 1, 1)
        x, y = 11 * np.cos(np.radians(degrees)), 11 * np.sin(np.radians(degrees))
        a, b = np.hypot(i - x, j - y) < 10 - k, np.hypot(i + x, j + y) < 9 - k
        grid = make_grid(a.shape, (2, 2, 10), (0, 0, 0))
        volume = Volume(600 * a + 200 * b + 300.0 * (np.hypot(i, j) < 23), grid, f"case{seed}")
        return support(volume, make_segmentation(grid, a=(1, a), b=(2, b)))

    def compared(case):
        return sketch.Comparable(sketch.sketch_of(LabelledStack.of(case, Slicing.of(case.volume.grid, "axial"))))

    first, second = compared(heart(1, 0)), heart(2, 50)
    assert not compared(second).narrows_the_other_way(first)
    assert compared(misstated(second, FAULTS["in reverse slice order"])).narrows_the_other_way(first)


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (("left parotid", "right parotid"), "left parotid to the patient's right of right parotid"),
        (("Parotid_L", "Parotid_R"), "Parotid_L to the patient's right of Parotid_R"),
        (("kidney_left", "cyst"), "kidney_left on the patient's right"),
        (("cyst", "Liver"), "Liver on the patient's left"),
        (("left ventricle", "right ventricle"), None),
        (("left", "cyst"), None),
    ],
)
def test_sided_names_show_a_mirror_of_a_symmetric_body(names, words):
    case, query = (trunk(n, dict(zip(names, [(0.5, 0, 0), (-0.5, 0, 0)], strict=True)), (200, 200)) for n in (1, 0))
    assert check([case], query) == []
    found = [warning.split(",")[0] for warning in check([misstated(case, MIRRORED)], query)]
    assert found == ([f"Support case1 has {words}"] if words else [])


def test_scans_without_a_body_or_whole_labels_are_compared_without_error():
    case = trunk(1)
    sparse = support(case.volume, only(case.segmentation, [16]), {"a": Coverage(2, frozenset([16]))})
    speck = np.zeros(case.volume.grid.shape)
    speck[3, 3, 3] = 1
    flat = [support(*patient(seed, (72, 64, 1))) for seed in (1, 2)]
    assert check([sparse], trunk(0)) == check(flat[:1], flat[1]) == []
    assert check([case], replace(case, volume=replace(case.volume, voxels=speck))) == []


@pytest.mark.slow
def test_comparisons_grow_linearly_and_warnings_are_bounded(monkeypatch):
    pairs, compare = [], sketch.Comparable.image_likeness
    monkeypatch.setattr(sketch.Comparable, "image_likeness", lambda a, b: pairs.extend(b) or compare(a, b))
    found = check([misstated(trunk(n), MIRRORED) if n % 4 == 2 else trunk(n) for n in range(1, 41)], trunk(0))
    assert len(pairs) <= 7 * 41
    assert (len(found), found[-1]) == (9, "Supports case34, case38 may be turned or flipped too.")


@pytest.mark.slow
@pytest.mark.parametrize("task", ["chaos", "openkbp"])
def test_real_supports(data, task):
    query, suspect, *others = read_supports(data / task / "supports").cases
    assert check([suspect, *others], query) == []
    for turn in FAULTS.values():
        (warning,) = check([misstated(suspect, turn), *others], query)
        assert warning.startswith(f"Support {suspect.id} ")


@pytest.mark.slow
def test_hearts_may_lie_turned_but_not_run_from_apex_to_base(data):
    *hearts, query = read_supports(data / "acdc/supports").cases
    assert check(hearts, query) == []
    for n, heart in enumerate(hearts):
        (warning,) = check([misstated(heart, np.diag([1, 1, -1])), *hearts[:n], *hearts[n + 1 :]], query)
        assert warning.startswith(f"Support {heart.id} ")


@pytest.fixture
def folder(tmp_path):
    return write_chest(tmp_path)


def add_support(folder, name, direction):
    """The same voxels, under another header."""
    for part in ("images", "labels"):
        image = sitk.ReadImage(folder / f"supports/{part}/above.nii.gz")
        image.SetDirection(direction)
        sitk.WriteImage(image, folder / f"supports/{part}/{name}.nii.gz")


def warnings(folder):
    return segment(folder / "studies/chest.nii.gz", supports=folder / "supports").report["warnings"]


def upside_down(folder):
    direction = sitk.ReadImage(folder / "supports/images/above.nii.gz").GetDirection()
    return [*(-x for x in direction[:6]), *direction[6:]]  # RAS taken for LPS


@pytest.mark.slow
def test_ordinary_supports_cost_no_model_call(folder, drawn_only, monkeypatch):
    monkeypatch.delattr(FeatureStore, "get")
    assert warnings(folder) == []


@pytest.mark.slow
def test_a_support_that_lies_upside_down_is_named(folder, drawn_only):
    add_support(folder, "turned", upside_down(folder))
    (warning,) = warnings(folder)
    assert warning.startswith("Support turned looks clearly more like the other scans when upside down")


@pytest.mark.slow
def test_where_most_supports_differ_the_scan_is_suspected(folder, drawn_only):
    add_support(folder, "a", upside_down(folder))
    for part in ("images", "labels"):
        shutil.copy(folder / f"supports/{part}/a.nii.gz", folder / f"supports/{part}/b.nii.gz")
    most, sides = warnings(folder)
    assert most.startswith("Most supports (a, b)")
    assert sides.startswith("Supports a, b have left lung to the patient's right of right lung")
