import numpy as np
import pytest

from engines.test_local_parts import blob
from imaging.scans import make_grid
from scripted import task
from segbanana.agent.edits import pixel_at
from segbanana.agent.task import Candidate, Correction, Stop
from segbanana.agent.tools import ClickRequest
from segbanana.engines.local.clicker import ErrorRegionPolicy
from segbanana.imaging.grid import AxisOrder
from segbanana.imaging.marks import Click, Mark
from segbanana.imaging.slicing import PLANES, Slicing
from segbanana.quality.critic import MeasuringCritic
from segbanana.report.building import in_file_order

SMALL = blob(radius=20)
LOBED = np.maximum(SMALL, blob(56, 84, 16))


def next_click(mask, votes, kind="boundary", keep=()):
    pool = (Candidate("", {"a": mask}, votes={str(n): {"a": vote} for n, vote in enumerate(votes)}),)
    request = ClickRequest(task(), {"a": mask}, Correction("a", kind, keep=keep, by_clicks=True), pool)
    return ErrorRegionPolicy(MeasuringCritic(())).click([request])[0]


@pytest.mark.parametrize(("mask", "other", "positive"), [(SMALL, LOBED, True), (LOBED, SMALL, False)])
def test_the_offline_policy_clicks_in_the_disputed_patch(mask, other, positive):
    click = next_click(mask, [mask, other])
    assert click.positive == positive
    assert (LOBED - SMALL)[pixel_at(click, 112)]


def test_it_stops_where_few_votes_dissent_or_the_patch_is_not_its_to_change():
    assert isinstance(next_click(SMALL, [SMALL, SMALL, SMALL, LOBED]), Stop)
    assert isinstance(next_click(SMALL, [SMALL, LOBED], "remove"), Stop)
    assert isinstance(next_click(SMALL, [SMALL, LOBED], keep=((0, 0.5, 1, 1),)), Stop)


@pytest.mark.parametrize("plane", PLANES)
def test_a_click_is_reported_as_the_voxel_that_a_user_would_give(plane):
    grid = AxisOrder((1, 2, 0), (True, False, True)).apply_to_grid(make_grid((9, 11, 13), (1, 1, 1), (0, 0, 0)))
    slicing = Slicing.of(grid, plane)
    index, *pixel = (
        side.start for side in Mark.of(Click("a", (1, 2, 3)), "a", grid).voxels.reordered(slicing.order).box
    )
    step = in_file_order({"slice": index, "pixel": pixel}, slicing)
    assert step == {"slice": (1, 2, 3)[slicing.axis], "ijk": [1, 2, 3]}
