"""Support cases under one label table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from segbanana.datasets.case import SupportCase
from segbanana.datasets.case_reading import with_volume
from segbanana.imaging.io.raster import Header
from segbanana.imaging.io.values import with_unique_values
from segbanana.imaging.labels import Label, name_key


@dataclass(frozen=True)
class SupportSet:
    cases: tuple[SupportCase, ...] = ()
    """Sorted by id. Their labels are entries of `labels`."""
    labels: tuple[Label, ...] = ()
    """With unique names and values. A label may be declared and yet be shown by no case."""
    warnings: tuple[str, ...] = ()
    channel_names: tuple[str | None, ...] = ()
    """As dataset.json names the channels that were read. Empty where it names none."""

    @classmethod
    def of(
        cls,
        cases: Iterable[SupportCase],
        labels: Iterable[Label] = (),
        warnings: Iterable[str] = (),
        channel_names: Iterable[str | None] = (),
    ) -> "SupportSet":
        """Match labels by name. Spelling and value come from `labels`, else from the first case that has the name."""
        ordered, notes = sorted(cases, key=lambda case: case.id), list(warnings)
        if len({case.id for case in ordered}) < len(ordered):
            raise ValueError(f"expected unique case ids, got {[case.id for case in ordered]}")
        for case in ordered:
            # Other warnings start with a file's name, but every patient may have a "DICOM series 2".
            whose = f"Support {case.id}, " if Header.of(case.volume).dicom else ""
            notes += [whose + warning for warning in (*case.volume.warnings, *case.segmentation.warnings)]
            if not case.coverage:
                notes.append(f"Support {case.id} has nothing labelled, and was left out.")
        ordered = [case for case in ordered if case.coverage]
        first: dict[str, Label] = {}
        for label in (*labels, *(label for case in ordered for label in case.segmentation.labels)):
            kept = first.get(name_key(label.name), label)
            first[name_key(label.name)] = replace(kept, colour=kept.colour or label.colour)
        table = dict(zip(first, with_unique_values(list(first.values())), strict=True))
        notes += [
            f"Another label has the value {first[key].value}, so {label.name} has {label.value}."
            for key, label in table.items()
            if label.value != first[key].value
        ]
        respelled = tuple(_respelled(case, table) for case in ordered)
        found = cls(respelled, tuple(table.values()), tuple(dict.fromkeys(notes)), tuple(channel_names))
        fewest = min(respelled, key=lambda case: len(case.volume.others), default=None)
        return found.limited(found.channel_count, f"Support {fewest.id}") if fewest else found

    @property
    def channel_count(self) -> int:
        """Of grey channels that every case has; 1 for colour images, and without cases."""
        return 1 + min((len(case.volume.others) for case in self.cases), default=0)

    def limited(self, count: int, whose: str) -> "SupportSet":
        """With only the first `count` channels, and a warning that `whose` has no more, if that leaves any out."""
        most = 1 + max((len(case.volume.others) for case in self.cases), default=0)
        if most <= count:
            return replace(self, channel_names=self.channel_names[:count])
        cases = tuple(
            with_volume(case, replace(case.volume, others=case.volume.others[: count - 1])) for case in self.cases
        )
        used = "only the first is" if count == 1 else f"only the first {count} are"
        warning = f"{whose} has {count} of the supports' {most} channels, so {used} used."
        return SupportSet(cases, self.labels, (*self.warnings, warning), self.channel_names[:count])

    def merge(self, newer: "SupportSet") -> "SupportSet":
        """Both sets, with this one's label values. A newer case with the same id and image replaces the older."""
        cases = {case.id: case for case in self.cases}
        for case in newer.cases:
            id, copies = case.id, 1
            while id in cases and not np.array_equal(cases[id].volume.voxels, case.volume.voxels):
                copies += 1
                id = f"{case.id} ({copies})"
            cases[id] = replace(case, id=id)
        labels, warnings = (*self.labels, *newer.labels), (*self.warnings, *newer.warnings)
        return SupportSet.of(cases.values(), labels, warnings, self.channel_names or newer.channel_names)


def _respelled(case: SupportCase, table: Mapping[str, Label]) -> SupportCase:
    old = case.segmentation
    new = {label.name: table[name_key(label.name)] for label in old.labels}
    masks = {label.name: old.masks[name] for name, label in new.items()}
    return replace(
        case,
        segmentation=replace(old, labels=tuple(new.values()), masks=masks),
        coverage={new[name].name: known for name, known in case.coverage.items()},
    )
