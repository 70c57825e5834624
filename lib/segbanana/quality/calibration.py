"""Turn what the critic measured on a slice into an estimate of Dice, taught by folds on the supports."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from segbanana import __version__
from segbanana.cache import DiskCache, content_key
from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.identity import scan_id
from segbanana.imaging.labels import name_key
from segbanana.settings import Settings

METHOD = 2
"""Part of the cache key: raise it with any change to the signals, or to the masks that a run gives."""
SIGNALS = ("agreement", "sharpness", "size")
DEFAULT = np.array([0.5, 0.5, 0.0, 0.04])
"""A weight for each signal, and an offset."""
SHRINK_WEIGHTS, SHRINK_OFFSET, SHRINK_LABEL = 1.0, 1.0, 10.0
OUTLIER_ABOVE = 0.05
DEFAULT_CASES = 3
"""The default counts as this many cases: one case's slices err together, and a fold has a support fewer."""
MOST_QUALITY = 0.99
LEAST_CASES, LEAST_SAMPLES = 2, 8

RatedFold = Mapping[str, NDArray[np.float64]]
"""One support, segmented from the others. By label, a row for each marked slice: its signals, then its true Dice."""


class Exported(NamedTuple):
    """Whose fold an export holds."""

    scan: str
    digest: str


@dataclass(frozen=True, eq=False)
class Calibration:
    weights: NDArray[np.float64] = field(default_factory=DEFAULT.copy)
    offsets: Mapping[str, float] = field(default_factory=dict)
    """For each label that it was fitted on."""

    @classmethod
    def fit(cls, folds: Sequence[RatedFold]) -> "Calibration":
        """Robust ridge regression of what the default gets wrong. With too few folds, the default stays."""
        parts = [(label, rows) for fold in folds for label, rows in fold.items() if len(rows)]
        cases = sum(any(map(len, fold.values())) for fold in folds)
        if cases < LEAST_CASES or sum(len(rows) for _, rows in parts) < LEAST_SAMPLES:
            return cls()
        labels = sorted({label for label, _ in parts})
        rows = np.concatenate([rows for _, rows in parts])
        owners = np.concatenate([np.full(len(rows), labels.index(label)) for label, rows in parts])
        signals, middle = rows[:, :-1], rows[:, :-1].mean(axis=0)
        errors = rows[:, -1] - signals @ DEFAULT[:-1] - DEFAULT[-1]
        design = np.column_stack([signals - middle, np.ones(len(rows)), np.eye(len(labels))[owners]])
        penalty = np.diag([SHRINK_WEIGHTS] * len(SIGNALS) + [SHRINK_OFFSET] + [SHRINK_LABEL] * len(labels))
        solution = _huber(design, errors, penalty) * cases / (cases + DEFAULT_CASES)
        slopes, (offset, *own) = np.split(solution, [len(SIGNALS)])
        return cls(DEFAULT + np.r_[slopes, offset - slopes @ middle], dict(zip(labels, map(float, own), strict=True)))

    def quality(self, label: str, signals: Sequence[float]) -> float:
        return float(np.clip(self.weights @ [*signals, 1] + self.offsets.get(label, 0), 0, MOST_QUALITY))


def _huber(design: NDArray, targets: NDArray, penalty: NDArray) -> NDArray[np.float64]:
    """By reweighted least squares. Plain squares would let one failed fold lower every later estimate."""
    weighted = design.T
    for _ in range(20):
        solution = np.linalg.solve(weighted @ design + penalty, weighted @ targets)
        weighted = design.T / np.maximum(np.abs(targets - design @ solution) / OUTLIER_ABOVE, 1)
    return solution


class FoldStore:
    """Kept in the cache by case, so that one more support does not spoil them."""

    def __init__(self, settings: Settings) -> None:
        self._cache = DiskCache("trials", settings.cache_gb)  # its released name, which stored folds lie under
        models = (settings.models.dino, settings.models.sam, *_own_weights(settings))
        self._terms = (__version__, METHOD, *models, settings.agent)

    def put(self, digest: str, axis: int, others: Sequence[str], fold: RatedFold, owners: Collection[str] = ()) -> None:
        """`axis` is the one that the case was sliced across, and `others` are its supports' digests."""
        arrays = {f"label {label}": rows for label, rows in fold.items()}
        listed = np.frombuffer(" ".join(others).encode(), dtype=np.uint8)
        self._cache.put(content_key(self._terms, digest, axis), {**arrays, "others": listed}, owners)

    def get(self, digest: str, axis: int, others: Sequence[str]) -> RatedFold | None:
        """Only while the supports that it had are unchanged, and are at least half of those there are now."""
        if (arrays := self._cache.get(content_key(self._terms, digest, axis))) is None:
            return None
        had = set(arrays["others"].tobytes().decode().split())
        if not had <= set(others) or 2 * len(had) < len(set(others)):
            return None
        return {name.removeprefix("label "): rows for name, rows in arrays.items() if name != "others"}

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
        return Calibration.fit([respelled(fold, names) for fold in folds.values()])


def respelled(fold: RatedFold, names: Iterable[str]) -> RatedFold:
    """A case keeps its digest, and so its fold, when only the spelling of its labels changes."""
    spelling = {name_key(name): name for name in names}
    return {spelling.get(name_key(label), label): rows for label, rows in fold.items()}


def _own_weights(settings: Settings) -> list[str]:
    """The revisions, if a model is a folder: its path stays the same when other weights are put there."""
    models = settings.models
    if not any(Path(source).expanduser().is_dir() for source in (models.dino, models.sam)):
        return []
    from segbanana.models.features import load_models

    return list(load_models(models.dino, models.sam, settings.device, settings.cache_gb).revisions.values())
