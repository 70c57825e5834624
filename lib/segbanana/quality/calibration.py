"""Learn, from folds on the supports, by how much the error map is too sure or too doubtful on this task."""

import json
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from scipy.special import logit

from segbanana import __version__
from segbanana.cache import DiskCache, content_key
from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.held_out import HeldOut
from segbanana.imaging.identity import scan_id
from segbanana.imaging.labels import name_key
from segbanana.settings import Settings

METHOD = 4
"""Part of the cache key: raise it with any change to the signals, or to the masks that a run gives."""
SIGNALS = ("agreement", "sharpness", "size")
"""Of a slice: its uncalibrated quality, its Dice with the fused probabilities, and its width against the largest."""
DEFAULT_CASES, TASK_CASES = 1.5, 2
"""So many cases speak for leaving the map as it is; and so many for a label erring as the task's others do."""
LEAST_CASES, LEAST_SAMPLES = 2, 8

RatedFold = Mapping[str, NDArray[np.float64]]
"""One support, segmented from the others. By label, a row for each marked slice: its signals, then its true Dice."""


class Exported(NamedTuple):
    """Whose fold an export holds."""

    scan: str
    digest: str


@dataclass(frozen=True, eq=False)
class Calibration:
    offsets: Mapping[str, float] = field(default_factory=dict)
    """For each label that it was fitted on: the log of the factor on its odds of an error."""

    @classmethod
    def fit(cls, folds: Sequence[RatedFold]) -> "Calibration":
        """By medians, so that one failed fold does not lower every later estimate. With too few, nothing changes."""
        parts = [(label, rows) for fold in folds for label, rows in fold.items() if len(rows)]
        cases = sum(any(map(len, fold.values())) for fold in folds)
        if cases < LEAST_CASES or sum(len(rows) for _, rows in parts) < LEAST_SAMPLES:
            return cls()
        shortfalls: dict[str, list[float]] = {}
        for label, rows in parts:
            # Errors grow as (1 - Dice) / Dice does.
            stated, true = np.average(rows[:, [0, -1]], axis=0, weights=rows[:, 2] ** 2 + 1e-6).clip(0.05, 0.98)
            shortfalls.setdefault(label, []).append(logit(stated) - logit(true))
        task = float(np.median([each for own in shortfalls.values() for each in own]))
        trust = cases / (cases + DEFAULT_CASES)
        return cls(
            {
                label: trust * float(np.average([np.median(own), task], weights=[len(own), TASK_CASES]))
                for label, own in sorted(shortfalls.items())
            }
        )

    def factor(self, label: str) -> float:
        return math.exp(self.offsets.get(label, 0))


