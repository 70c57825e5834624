"""What a mark promises, on the real models."""

from dataclasses import replace

import numpy as np
import pytest

import segbanana
from imaging.scans import ORDERS, make_grid, make_segmentation
from phantoms import only, patient, scores, stored_as
from segbanana import Box, Cancelled, Click, InputError, Lasso, RunContext, Scribble, Session, Settings, segment
from segbanana.imaging.marks import Mark
from segbanana.imaging.segmentation import bounding_box, dice
from segbanana.imaging.volume import Volume
from segbanana.models.features import forget_features, models_of

pytestmark = pytest.mark.slow
GRID = make_grid((56, 48, 24), (1.5, 1.5, 2), (0, 0, 0))
I, J, K = np.indices(GRID.shape)  # noqa: E741
ORGAN = (I - 20) ** 2 + (J - 24) ** 2 + ((K - 12) * 4 / 3) ** 2 < 12**2
OTHER = (I - 40) ** 2 + (J - 24) ** 2 + ((K - 12) * 4 / 3) ** 2 < 8**2
SCAN = Volume(
    np.float32(np.random.default_rng(0).normal(300, 12, GRID.shape) + 300 * ORGAN - 170 * OTHER), GRID, "scan"
)
LEAK = (I - 20) ** 2 + (J - 38) ** 2 + ((K - 12) * 4 / 3) ** 2 < 7**2
BITTEN = ORGAN & (J > 19)


def masks(**full):
    return make_segmentation(GRID, **{name: (value, x) for value, (name, x) in enumerate(full.items(), 1)})


def voxels(result, label="organ"):
    return result.segmentation.masks[label].full()


def given(mark):
    return {{Click: "clicks", Box: "boxes", Scribble: "scribbles", Lasso: "lassos"}[type(mark)]: [mark]}


def random_mark(random):
    centre, (first, second) = random.integers((10, 10, 6), (46, 38, 18)), random.permutation(np.eye(3, dtype=int))[:2]
    corners = [tuple((centre + a * first + b * second).tolist()) for a, b in ((-3, -2), (3, -3), (2, 3), (-2, 2))]
    label, positive = random.choice(["organ", "other"]).item(), bool(random.integers(2))
    made = Click(label, corners[0]), Scribble(label, corners[:3]), Lasso(label, corners), Box(label, *corners[::2])
    return replace(made[random.integers(4)], positive=positive)


@pytest.mark.parametrize("seed", range(2))
def test_any_mark_is_obeyed_moves_its_label_one_way_and_spares_drawn_slices_and_earlier_marks(seed, drawn_only):
    random, drawn = np.random.default_rng(seed), only(masks(organ=ORGAN), [12])
    session = Session(SCAN, initial=masks(organ=BITTEN | LEAK, other=OTHER), drawn=drawn)
    before, said = session.run(), {name: np.zeros(GRID.shape, dtype=int) for name in ("organ", "other")}
    earlier = []
    for mark in (random_mark(random) for _ in range(8)):
        after, rival = session.refine(**given(mark)), "other" if mark.label == "organ" else "organ"
        old, new = voxels(before, mark.label), voxels(after, mark.label)
        assert (new >= old).all() if mark.positive else (new <= old).all()
        assert np.array_equal(voxels(after, rival), voxels(before, rival) & ~new)
        assert np.array_equal(voxels(after)[..., 12], ORGAN[..., 12])
        exact = Mark.of(mark, mark.label, GRID)
        for each in filter(exact.withdraws, earlier):
            said[each.label][each.voxels.full()] = 0
        earlier.append(exact)
        if exact.is_exact:
            where = exact.voxels.full() & ~((K == 12) & (ORGAN | (mark.label == "organ")))
            said[mark.label][where] = 1 if mark.positive else -1
            said[rival][where & mark.positive] = 0
        for name, signs in said.items():
            assert voxels(after, name)[signs > 0].all()
            assert not voxels(after, name)[signs < 0].any()
        before = after


