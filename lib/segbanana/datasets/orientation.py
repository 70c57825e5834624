"""Notice supports whose header misstates their orientation. They are named, and never turned: anatomy may differ."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from segbanana.datasets.alignment import is_oblique
from segbanana.datasets.laterality import misplaced_side
from segbanana.datasets.sketch import POSES, Comparable, sketch_of
from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.grid import AxisOrder

MOST_PEERS = 6
"""The supports that each scan is compared with, so that the cost is linear in their number."""
MOST_NAMED = 8
FEWEST_SLICES = 5
"""A thinner stack says nothing about its slice order."""
CLEAR_GAIN = (0.1, 0.07, 0.06)
"""The gain in likeness that counts, against one, two, and more peers."""
ALIKE = 0.55
"""The thumbnails' correlation from which two scans are taken to show the same part of the body."""
LABELS_ALIKE = 0.75
LABEL_WEIGHT = 0.25
NARROWING_GAIN = 0.08
"""What labels that narrow the other way count for: enough only if several peers agree."""
CHANGE_COST = 0.02
"""Taken off a pose's gain for each flip, and for a swap of axes."""

_CHANGES = np.array([sum(pose.flips) + (pose.axes != (0, 1, 2)) for pose in POSES])
_FLIPS_ONLY = np.array([pose.axes == (0, 1, 2) for pose in POSES])
_IN_PLANE = np.array([pose.axes[0] == 0 and not pose.flips[0] for pose in POSES])
_REVERSING = np.array([pose.axes[0] == 0 and pose.flips[0] for pose in POSES])
_REVERSED = POSES.index(AxisOrder((0, 1, 2), (True, False, False)))


def orientation_warnings(supports: Sequence[LabelledStack], query: LabelledStack) -> list[str]:
    """By a vote of the scan and the other supports, and by the labels' names. No model is called."""
    stated = [each for each in supports if _states_orientation(each)]
    # Where either is oblique, `aligned` has turned the support already.
    upright = [each for each in stated if not is_oblique(each) and each.slicing.plane == query.slicing.plane]
    comparable = upright and _states_orientation(query) and not is_oblique(query)
    warnings, odd = _outvoted(upright, query) if comparable else ([], [])
    sides: dict[str, list[LabelledStack]] = defaultdict(list)
    for support in stated:
        if support not in odd and (words := misplaced_side(support, sketch_of(support))):
            sides[words].append(support)
    return warnings + [
        f"{_named(found)} {'has' if len(found) == 1 else 'have'} {words}, so the header may misstate the orientation, "
        "or the labels be misnamed. Nothing was turned. Check in a viewer, and correct the header or the names."
        for words, found in sides.items()
    ]


def _outvoted(supports: Sequence[LabelledStack], query: LabelledStack) -> tuple[list[str], list[LabelledStack]]:
    """The warnings, and the supports that they blame."""
    views = {stack: Comparable(sketch_of(stack)) for stack in (query, *supports)}
    spread = np.linspace(0, len(supports) - 1, min(len(supports), MOST_PEERS)).round().astype(int)
    peers = [supports[n] for n in spread]

    def gains(stack: LabelledStack, others: Sequence[LabelledStack]) -> NDArray:
        thin = np.array([min(stack.slicing.shape[0], other.slicing.shape[0]) < FEWEST_SLICES for other in others])
        return np.where(thin[:, None] & ~_IN_PLANE, 0, _gains(views[stack], [views[other] for other in others]))

    # Where most supports differ from the scan in the same way, the scan is the odd one.
    if len(peers) > 1 and (pose := _elected(votes := gains(query, peers))):
        differing = [peer for peer, vote in zip(peers, votes[:, pose], strict=True) if vote > CLEAR_GAIN[-1]]
        return [
            f"Most supports ({_listed(differing)}) look clearly more like this scan when turned or flipped, so "
            "its header, or theirs, may misstate the orientation. Compare them in a viewer, and correct the header."
        ], []
    poses = {each: _elected(gains(each, [query, *(peer for peer in peers if peer is not each)])) for each in supports}
    odd = [support for support, pose in poses.items() if pose]
    like, whose = ("this scan", "one of the two headers") if len(supports) == 1 else ("the other scans", "its header")
    warnings = [
        f"Support {support.case} looks clearly more like {like} when {_words(POSES[poses[support]])}, so {whose} may "
        "misstate the orientation. It was used as it is. Compare them in a viewer, and correct or remove it."
        for support in odd[:MOST_NAMED]
    ]
    if rest := odd[MOST_NAMED:]:
        warnings.append(f"{_named(rest)} may be turned or flipped too.")
    return warnings, odd


def _gains(suspect: Comparable, peers: list[Comparable]) -> NDArray:
    """[peer, pose]: how much more the suspect is like that peer in that pose than as it lies."""
    rows = []
    for peer, image in zip(peers, suspect.image_likeness(peers), strict=True):
        gain, labels = (image - image[:, :1]).mean(axis=0), suspect.label_likeness(peer)
        # Labels that fit vouch for a flip. Not for a quarter turn, which hearts and limbs make of themselves.
        credible = (image[0] > ALIKE) | (_FLIPS_ONLY & (labels > LABELS_ALIKE))
        prefers_reversed = gain[_REVERSING].max() > gain[_IN_PLANE].max()
        if labels.max() > LABELS_ALIKE:
            # Labels only second the images: in a symmetric body, a lesion on the other side is no fault.
            gain += np.minimum(LABEL_WEIGHT * (labels - labels[0]), 2 * np.maximum(gain, 0))
        gain = np.where(credible, gain, np.minimum(gain, 0))
        if prefers_reversed and suspect.narrows_the_other_way(peer):
            gain[_REVERSED] = max(gain[_REVERSED], NARROWING_GAIN)
        rows.append(gain)
    return np.array(rows)


def _elected(gains: NDArray) -> int:
    """The pose that more than half of the peers clearly prefer, or 0."""
    agreed = np.sort(gains, axis=0)[(len(gains) - 1) // 2]
    clear = agreed > CLEAR_GAIN[min(len(gains), len(CLEAR_GAIN)) - 1]
    # Of poses that are about as good, the one with the fewest changes.
    return int(np.argmax(np.where(clear, agreed - CHANGE_COST * _CHANGES, -1)))


def _states_orientation(stack: LabelledStack) -> bool:
    return stack.volume.grid.physical and not stack.volume.is_colour


def _words(pose: AxisOrder) -> str:
    reverse, upside_down, mirrored = pose.flips
    if pose.axes[0] != 0:
        return "sliced in another plane"
    # Bodies are nearly symmetric, so whether a turned one is also mirrored cannot be told.
    words = "on its side" if pose.axes[1] != 1 else "upside down" if upside_down else "mirrored" * mirrored
    return " and ".join(filter(None, (words, "in reverse slice order" * reverse)))


def _listed(supports: Sequence[LabelledStack]) -> str:
    return ", ".join(str(support.case) for support in supports)


def _named(supports: Sequence[LabelledStack]) -> str:
    return f"Support{'s' * (len(supports) > 1)} {_listed(supports)}"