class FoldStore:
    """Kept in the cache by case, so that one more support does not spoil them."""

    def __init__(self, settings: Settings) -> None:
        self._cache = DiskCache("trials", settings.cache_gb)  # its released name, which stored folds lie under
        models = (settings.models.dino, settings.models.sam, *_own_weights(settings))
        self._terms = (__version__, METHOD, *models, settings.agent)

    def put(
        self,
        digest: str,
        axis: int,
        others: Sequence[str],
        fold: RatedFold,
        owners: Collection[str] = (),
        whole: Mapping[str, HeldOut] | None = None,
    ) -> None:
        """`axis` is the one that the case was sliced across, and `others` are its supports' digests."""
        arrays = {f"label {label}": rows for label, rows in fold.items()}
        arrays |= {f"whole {label}": np.array(each, dtype=float) for label, each in (whole or {}).items()}
        listed = np.frombuffer(" ".join(others).encode(), dtype=np.uint8)
        self._cache.put(content_key(self._terms, digest, axis), {**arrays, "others": listed}, owners)

    def get(self, digest: str, axis: int, others: Sequence[str], kind: str = "label ") -> RatedFold | None:
        """Only while the supports that it had are unchanged, and are at least half of those there are now."""
        if (arrays := self._cache.get(content_key(self._terms, digest, axis))) is None:
            return None
        had = set(arrays["others"].tobytes().decode().split())
        if not had <= set(others) or 2 * len(had) < len(set(others)):
            return None
        return {name.removeprefix(kind): rows for name, rows in arrays.items() if name.startswith(kind)}

    def held_out(self, digests: Sequence[str]) -> list[dict[str, HeldOut]]:
        """For each of these supports that has a fold, in whichever plane."""
        cases = []
        for digest in dict.fromkeys(digests):
            others = [each for each in digests if each != digest]
            if fold := next(filter(None, (self.get(digest, axis, others, "whole ") for axis in (2, 1, 0))), None):
                cases.append({label: HeldOut(*each.tolist()) for label, each in fold.items()})
        return cases

    def put_exported(
        self, digests: Sequence[str], plane: str, folds: Mapping[Exported, RatedFold], owners: Collection[str]
    ) -> None:
        """For runs in this plane with just these supports."""
        arrays = {" ".join((*whose, label)): rows for whose, fold in folds.items() for label, rows in fold.items()}
        self._cache.put(content_key(self._terms, sorted(digests), plane), arrays, {*owners, *(k.scan for k in folds)})

    def exported(self, digests: Sequence[str], plane: str) -> dict[Exported, RatedFold]:
        folds: dict[Exported, dict[str, NDArray[np.float64]]] = {}
        for name, rows in sorted((self._cache.get(content_key(self._terms, sorted(digests), plane)) or {}).items()):
            scan, digest, label = name.split(" ", 2)
            folds.setdefault(Exported(scan, digest), {})[label] = rows
        return dict(folds)

    def calibration(self, supports: Sequence[LabelledStack], query: LabelledStack) -> Calibration:
        """An export of the query itself is left out: its reference must not flatter the estimate."""
        digests, scan = [case.digest for case in supports], scan_id(query.volume.voxels)
        names = [name for case in supports for name in case.annotation.known]
        exported = self.exported(digests, query.slicing.plane)
        folds = {whose.digest: fold for whose, fold in exported.items() if whose.scan != scan}
        for n, case in enumerate(supports):
            if (fold := self.get(case.digest, case.slicing.axis, digests[:n] + digests[n + 1 :])) is not None:
                folds[case.digest] = fold
        fitted = Calibration.fit([respelled(fold, names) for fold in folds.values()])
        if not (folder := _PINNED.get()) or scan in {whose.scan for whose in exported}:
            return fitted
        path = (
            folder / f"calibration-{content_key(self._terms, sorted(digests), sorted({*names}), query.slicing.plane)}"
        )
        with FileLock(folder / "calibration.lock"):
            with suppress(OSError, ValueError, KeyError):
                return Calibration(json.loads(path.read_bytes())["offsets"])
            path.write_text(json.dumps({"version": 1, "offsets": fitted.offsets}), "ascii")
        return fitted


_PINNED: ContextVar[Path | None] = ContextVar("pinned", default=None)


@contextmanager
def pinned_in(folder: Path) -> Iterator[None]:
    """Runs within the block keep to the calibration that the first of them found, so their quality has one scale."""
    token = _PINNED.set(folder)
    try:
        yield
    finally:
        _PINNED.reset(token)


def respelled(fold: RatedFold, names: Iterable[str]) -> RatedFold:
    """A case keeps its digest, and so its fold, when only the spelling of its labels changes."""
    spelling = {name_key(name): name for name in names}
    return {spelling.get(name_key(label), label): rows for label, rows in fold.items()}


def _own_weights(settings: Settings) -> list[str]:
    """The revisions, if a model is a folder: its path stays the same when other weights are put there."""
    models = settings.models
    if not any(Path(source).expanduser().is_dir() for source in (models.dino, models.sam)):
        return []
    from segbanana.models.features import models_of

    return list(models_of(settings).revisions.values())
