"""Sort DICOM planes into stacks of parallel slices, and choose the stack that the user means."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from segbanana.imaging.io.choice import Choice
from segbanana.imaging.io.dicom.copies import grouped, without_copies
from segbanana.imaging.io.dicom.planes import Instance, Plane
from segbanana.imaging.io.dicom.privacy import redact
from segbanana.imaging.io.raster import Unusable

_SAME_PLACE_MM = 0.01
_SAME_STEP = 1e-3
"""As a share of the step from one pixel to the next."""
_MOST_LISTED, _LEAST_JOINED = 12, 3
_COPIES = "some images were there twice, with the same place and pixels. The copies were left out."


@dataclass(frozen=True, eq=False, repr=False)
class Stack:
    planes: list[Plane]
    key: str = ""
    """What --series calls it."""
    warnings: tuple[str, ...] = ()

    @property
    def first(self) -> Instance:
        return self.planes[0].instance

    @property
    def modality(self) -> str:
        return self.first.modality

    @property
    def private(self) -> frozenset[str]:
        return self.first.private

    @cached_property
    def slices(self) -> list[list[Plane]]:
        """The planes at each place, in order of time. As in ITK, places rise along the normal, or follow one file."""
        normal, slices = self.planes[0].normal, list[list[Plane]]()
        for plane in sorted(self.planes, key=lambda plane: float(plane.position @ normal)):
            if not slices or (plane.position - slices[-1][0].position) @ normal > _SAME_PLACE_MM:
                slices.append([])
            slices[-1].append(plane)
        slices = [sorted(planes, key=lambda x: (x.timing, x.number, x.index)) for planes in slices]
        if _is_mixed(slices):  # each slice was acquired in an order of its own
            slices = [sorted(planes, key=lambda plane: plane.timing.by_contrast) for planes in slices]
        firsts = pairwise(planes[0] for planes in slices)
        is_stored_falling = all(one.instance is other.instance and one.index > other.index for one, other in firsts)
        return slices[::-1] if is_stored_falling else slices

    @property
    def is_scout_or_screenshot(self) -> bool:
        return "LOCALIZER" in self.first.image_type or not (self.planes[0].oriented or len(self.slices) > 1)

    @property
    def is_full(self) -> bool:
        """Whether every place has the same number of frames."""
        return len({len(planes) for planes in self.slices}) == 1

    def check_frames(self) -> None:
        """Raises Unusable unless each frame is surely one volume."""
        counts = [len(planes) for planes in self.slices]
        if not self.is_full:
            raise Unusable(
                f"the slices of series {self.key} have from {min(counts)} to {max(counts)} images each, "
                "so files are missing or mixed. Copy or export the series again."
            )
        if counts[0] > 1 and _is_mixed(self.slices):
            raise Unusable(
                f"the slices of series {self.key} do not all have the same phases, echoes and b-values, "
                "so files are missing or mixed. Copy or export the series again."
            )
        ties = [pair for planes in self.slices for pair in pairwise(planes) if pair[0].timing == pair[1].timing]
        is_film = len(counts) == 1 and all(one.instance is other.instance for one, other in ties)
        if ties and not is_film and (self.planes[0].oriented or len(counts) > 1):
            raise Unusable(
                f"series {self.key} has {counts[0]} images at each place, and no time, phase, echo or b-value tells "
                "them apart. Export it with those attributes kept, or put each volume in a folder of its own."
            )

    def __str__(self) -> str:
        frames = len(self.slices[0])
        size = "×".join(map(str, (*self.planes[0].size, len(self.slices)))) + f", {frames} frames" * (frames > 1)
        description = redact(self.first.description, self.first.private)
        return f"{self.key} ({' '.join(filter(None, (self.first.modality, description, size)))})"


def _is_mixed(slices: list[list[Plane]]) -> bool:
    """Only what changes between one slice's images counts: some scanners give every slice a phase of its own."""
    if len(slices[0]) == 1:
        return False
    fields = zip(*(plane.timing.contrast for planes in slices for plane in planes), strict=True)
    for values in fields if len({len(planes) for planes in slices}) == 1 else ():
        by_slice = [values[start : start + len(slices[0])] for start in range(0, len(values), len(slices[0]))]
        if len(set(by_slice)) > 1 and any(len(set(own)) > 1 for own in by_slice):
            return True
    return False


def stacks_of(planes: Iterable[Plane]) -> list[Stack]:
    # A file may have been copied twice. Some anonymisers give all files one UID, so that alone is not enough.
    unique = {
        (p.instance.uid or p.instance.path, p.timing, p.number, p.index, *p.position, *p.steps.flat): p for p in planes
    }
    kept = without_copies(list(unique.values()))
    copied = {plane.instance.series_number for plane in set(unique.values()) - set(kept)}
    stacks = [
        replace(stack, warnings=(*notes, *[_COPIES] * (stack.first.series_number in copied)))
        for series, notes in _series(kept)
        for parallel in _parallel(series)
        for stack in _by_acquisition(Stack(parallel))
    ]
    stacks = sorted(_with_cine_joined(stacks), key=lambda stack: (stack.first.series_number, -len(stack.planes)))
    total, seen, keyed = Counter(stack.first.series_number for stack in stacks), Counter[int](), []
    for stack in stacks:
        number = stack.first.series_number
        seen[number] += 1
        keyed.append(replace(stack, key=f"{number}.{seen[number]}" if total[number] > 1 else str(number)))
    return keyed


