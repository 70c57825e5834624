"""Cut the query and its supports into slices in the same plane, and window them alike."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import median
from weakref import WeakKeyDictionary

from segbanana.datasets.case import SupportCase
from segbanana.datasets.stack import LabelledStack
from segbanana.datasets.support_set import SupportSet
from segbanana.errors import Flag, InputError
from segbanana.imaging.guidance import drawn_plane
from segbanana.imaging.segmentation import Segmentation
from segbanana.imaging.slicing import OBLIQUE_DEGREES, PLANES, Plane, Slicing, acquired_plane, plane_across
from segbanana.imaging.volume import Volume
from segbanana.imaging.windowing import FULL_RANGE, SOFT_TISSUE, Window, ct_window, is_hounsfield
from segbanana.models.fitted.folder import FittedModel

AXIAL_BIAS = 0.9
OTHER_UNIT_FROM = 7
_IS_CT: WeakKeyDictionary[Volume, tuple[bool, ...]] = WeakKeyDictionary()


def with_shared_channels(volume: Volume, supports: SupportSet) -> tuple[Volume, SupportSet]:
    """Both with only the channels that all have. The supports' warnings tell of any that were left out."""
    if not supports.cases:
        return volume, supports
    count = min(1 + len(volume.others), supports.channel_count)
    supports = supports.limited(count, volume.name)
    if len(volume.others) < count:
        return volume, supports
    warning = f"The supports have {count} of the {len(volume.channels)} channels of {volume.name}. No other is used."
    return replace(volume, others=volume.others[: count - 1]), replace(supports, warnings=(*supports.warnings, warning))


def size_warnings(volume: Volume, supports: Sequence[SupportCase]) -> list[str]:
    """A header in the wrong unit leaves the picture as it is, so the critic cannot notice it."""
    usual = [case.volume.grid.spacing.min() for case in supports if case.volume.grid.voxel_ml]
    ratio = volume.grid.spacing.min() / median(usual) if usual and volume.grid.voxel_ml else 1
    return [
        f"The voxels of {volume.name} are {max(ratio, 1 / ratio):,.0f} times as {'large' if ratio > 1 else 'small'} as "
        "the supports'. If a header has the wrong unit, the masks and the volumes are wrong."
    ] * (not 1 / OTHER_UNIT_FROM < ratio < OTHER_UNIT_FROM)


def choose_plane(
    wish: str,
    volume: Volume,
    drawn: Segmentation | None,
    supports: Sequence[SupportCase],
    model: FittedModel | None = None,
) -> Plane:
    """As told; else as drawn; as the model or the supports have it; as acquired; else across the thinnest way."""
    if wish not in ("auto", *PLANES):
        raise InputError(Flag("--plane"), f": expected auto, axial, coronal or sagittal, got {wish!r}.")
    acquired = acquired_plane(volume.grid)
    if acquired and min(volume.grid.shape) == 1:
        if wish not in ("auto", acquired):
            raise InputError(
                f"{volume.name} is a single {acquired} slice, so it has no {wish} ones. Leave ",
                Flag("--plane"),
                " out.",
            )
        return acquired
    if wish != "auto":
        return next(plane for plane in PLANES if plane == wish)
    if drawn and (plane := drawn_plane(drawn)):
        return plane
    if model:
        return model.manifest.plan.slicing(volume).plane
    axes = [(case, covered.axis) for case in supports for covered in case.coverage.values()]
    if axes and all(axis is not None for _, axis in axes):
        return _commonest([plane_across(case.volume.grid, axis) for case, axis in axes if axis is not None])
    return acquired or _commonest([plane for case in supports for plane in _flattest_plane(case)])


def _commonest(planes: list[Plane]) -> Plane:
    return Counter(planes).most_common(1)[0][0] if planes else "axial"


def _flattest_plane(case: SupportCase) -> list[Plane]:
    """The plane that shows the case's labels in the fewest and largest sections, if it was not acquired in one."""
    if plane := acquired_plane(case.volume.grid):
        return [plane]
    boxes = [mask.box for mask in case.segmentation.masks.values() if mask.inside.size]
    if not boxes:
        return []
    extents = [max(s.stop for s in side) - min(s.start for s in side) for side in zip(*boxes, strict=True)]
    millimetres = {plane_across(case.volume.grid, n): extents[n] * case.volume.grid.spacing[n] for n in range(3)}
    # Axial is what most people label in, so another plane has to be clearly flatter.
    return [min(PLANES, key=lambda plane: round(millimetres[plane] * (AXIAL_BIAS if plane == "axial" else 1), 2))]


def stacked(case: SupportCase, query: Slicing) -> LabelledStack:
    grid, plane = case.volume.grid, query.plane
    own = acquired_plane(grid)
    oblique = max(query.tilt_degrees, Slicing.of(grid, plane).tilt_degrees) > OBLIQUE_DEGREES
    # Oblique stacks of one view are nearest to different anatomical planes from patient to patient.
    if own and (min(grid.shape) == 1 or (oblique and plane == acquired_plane(query.grid))):
        plane = own
    return LabelledStack.of(case, Slicing.of(grid, plane))


def windowed(
    stacks: Sequence[LabelledStack], labels: Sequence[str], named: Window | None = None
) -> list[LabelledStack]:
    """CT scans share one Hounsfield window: the `named` one, or else by the labelled intensities.

    Others are windowed region by region.
    """
    scans = [stack for stack in stacks if _are_ct(stack.volume)[0]]
    if len(scans) < len(stacks):  # a CT that only its header gives away is then windowed as the others are
        scans = [x for x in scans if x.volume.modality != "CT" or is_hounsfield(replace(x.volume, modality=None))]
    masks = [
        (s, s.annotation.masks[label]) for label in labels for s in [s for s in scans if s.annotation.shows(label)][:1]
    ]
    shared = ct_window(s.slicing.to_stack(s.volume.voxels)[mask.box][mask.inside] for s, mask in masks)

    def window(stack: LabelledStack) -> Window | None:
        return FULL_RANGE if stack.volume.is_colour else (named or shared) if stack in scans else None

    def others(stack: LabelledStack) -> tuple[Window | None, ...]:
        return tuple(SOFT_TISSUE if is_ct else None for is_ct in _are_ct(stack.volume)[1:])

    return [replace(stack, window=window(stack), other_windows=others(stack)) for stack in stacks]


def _are_ct(volume: Volume) -> tuple[bool, ...]:
    """By channel."""
    if volume not in _IS_CT:
        _IS_CT[volume] = (is_hounsfield(volume), *(is_hounsfield(Volume(x, volume.grid)) for x in volume.others))
    return _IS_CT[volume]
