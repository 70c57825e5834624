"""Empty slices that the supports, or a faint vote, put in doubt."""

import numpy as np
import pytest

from imaging.scans import make_grid
from phantoms import patient, supports
from segbanana import segment
from segbanana.datasets.stack import LabelledStack
from segbanana.engines.local.generators.protocol import Ballot
from segbanana.imaging.annotation import Annotation
from segbanana.imaging.segmentation import Mask
from segbanana.imaging.slicing import Slicing
from segbanana.imaging.volume import Volume
from segbanana.quality.misses import doubted_empties
from segbanana.report.diagnosis import Verdict

COUNT = 40


def rod(first, stop):
    inside = np.zeros((COUNT, 4, 4), dtype=bool)
    inside[first:stop, 1, 1] = True
    return Mask.crop(inside)


def stack(gap=2.0, known=None, **masks):
    grid = make_grid((4, 4, COUNT), (1, 1, gap), (0, 0, 0))
    known = known or dict.fromkeys(masks, frozenset(range(COUNT)))
    volume = Volume(np.zeros(grid.shape, np.float32), grid, "case")
    return LabelledStack("case", "", volume, Slicing.of(grid, "axial"), Annotation((COUNT, 4, 4), masks, known))


def doubts(found, quality, cases, peaks=None, query=None):
    """Slice → finding, for a vein that was found on `found`, beside a sure liver on slices 20 to 29."""
    verdicts = [Verdict("predicted", quality) if n in found else Verdict("empty", None) for n in range(COUNT)]
    masks = {"vein": rod(found.start, found.stop), "liver": rod(20, 30)}
    qualities = {"vein": quality if found else None, "liver": 0.9}
    said = doubted_empties("vein", verdicts, masks, qualities, peaks or {}, query or stack(), cases)
    return {n: each.codes[0] for n, each in enumerate(said) if each.codes}


# In both, the vein runs for the 12 mm below the liver: slices 14 to 19 of the query.
ALIKE = [stack(vein=rod(4, 10), liver=rod(10, 20)), stack(4.0, vein=rod(12, 15), liver=rod(15, 20))]


@pytest.mark.parametrize(
    ("found", "quality", "expected"),
    [(range(0), None, range(14, 20)), (range(17, 20), 0.5, range(14, 17)), (range(17, 20), 0.9, ())],
)
def test_a_weak_or_missing_label_is_expected_where_the_supports_have_it_in_millimetres(found, quality, expected):
    assert doubts(found, quality, ALIKE) == dict.fromkeys(expected, "expected_here")


def test_nothing_is_expected_beyond_a_slice_that_the_user_called_empty():
    query = stack(known={"vein": frozenset({15})}, vein=rod(0, 0))
    assert doubts(range(17, 20), 0.5, ALIKE, query=query) == {16: "expected_here"}
    assert doubts(range(0), None, ALIKE, query=query) == {}


def test_a_faint_vote_counts_near_the_end_of_a_label_whose_length_varies():
    peaks = {2: 0.3, 8: 0.3, 9: 0.3, 20: 0.06}
    varied = [stack(vein=rod(0, 6)), stack(vein=rod(0, 18))]
    assert doubts(range(10, 20), 0.9, varied, peaks) == {8: "maybe_missed", 9: "maybe_missed"}
    assert doubts(range(10, 20), 0.9, ALIKE, peaks) == {}


@pytest.mark.slow
def test_a_missed_organ_that_every_support_has_is_not_confidently_absent(monkeypatch):
    fused = Ballot.fused

    def blind(ballot, votes):
        return {label: share * (label != "dark") for label, share in fused(ballot, votes).items()}

    monkeypatch.setattr(Ballot, "fused", blind)
    report = segment(patient(9)[0], supports=supports(1, 2)).report
    assert report["volumes_ml"]["dark"] == 0
    assert report["quality"]["dark"] == pytest.approx(0.1)
    assert "Dark: none is marked, but 100% of the supports have it at this level." in report["slices"][2]["diagnosis"]
    assert report["slices"][0]["labels"]["dark"]["quality"] is None