def choose(stacks: list[Stack], choice: Choice) -> Stack:
    found = stacks
    if choice.series is not None:
        wanted = str(choice.series).strip().casefold()
        found = [stack for stack in stacks if stack.key == wanted] or [x for x in stacks if wanted in _names(x)]
        if not found:
            raise Unusable(
                f"it has no series {choice.series}. Give {choice.how('series')} for one of:\n{_list(stacks)}.",
                quoted=str(choice.series),
            )
    # Scouts and screenshots come with most studies, and are seldom what is meant.
    scans = [stack for stack in found if not stack.is_scout_or_screenshot] or found
    if len(scans) > 1:
        raise Unusable(f"it holds {len(scans)} series. Choose with {choice.how('series')}:\n{_list(scans)}.")
    if others := [stack.key for stack in found if stack is not scans[0]]:
        warning = f"scouts or screenshots were left out: series {', '.join(others)}."
        return replace(scans[0], warnings=(*scans[0].warnings, warning))
    return scans[0]


def _names(stack: Stack) -> set[str]:
    instances = {plane.instance for plane in stack.planes}
    return {name.casefold() for x in instances for name in (str(x.series_number), x.series_uid, x.description)}


def _list(stacks: list[Stack]) -> str:
    more = len(stacks) - _MOST_LISTED
    return "; ".join(map(str, stacks[:_MOST_LISTED])) + f"; and {more} more" * (more > 0)


def _series(planes: list[Plane]) -> Iterator[tuple[list[Plane], tuple[str, ...]]]:
    """Each one's planes, and warnings. Some anonymisers give every file a series UID of its own."""
    lone = []
    for series in grouped(planes, lambda plane: plane.instance.series_uid):
        if len(series) == 1 and series[0].oriented and "LOCALIZER" not in series[0].instance.image_type:
            lone += series
        else:
            yield series, ()
    for alike in grouped(
        lone, lambda x: (x.instance.series_number, x.instance.frame_of_reference, x.instance.description)
    ):
        for parallel in _parallel(alike):
            if len(Stack(parallel).slices) >= _LEAST_JOINED:
                yield (
                    parallel,
                    ("each of its files has a series UID of its own. They were joined by their series number.",),
                )
            else:
                yield from (([plane], ()) for plane in parallel)


def _parallel(planes: Iterable[Plane]) -> list[list[Plane]]:
    """Groups with one size, spacing and orientation."""
    groups: list[list[Plane]] = []
    for plane in planes:
        if group := next((group for group in groups if _alike(plane, group[0])), None):
            group.append(plane)
        else:
            groups.append([plane])
    return groups


def _alike(one: Plane, other: Plane) -> bool:
    if (one.size, one.oriented, one.instance.colour) != (other.size, other.oriented, other.instance.colour):
        return False
    return bool(np.abs(one.steps - other.steps).max() <= _SAME_STEP * np.abs(one.steps).max())


def _by_acquisition(stack: Stack) -> list[Stack]:
    """Contrast phases may share a series and yet cover different ranges."""
    if stack.is_full:
        return [stack]
    parts = [Stack(planes) for planes in grouped(stack.planes, lambda plane: plane.instance.acquisition)]
    # Step-and-shoot CT numbers every turn of the gantry, and those are no scans of their own.
    return parts if all(part.is_full and 4 * len(part.slices) > len(stack.slices) for part in parts) else [stack]


def _with_cine_joined(stacks: list[Stack]) -> list[Stack]:
    """Cardiac MRI is often stored as one series for each slice."""
    cines = {x.planes[0]: x for x in stacks if x.planes[0].oriented and len(x.slices) == 1 and len(x.planes) > 1}
    joined = [stack for stack in stacks if stack.planes[0] not in cines]
    for alike in grouped(cines, lambda plane: (plane.instance.frame_of_reference, len(cines[plane].planes))):
        for parallel in _parallel(alike):
            places = Stack(parallel).slices
            if len(places) == 1 or 2 * len(places) <= len(parallel):  # separate scans of the same slices
                joined += [cines[plane] for plane in parallel]
                continue
            # A slice is acquired again when the first try was poor.
            kept = [max(place, key=lambda plane: plane.instance.series_number) for place in places]
            kept.sort(key=lambda plane: plane.instance.series_number)
            warnings = [f"{len(kept)} series of one slice each were joined into a stack."]
            if dropped := [str(plane.instance.series_number) for plane in parallel if plane not in kept]:
                warnings.append(f"series {', '.join(dropped)} was acquired again, and the later one was used.")
            joined.append(Stack([plane for first in kept for plane in cines[first].planes], warnings=tuple(warnings)))
    return joined
