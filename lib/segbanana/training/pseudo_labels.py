"""Model-made labels for the unlabelled scans, weighted by how far the critic trusts each slice."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from segbanana.context import RunContext
from segbanana.errors import InputError
from segbanana.imaging.identity import scan_id
from segbanana.imaging.volume import Volume
from segbanana.models.fitted.manifest import SeenCase
from segbanana.models.fitted.plan import Plan
from segbanana.report.schema import LabelEntry
from segbanana.session.session import Session
from segbanana.training.cases import ScanStore, TrainingCase, soft_masks

TRUST_BY_QUALITY = ((0.6, 0.9), (0.0, 1.0))
Unlabelled = tuple[str, Callable[[], Volume]]
"""A scan's name, and the function that reads it. Only its form on the network's grid stays in memory."""


class PseudoLabels:
    def __init__(self, scans: Sequence[Unlabelled], plan: Plan, labels: Sequence[str], store: ScanStore) -> None:
        self._waiting, self._plan, self._labels, self._store = list(scans), plan, labels, store
        self._cases: dict[str, list[TrainingCase]] = {}
        self.seen: dict[str, SeenCase] = {}
        self._left_out: list[str] = []

    @property
    def warnings(self) -> list[str]:
        if not (unseen := sum(name not in self.seen for name, _ in self._waiting)):
            return self._left_out
        return [
            *self._left_out,
            f"Training ended before {unseen} of the unlabelled scans had their turn. Train for longer.",
        ]

    @property
    def cases(self) -> list[TrainingCase]:
        return [each for planes in self._cases.values() for each in planes]

    def label(self, most: int | None, context: RunContext, **guidance: Any) -> None:
        """Each scan at most once, the longest waiting first. One that is interrupted keeps its turn."""
        for scan in self._waiting[:most]:
            try:
                if self._label(scan[0], scan[1](), context, guidance):
                    self._waiting.append(scan)
            except InputError as error:  # one bad file must not cost the whole run
                self._left_out.append(f"The unlabelled scan {scan[0]} was left out. {' '.join(str(error).split())}")
            self._waiting.remove(scan)

    def _label(self, name: str, volume: Volume, context: RunContext, guidance: dict[str, Any]) -> bool:
        slicing = (slicings := self._plan.slicings(volume))[0]
        result = Session(volume, plane=slicing.plane, **guidance).run(context)
        entries = [result.report["slices"][slicing.renumber(n)]["labels"] for n in range(slicing.shape[0])]
        if any("unfamiliar" in each["findings"] for entry in entries for each in entry.values()):
            self._left_out.append(f"The unlabelled scan {name} does not look like the supports, and was left out.")
            self._cases.pop(name, None)
            return False
        found = {label: mask for label, mask in result.segmentation.masks.items() if mask.count}
        # A label that was not found at all is more often missed than absent.
        trust = np.array([[_trust(each[k]) if k in found else 0 for k in self._labels] for each in entries], np.float32)
        # The critic judged the first plane. A slice of another crosses all of those, and is trusted as they are.
        overall = [
            trust[found[k].reordered(slicing.order).box[0], n].mean() if k in found else 0
            for n, k in enumerate(self._labels)
        ]
        scans = [each.scan for each in self._cases.get(name, ())] or [self._store.add(volume, x) for x in slicings]
        self._cases[name] = [
            TrainingCase(
                scan,
                soft_masks({label: mask.reordered(each.order) for label, mask in found.items()}, self._labels, scan),
                trust if each is slicing else np.full((each.shape[0], len(overall)), overall, np.float32),
            )
            for scan, each in zip(scans, slicings, strict=True)
        ]
        self.seen[name] = SeenCase(id=name, scan=scan_id(volume.voxels))
        return True


def _trust(entry: LabelEntry) -> float:
    return 1.0 if entry["quality"] is None else float(np.interp(entry["quality"], *TRUST_BY_QUALITY))
