import unicodedata

import numpy as np
import pytest
from scipy import stats

from imaging.scans import make_segmentation
from phantoms import patient, support
from segbanana.errors import InputError
from segbanana.evaluation.comparisons import cliffs_delta, kruskal_wallis
from segbanana.evaluation.fairness import CaseResult, compare_groups, describe_tests
from segbanana.evaluation.folds import Fold
from segbanana.evaluation.groups import MISSING, Split, split_by_column, split_by_skin_tone
from segbanana.evaluation.skin_tone import skin_colour
from segbanana.imaging.grid import Grid
from segbanana.imaging.volume import Volume
from segbanana.tables import read_table

# The ColorChecker's two skin patches, whose L* and b* under D65 are 65.7 and 16.9, and 38.0 and 13.7.
LIGHT, DARK = (194, 150, 130), (115, 82, 68)


def audit(rows):
    """Of (group, patient, Dice), where 0 is a failure."""
    split = Split("x", {str(n): row[0] for n, row in enumerate(rows)}, sorted({row[0] for row in rows} - {MISSING}))
    return compare_groups(split, [CaseResult(str(n), p, d > 0, d, d / (2 - d)) for n, (_, p, d) in enumerate(rows)])


def test_the_published_counts_give_the_published_chi_squared():
    counts = {"light": (2839, 3499), "dark": (378, 558)}
    found = audit([(name, f"{name}{n}", 0.8 * (n < good)) for name, (good, of) in counts.items() for n in range(of)])
    assert round(found["tests"]["success"]["chi2"], 1) == 51.8
    assert describe_tests(found["tests"])[0].startswith("Success: χ² = 51.8, df = 1, p < 0.001")
    dark = found["groups"][0]
    assert (found["reference"], found["warnings"]) == ("light", [])
    assert dark["dice"]["value"] == pytest.approx(0.8 * 378 / 558)
    assert dark["iou_delta"]["value"] == pytest.approx(378 / 558 - 2839 / 3499)


def test_three_groups_get_no_correction():
    found = audit(
        [(g, f"{g}{n}", float(n < good)) for g, good in zip("abc", (2, 5, 8), strict=True) for n in range(10)]
    )
    assert found["tests"]["success"] == pytest.approx(
        {"chi2": 7.2, "df": 2, "p": np.exp(-3.6), "least_expected": 5, "fisher_p": None}
    )


def test_kruskal_wallis_by_hand():
    assert kruskal_wallis([[1, 2, 3], [4, 5, 6]])["h"] == pytest.approx(12 / 42 * (36 + 225) / 3 - 21)


def test_a_patient_counts_once_however_many_cases_they_have():
    once = [("a", "p1", 0.9), ("a", "p2", 0.7), ("b", "p3", 0.5), ("b", "p4", 0.0)]
    assert audit(once * 8)["tests"] == audit(once)["tests"]
    group = audit([*once, ("a", "p1", 0.0)])["groups"][0]
    assert (group["patients"], group["cases"], group["successes"]) == (2, 3, 1)
    assert group["dice"]["value"] == pytest.approx((0.45 + 0.7) / 2)


def test_weak_evidence_is_warned_of():
    rows = [("a", "p1", 0.9), ("a", "p2", 0.0), ("b", "p1", 0.5)]
    found = audit([*rows, (MISSING, "p3", 0.1)])
    small, expected, shared, missing = found["warnings"]
    assert "a (2), b (1)" in small
    assert "expected count is only 0.3. Use Fisher" in expected
    assert (shared[:40], missing[:27]) == ("Patients with cases in several groups: 1", "Patients without a value: 1")
    assert (found["groups"][-1]["name"], found["tests"]) == (MISSING, audit(rows)["tests"])


@pytest.mark.parametrize("groups", ["aa", "ab", [MISSING] * 2])
def test_nothing_to_compare_gives_no_test(groups):
    found = audit([(group, f"p{n}", 1.0) for n, group in enumerate(groups)])
    assert [test["p"] for test in found["tests"].values()] == [None] * 3
    assert found["warnings"]


def test_cliffs_delta_counts_pairs_and_its_interval_holds_the_truth_19_times_in_20():
    assert cliffs_delta([0, 0, 2], [0, 1, 3, 3])["value"] == pytest.approx((2 - 8) / 12)
    random, truth = np.random.default_rng(0), 2 * stats.norm.cdf(-0.6 / 2**0.5) - 1
    ends = [cliffs_delta(random.normal(-0.6, 1, 15), random.normal(0, 1, 40))["interval"] for _ in range(1000)]
    assert 0.935 < np.mean([low < truth < high for low, high in ends]) < 0.975


