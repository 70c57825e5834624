"""Leave out images that an export holds twice, under other UIDs."""

from collections.abc import Callable, Hashable, Iterable
from functools import cache
from pathlib import Path

from segbanana.cache import content_key
from segbanana.imaging.io.dicom.files import read_dataset
from segbanana.imaging.io.dicom.pixels import stored_values
from segbanana.imaging.io.dicom.planes import Plane


def grouped(planes: Iterable[Plane], key: Callable[[Plane], Hashable]) -> list[list[Plane]]:
    groups: dict[Hashable, list[Plane]] = {}
    for plane in planes:
        groups.setdefault(key(plane), []).append(plane)
    return list(groups.values())


def without_copies(planes: list[Plane]) -> list[Plane]:
    """Pixels are compared only where the headers agree. A series goes whole, or else keeps all its images."""

    @cache
    def digests(path: Path) -> list[str]:
        try:
            return [content_key(frame) for frame in stored_values(read_dataset(path, pixels=True))]
        except Exception:  # reading the series explains the damage
            return []

    def pixels(plane: Plane) -> Hashable:
        return (
            (*digests(plane.instance.path)[plane.index : plane.index + 1], plane.rescale)
            if digests(plane.instance.path)
            else plane
        )

    def place(plane: Plane) -> Hashable:
        where = (*plane.position.round(2), *plane.steps.round(4).flat, plane.size, plane.corner)
        return *where, plane.timing, plane.index, plane.instance.series_number, plane.instance.description

    kept: dict[Hashable, list[list[Plane]]] = {}
    for series in grouped(planes, lambda plane: plane.instance.series_uid):
        own = [x[0] for alike in grouped(series, place) for x in (grouped(alike, pixels) if alike[1:] else [alike])]
        own.sort(key=lambda plane: str(place(plane)))
        earlier = kept.setdefault(tuple(map(place, own)), [])
        if not any(all(pixels(a) == pixels(b) for a, b in zip(own, other, strict=True)) for other in earlier):
            earlier.append(own)
    remaining = {plane for alike in kept.values() for series in alike for plane in series}
    return [plane for plane in planes if plane in remaining]
