"""What users' wordings turned out to mean. Nothing reaches the skill bank until a label is submitted."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from cachetools import TTLCache

from segbanana.datasets.case import Coverage
from segbanana.errors import SegBananaError
from segbanana.imaging.grid import AxisOrder
from segbanana.imaging.segmentation import Segmentation
from segbanana.imaging.volume import Volume
from segbanana.language.learning import Episode, learn
from segbanana.language.skills import GOOD_DICE, editing
from segbanana.language.task import UnclearTarget
from segbanana.language.viewing import Scan
from segbanana.session.result import Result
from segbanana.session.teaching import joint_dice

MOST_KEPT, KEPT_SECONDS = 32, 8 * 3600
LEARNABLE = ("unknown", "ambiguous", "part")
"""After asking for a structure that is not on offer, a user's next run is for something else."""


@dataclass(frozen=True)
class _Asked:
    request: str
    candidates: Sequence[str] = ()
    skills: Sequence[str] = ()
    found: Segmentation | None = None
    """The first result. Later ones hold the user's own corrections."""


class Lessons:
    def __init__(self, path: Path, orders: Sequence[AxisOrder]) -> None:
        """`orders` are the ways in which an upload may store a case's axes."""
        self.path, self._orders, self._lock = path, orders, threading.Lock()
        self._asked: TTLCache[tuple[object, ...], _Asked] = TTLCache(MOST_KEPT, KEPT_SECONDS)

    def questioned(self, user: str, volume: Volume, request: str, question: UnclearTarget) -> None:
        key = _key(user, volume)
        with self._lock:
            self._asked.pop(key, None)
            if question.reason in LEARNABLE:
                self._asked[key] = _Asked(request, question.candidates)

    def ran(self, user: str, result: Result) -> None:
        """The first run after a question answers it, if it is for some of the candidates."""
        target = result.report.get("target")
        if not (self._asked or (target and target["skills"])):
            return
        key = _key(user, result.volume)
        with self._lock:
            last = self._asked.get(key)
            if target and target["skills"] and not (last and last.request == target["request"] and last.found):
                self._asked[key] = _Asked(target["request"], skills=target["skills"], found=result.segmentation)
            elif last and not last.found:
                del self._asked[key]
                if set(result.report["labels"]) <= set(last.candidates):
                    self._asked[key] = replace(last, found=result.segmentation)

    def submitted(
        self, user: str, case: str, volume: Volume, truth: Segmentation, coverage: Mapping[str, Coverage]
    ) -> list[str]:
        """Warnings. The label is stored already, and no fault of the bank's may hide that."""
        with self._lock:
            asked = self._asked.pop(_key(user, volume), None)
        if not (asked and asked.found and (found := self._on_grid(asked.found, truth))):
            return []
        meant = {name: coverage[name] for name in found.masks if name in coverage and truth.masks[name].count}
        kept, source = len(meant) == len(found.masks), f"case {case}"
        score = joint_dice(found, truth, meant)
        try:
            with editing(self.path) as bank:
                for alias in asked.skills:
                    if not meant:
                        bank.score(alias, -1, source, "its labels were not submitted")
                    elif kept and score >= GOOD_DICE:
                        bank.score(alias, score, source, f"Dice {score:.2f} against the submitted label")
                if kept and not asked.skills:
                    scan, names = Scan.of(volume), list(meant)
                    learn(bank, Episode(asked.request, asked.candidates, scan, names, lambda _: score, source, False))
        except SegBananaError as error:
            return [f"The label is stored, but the skill bank learned nothing. {error}"]
        return []

    def _on_grid(self, found: Segmentation, truth: Segmentation) -> Segmentation | None:
        for order in self._orders:
            if order.apply_to_grid(found.grid).matches(truth.grid):
                return Segmentation(truth.grid, found.labels, {k: m.reordered(order) for k, m in found.masks.items()})
        return None


def _key(user: str, volume: Volume) -> tuple[object, ...]:
    """The same for an upload and the case that it becomes, however each orders its axes."""
    checksum = sum(int(part.astype(np.float32).view(np.uint32).sum(dtype=np.uint64)) for part in volume.voxels.T)
    return user, *sorted(volume.grid.shape), checksum
