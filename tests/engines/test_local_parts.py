import numpy as np
import torch

from imaging.test_crop import disc
from scripted import task
from segbanana.agent.task import Candidate, Correction, SupportSlice
from segbanana.agent.tools import CritiqueRequest, EditRequest
from segbanana.engines.local.editor import LocalEditor
from segbanana.engines.local.filters import blur
from segbanana.engines.local.registration import register, warp
from segbanana.engines.local.ridge import Ridge
from segbanana.imaging.segmentation import dice
from segbanana.quality.critic import MeasuringCritic


def blob(down=56, right=56, radius=25):
    return disc((112, 112), (down, right), radius).astype(np.float32)


RING = blob() - blob(radius=18)
OPEN_RING = RING * (1 - blob(56, 78, 10))


def judge(masks, votes, support):
    example = SupportSlice("s", None, 0, {"a": support})
    cast = {str(n): {"a": vote} for n, vote in enumerate(votes)}
    pool = tuple(Candidate("", {"a": mask}, (example,), cast) for mask in masks)
    return MeasuringCritic(()).judge([CritiqueRequest(task(), pool, {}, 0)])[0]["a"]


def edit(mask, correction):
    return LocalEditor(lambda: None, ()).edit([EditRequest(task(), {"a": mask}, correction)])[0]


def test_registration_recovers_a_shift_and_a_change_of_size():
    fixed, moving = (blur(torch.from_numpy(each)[None, None, ::2, ::2], 1) for each in (blob(), blob(48, 62, 18)))
    assert dice(warp(moving, register(fixed, moving)).numpy() > 0.5, fixed.numpy() > 0.5) > 0.95


def test_pixels_where_a_label_is_unknown_do_not_teach_that_it_is_absent():
    rows = torch.rand(600, 2, generator=torch.Generator().manual_seed(0)) * 3
    truth = (rows[:, :1] > 1.5).float().repeat(1, 2)
    truth[200:, 1] = torch.nan
    far_inside = Ridge.fit(rows, truth, 60).predict(torch.tensor([2.4, 1.5])[:, None, None])
    assert far_inside.min() > 0.9


def test_the_critic_prefers_the_mask_that_the_votes_agree_with_and_doubts_when_they_differ():
    near, far = judge([blob(), blob(right=70)], [blob(), blob(radius=24), blob(57)], blob())
    assert near.quality > 0.9 > 0.75 > far.quality
    (alone,) = judge([blob()], [blob(), blob(20, 20, 10), blob(90, 90, 10)], blob())
    assert alone.quality < 0.5
    assert "disagreement" in [finding.code for finding in alone.findings]


def test_an_empty_mask_is_doubted_only_if_a_vote_sees_the_label():
    nothing = np.zeros_like(RING)
    assert judge([nothing], [nothing] * 3, blob())[0].findings == ()
    assert judge([nothing], [nothing, nothing, blob()], blob())[0].findings[0].code == "maybe_missed"


def test_a_ring_is_expected_only_where_the_supports_have_one():
    (finding,) = judge([OPEN_RING], [OPEN_RING] * 3, RING)[0].findings
    assert (finding.code, finding.side) == ("open_ring", "right")
    assert judge([OPEN_RING], [OPEN_RING] * 3, OPEN_RING)[0].findings == ()


def test_closing_the_ring_is_an_edit_that_the_critic_prefers():
    (finding,) = judge([OPEN_RING], [OPEN_RING] * 3, RING)[0].findings
    closed = edit(OPEN_RING, Correction("a", "close_ring", finding.region)).masks["a"]
    before, after = judge([OPEN_RING, closed], [OPEN_RING, OPEN_RING, RING], RING)
    assert after.quality > before.quality
    assert after.findings == ()


def test_a_second_part_is_an_island_only_if_no_support_has_two():
    two = blob() + blob(12, 12, 6)
    assert [finding.code for finding in judge([two], [two] * 3, blob())[0].findings] == ["island"]
    assert judge([two], [two] * 3, blob(30, 30, 9) + blob(80, 80, 9))[0].findings == ()


def test_an_edit_stays_in_its_region_and_out_of_those_to_keep():
    mask = blob() + blob(12, 12, 6) + blob(100, 100, 6)
    removed = edit(mask, Correction("a", "remove", (0, 0, 0.2, 0.2)))
    assert np.array_equal(removed.masks["a"], blob() + blob(100, 100, 6))
    assert np.array_equal(edit(RING, Correction("a", "fill_hole", keep=((0.3, 0.3, 0.7, 0.7),))).masks["a"], RING)