@pytest.mark.parametrize(
    ("start", "mark"),
    [
        (BITTEN, Click("organ", (20, 16, 12))),
        (BITTEN, Scribble("organ", [(20, 16, 8), (20, 15, 12), (20, 16, 16)])),
        (BITTEN, Lasso("organ", [(13, 16, 12), (20, 16, 7), (27, 16, 12), (20, 16, 17)])),
        (ORGAN | LEAK, Click("organ", (20, 40, 12), positive=False)),
        (ORGAN | LEAK, Box("organ", (12, 37, 12), (28, 46, 12), positive=False)),
        (ORGAN & (K < 14), Click("organ", (20, 24, 16))),
    ],
    ids=["click", "sagittal scribble", "coronal lasso", "negative click", "negative box", "missed slices"],
)
def test_a_mark_mends_its_error_through_the_slices_and_leaves_another_alone(start, mark):
    hole = (abs(I - 20) < 3) & (abs(J - 26) < 3) & (abs(K - 6) < 2)
    found = voxels(segment(SCAN, initial=masks(organ=start & ~hole), **given(mark)))
    assert ((found != ORGAN) & ~hole).sum() < 0.5 * (start != ORGAN).sum()
    assert not found[hole].any()


@pytest.mark.parametrize(
    "mark",
    [
        Click("organ", (20, 24, 12)),
        Scribble("organ", [(15, 24, 12), (25, 24, 12)]),
        Box("organ", (8, 12, 12), (32, 36, 12)),
        Box("organ", (8, 24, 3), (32, 24, 21)),
    ],
    ids=["click", "scribble", "flat box", "flat coronal box"],
)
def test_a_mark_starts_a_whole_structure_and_claims_no_more_than_was_measured(mark):
    result = segment(SCAN, **given(mark))
    assert dice(voxels(result), ORGAN) > 0.85
    assert result.report["quality"]["organ"] < 0.7
    assert "facebook/sam2.1-hiera-tiny" in result.report["provenance"]["models"]


def test_a_solid_box_holds_what_it_starts_and_a_negative_one_only_erases():
    session = Session(SCAN, boxes=[Box("organ", (8, 12, 8), (32, 36, 16))])
    found = voxels(session.run())
    assert bounding_box(found)[2] == slice(8, 17)
    erased = voxels(session.refine(boxes=[Box("organ", (0, 0, 0), (19, 47, 11), positive=False)]))
    assert np.array_equal(erased, found & ~((I < 20) & (K < 12)))


@pytest.mark.parametrize("how", ["drawn", "initial"])
def test_a_finished_label_loses_nothing_even_under_the_mark(how):
    finished = ORGAN & (I < 22)
    line = Scribble("organ", [(18, 24, 12), (28, 24, 12)])
    result = segment(SCAN, **{how: masks(done=finished)}, labels=["organ"], scribbles=[line])
    assert dice(voxels(result), ORGAN & ~finished) > 0.6
    assert not voxels(result)[finished].any()
    assert any("lies on done" in warning for warning in result.report["warnings"])
    assert any("also holds done" in warning for warning in result.report["warnings"]) == (how == "initial")


def test_a_click_takes_a_structure_from_the_label_that_it_lies_on():
    result = segment(SCAN, initial=masks(organ=ORGAN | OTHER), clicks=[Click("other", (40, 24, 12))])
    assert min(dice(voxels(result), ORGAN), dice(voxels(result, "other"), OTHER)) > 0.8


@pytest.mark.parametrize("mark", [Click("organ", (20, 24, 12)), Box("organ", (8, 12, 3), (32, 36, 21))])
def test_a_label_that_was_erased_can_be_started_again(mark):
    session = Session(SCAN, initial=masks(organ=ORGAN), boxes=[Box("organ", (0, 0, 0), (55, 47, 23), positive=False)])
    assert not voxels(session.run()).any()
    assert dice(voxels(session.refine(**given(mark))), ORGAN) > 0.85


