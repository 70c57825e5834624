"""Which slices of a segment are the user's.

A revision lists, for each slice of each segment that it wrote, the contents that are *free* to be replaced: what the
server made, and what the user unlocked. A slice that holds anything else was edited, and is locked.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

Free = dict[str, list[str]]
"""Slice index → digests. A slice that is not listed is free while it is empty."""

NOTHING = ""
"""The digest of an empty slice."""


def lockedSlices(free: Free, digests: Mapping[int, str]) -> set[int]:
    indices = {*digests, *map(int, free)}
    return {index for index in indices if digests.get(index, NOTHING) not in free.get(str(index), [NOTHING])}


def freeExcept(digests: Mapping[int, str], locked: Iterable[int]) -> Free:
    return {**{str(index): [digest] for index, digest in digests.items()}, **{str(index): [] for index in locked}}


def lock(free: Free, index: int) -> None:
    free[str(index)] = []


def unlock(free: Free, digests: Mapping[int, str], index: int) -> None:
    free[str(index)] = sorted({*free.get(str(index), [NOTHING]), digests.get(index, NOTHING)})


def changedSlices(before: Mapping[int, str], after: Mapping[int, str]) -> set[int]:
    return {index for index in {*before, *after} if before.get(index) != after.get(index)}