def test_small_groups_that_do_not_overlap_prove_little():
    low, high = cliffs_delta([1, 2], [3, 4, 5])["interval"]
    assert low == -1 < 0 < high
    assert cliffs_delta([1], [3, 4])["interval"] is None


def split(tmp_path, cells, wish="x"):
    (tmp_path / "t.csv").write_text("case;X\n" + "".join(f"c{n}.nii.gz;{c}\n" for n, c in enumerate(cells)), "utf-8")
    found = split_by_column(read_table(tmp_path / "t.csv", ["case"]), wish, [f"c{n}" for n in range(len(cells))])
    return list(found.groups.values()), list(found.order)


def test_spellings_are_joined_and_blanks_are_a_group(tmp_path):
    assert split(tmp_path, ["M", "f", "F", "", "N/A"]) == (["M", "f", "f", MISSING, MISSING], ["f", "M"])
    assert split(tmp_path, ["10", "3", "3.0", "1,5", "1.5"]) == (["10", "3", "3", "1,5", "1,5"], ["1,5", "3", "10"])


def test_numbers_are_cut_where_asked(tmp_path):
    groups, _ = split(tmp_path, ["39,9", "40", "65", "NA"], "x:40, 65")
    assert groups == ["under 40", "40 to under 65", "65 and over", MISSING]


@pytest.mark.parametrize(
    ("cells", "wish", "words"),
    [
        (range(20, 28), "x", r'--by "X:22,25"'),
        ([*range(20, 28), "unknown"], "x", "8 different numbers"),
        ([f"s{n}" for n in range(51)], "x", "51 groups"),
        (["1", "old"], "x:5", 'c1 is "old"'),
        (["1", "1,234"], "x:5", '"1,234"'),
        (["1"], "x:5,2", "rising numbers"),
        (["1"], "x:", "rising numbers"),
        (["1"], "y", 'no column "y"'),
    ],
)
def test_a_column_that_makes_no_groups_is_refused(tmp_path, cells, wish, words):
    with pytest.raises(InputError, match=words):
        split(tmp_path, list(cells), wish)


def test_accents_match_however_the_file_system_spells_them(tmp_path):
    (tmp_path / "t.csv").write_text("case,x\nJosé,a\n", "utf-8")
    case = unicodedata.normalize("NFD", "José")
    assert split_by_column(read_table(tmp_path / "t.csv", ["case"]), "x", [case]).groups == {case: "a"}


def dermoscopy(skin, radius=90, cluttered=False, name="picture"):
    i, j = np.indices((512, 400))
    distance = np.hypot(i - 256, j - 200)
    pixels = np.where((distance < radius)[..., None], (70, 40, 30), skin).astype(float)
    if cluttered:  # hair, glare and a dark rim, over most of the picture
        pixels[((i + j) % 26 < 7) | ((i - j) % 26 < 7)] = (45, 30, 25)
        pixels[(i % 48 < 12) & (j % 48 < 12)] = (245, 245, 250)
        pixels *= np.clip((205 - distance) / 25, 0.12, 1)[..., None]
    pixels = np.clip(pixels + np.random.default_rng(0).normal(0, 1, pixels.shape), 0, 255).round().astype(np.uint8)
    grid = Grid((512, 400, 1), np.eye(4), physical=False)
    return support(
        Volume(pixels[:, :, None], grid, name), make_segmentation(grid, lesion=(1, distance[..., None] < radius))
    )


@pytest.mark.parametrize(("skin", "angle"), [(LIGHT, 42.8), (DARK, -41.2)])
@pytest.mark.parametrize("picture", [{}, {"radius": 200}, {"cluttered": True}])
def test_the_angle_is_the_skins_whatever_else_shows(skin, angle, picture):
    assert skin_colour(dermoscopy(skin, **picture)).ita == pytest.approx(angle, abs=2)


def test_patients_are_grouped_by_tone_and_doubtful_pictures_are_named():
    pictures = {"a": (LIGHT, 90), "b": (DARK, 90), "c": (LIGHT, 330), "d": ((200, 190, 215), 90), "b2": (LIGHT, 330)}
    folds = [Fold(dermoscopy(*each, name=name), name[0], None, ()) for name, each in pictures.items()]
    found = split_by_skin_tone(folds)
    assert found.groups == {"a": "light", "b": "dark", "c": MISSING, "d": "light", "b2": "dark"}
    hidden, tinted = found.warnings
    assert ("in c, b2." in hidden, "blue in d," in tinted) == (True, True)


def test_a_grey_scan_has_no_skin_tone():
    with pytest.raises(InputError, match="needs colour pictures"):
        skin_colour(support(*patient(1)))