def test_the_opposite_click_on_the_same_voxel_takes_the_last_one_back():
    session = Session(SCAN, initial=masks(organ=ORGAN), clicks=[Click("organ", (20, 24, 12), positive=False)])
    assert not voxels(session.run())[20, 24, 12]
    assert np.array_equal(voxels(session.refine(clicks=Click("organ", (20, 24, 12)))), ORGAN)


def test_nothing_changes_outside_the_slices_that_were_asked_for():
    result = segment(SCAN, clicks=[Click("organ", (20, 24, 12)), Click("organ", (20, 24, 5))], slices=(10, 14))
    assert bounding_box(voxels(result))[2] == slice(10, 15)
    assert "outside the slices" in result.report["warnings"][0]


@pytest.mark.parametrize("order", ORDERS[7::20])
def test_the_answer_is_the_same_however_the_file_is_stored(order):
    def answer(scan, initial, line):
        return voxels(segment(scan, initial=initial, scribbles=[Scribble("organ", np.argwhere(line)[[0, -1]])]))

    line, initial = (I == 20) & (J == 16) & (abs(K - 12) < 4), masks(organ=BITTEN)
    reordered = answer(*stored_as(order, SCAN, initial), order.apply(line))
    assert np.array_equal(reordered, order.apply(answer(SCAN, initial, line)))


def test_undo_goes_back_step_by_step_and_the_same_mark_then_does_the_same():
    scan, truth = patient(0)
    session, click = Session(scan, drawn=only(truth, [2], ["dark"])), Click("bright", (26, 31, 2))
    first, second = session.run(), session.refine(clicks=[click])
    assert scores(second, truth)["bright"] > 0.7
    session.refine(absent={"dark": [3]})
    assert session.undo() is second
    assert session.undo() is first
    with pytest.raises(InputError, match="no earlier result"):
        session.undo()
    assert np.array_equal(session.refine(clicks=[click]).segmentation.flatten(), second.segmentation.flatten())


def test_undo_also_takes_back_a_mark_that_was_cancelled_halfway():
    session = Session(SCAN, initial=masks(organ=BITTEN))
    first, context = session.run(), RunContext(lambda step: step.preview and context.cancel())
    with pytest.raises(Cancelled):
        session.refine(clicks=[Click("organ", (20, 16, 12))], context=context)
    assert session.undo() is first
    assert np.array_equal(voxels(session.run()), BITTEN)


def test_marks_that_are_sent_again_keep_their_order_and_only_the_new_one_is_answered():
    session, shown = Session(SCAN, initial=masks(organ=BITTEN | LEAK)), []
    erase, add = Click("organ", (20, 40, 12), positive=False), Scribble("organ", [(17, 16, 12), (23, 16, 12)])
    session.refine(clicks=[erase])
    context = RunContext(lambda step: step.preview and shown.append(step.preview))
    result = session.refine(clicks=[erase], scribbles=[add], replace=True, context=context)
    (preview,) = shown
    assert (preview.label, preview.axis, preview.index) == ("organ", 2, 12)
    assert np.array_equal(preview.mask, voxels(result)[..., 12])
    assert np.array_equal(voxels(session.refine(replace=True)), BITTEN | LEAK)


def test_after_preparing_a_mark_finds_its_slices_encoded():
    models, scan = (
        models_of(Settings()),
        Volume(SCAN.voxels[..., 11:14], make_grid((56, 48, 3), (1.5, 1.5, 4), (0, 0, 0)), "few"),
    )
    forget_features()
    segbanana.prepare(scan)
    before = models.fine_sam[1].encoded
    session = Session(scan, clicks=[Click("organ", (20, 24, 1))])
    session.run()
    assert models.fine_sam[1].encoded == before
    forget_features()
    session.prepare()
    before = models.sam_features.encoded
    session.refine(clicks=[Click("organ", (20, 33, 1), positive=False)])
    assert models.sam_features.encoded == before
