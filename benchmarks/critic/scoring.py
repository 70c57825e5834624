"""Set the critic's ratings beside the reference."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.stats import spearmanr

from segbanana.imaging.segmentation import Mask, shared_voxels
from segbanana.quality.rating import judge_others, summed_up
from segbanana.report.ratings import Ratings
from segbanana.report.suspects import Suspect

from .damage import UNSEEN, damaged
from .records import Record

GROSS_ABOVE = 0.03
"""The Dice that one connected error costs its label."""
NAMES_FROM, REAL_FROM = 0.2, 1 / 3
"""The share of the smaller of a finding and an error that lies in both; and the share of a finding that is wrong."""


@dataclass
class Scores:
    """Of one task."""

    gains: list[Sequence[float]] = field(default_factory=list)
    listed: list[Sequence[float]] = field(default_factory=list)
    slices: list[tuple[float, float]] = field(default_factory=list)
    labels: list[tuple[float, float]] = field(default_factory=list)
    cases: list[tuple[float, float]] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)

    def add(self, masks: Mapping[str, Mask], truth: Mapping[str, Mask], ratings: Ratings) -> None:
        pairs = {name: (masks[name].full(), mask.full()) for name, mask in truth.items()}
        marked, true, both = np.array(
            [[x.sum(axis=(1, 2)) for x in (a, b, a & b)] for a, b in pairs.values()]
        ).swapaxes(0, 1)
        shown, total = np.flatnonzero((marked + true).any(axis=0)), marked + true

        def gain(slices: Sequence[int] | NDArray) -> float:
            fixed = np.isin(np.arange(marked.shape[1]), slices)
            return _dice(np.where(fixed, true, marked), true, np.where(fixed, true, both)) - _dice(marked, true, both)

        def fifth(merit: NDArray) -> float:
            return gain(shown[np.argsort(-merit, kind="stable")[: max(round(len(shown) / 5), 1)]])

        chance = fmean(fifth(each) for each in np.random.default_rng(0).random((20, len(shown))))
        merits = np.array(ratings.at_stake)[shown], marked.sum(axis=0)[shown], np.array([gain([n]) for n in shown])
        self.gains.append((chance, *map(fifth, merits)))
        listed = list(ratings.to_check)
        self.listed.append((len(listed) / len(shown), gain(listed) / (1 - _dice(marked, true, both))))
        self.slices += [
            (_claimed(ratings.slice_quality[n]), _dice(marked[:, [n]], true[:, [n]], both[:, [n]])) for n in shown
        ]
        own = [
            (_claimed(ratings.label_quality[name]), 2 * both[n].sum() / total[n].sum())
            for n, name in enumerate(pairs)
            if total[n].any()
        ]
        self.labels += own
        self.cases.append(tuple(np.mean(own, axis=0)))
        for name, (mask, reference) in pairs.items():
            for is_missing, wrong in ((True, reference & ~mask), (False, mask & ~reference)):
                self._count(
                    name,
                    is_missing,
                    Mask.crop(wrong),
                    masks[name].count,
                    truth[name].count,
                    ratings.suspects,
                    int((mask & reference).sum()),
                )

    def _count(
        self, label: str, is_missing: bool, wrong: Mask, marked: int, true: int, suspects: Sequence[Suspect], both: int
    ) -> None:
        own = [each.region for each in suspects if (each.label, each.is_missing) == (label, is_missing)]
        self.counts["findings"] += len(own)
        self.counts["real"] += sum(shared_voxels(each, wrong) >= REAL_FROM * each.count for each in own)
        # A border names what the one label lacks, and what the other has too much of.
        own += [x.region for x in suspects if not is_missing and x.code in ("border", "swapped") and x.other == label]
        for error in _pieces(wrong, least=GROSS_ABOVE * (marked + true) / 2):
            fixed = (
                2 * (both + error.count * is_missing) / (marked + true + error.count * (1 if is_missing else -1) or 1)
            )
            if fixed - 2 * both / (marked + true) > GROSS_ABOVE:
                self.counts["gross"] += 1
                self.counts["named"] += any(
                    shared_voxels(x, error) >= NAMES_FROM * min(x.count, error.count) for x in own
                )

    def __str__(self) -> str:
        chance, ours, largest, best = np.mean(self.gains, axis=0)
        quality, dice = np.array(self.labels).T
        counts, (share, held) = self.counts, np.mean(self.listed, axis=0)
        return (
            f"gain {(ours - largest) / max(best - largest, 1e-9):5.2f} ({ours:.3f}; random {chance:.3f}, "
            f"largest {largest:.3f}, best {best:.3f}); Spearman by case {_spearman(self.cases):5.2f}, "
            f"by slice {_spearman(self.slices):5.2f}; error {np.abs(quality - dice).mean():.3f} "
            f"({(quality - dice).mean():+.3f}); overrated {(quality[dice < 0.6] > 0.8).sum()}/{(dice < 0.6).sum()}; "
            f"named {counts['named']}/{counts['gross']}; real {counts['real']}/{counts['findings']}; "
            f"{share:.0%} of slices listed, with {held:.0%} of the loss"
        )


def checked(record: Record, random: np.random.Generator) -> Iterator[tuple[str, bool]]:
    """Whether `check` raises any finding on the sound reference, and a real one on each unseen kind of damage."""
    found, truth = record.found, {name: mask for name, mask in record.truth.items() if mask.count}
    alarms = {each.label for each in summed_up(found, judge_others(found, truth, truth)).suspects}
    yield "sound cases", bool(alarms)
    yield from (("sound labels", name in alarms) for name in truth)
    for kind, damage in UNSEEN.items():
        for label in random.choice(list(truth), min(2, len(truth)), replace=False).tolist():
            if changed := damaged(truth, label, damage, np.array(found.query.slicing.spacing), random):
                yield (
                    kind,
                    any(
                        _is_real(x, truth | changed, truth)
                        for x in summed_up(found, judge_others(found, truth | changed, changed)).suspects
                    ),
                )


def _is_real(suspect: Suspect, masks: Mapping[str, Mask], truth: Mapping[str, Mask]) -> bool:
    mask, true = masks[suspect.label].full(), truth[suspect.label].full()
    wrong = Mask.crop(true & ~mask if suspect.is_missing else mask & ~true)
    return shared_voxels(suspect.region, wrong) >= REAL_FROM * suspect.region.count


def _pieces(mask: Mask, least: float) -> Iterator[Mask]:
    numbered, _ = ndimage.label(mask.inside)
    for n in 1 + np.flatnonzero(np.bincount(numbered.ravel())[1:] >= least):
        yield Mask(mask.shape, mask.box, numbered == n)


def _dice(marked: NDArray, true: NDArray, both: NDArray) -> float:
    """The mean over the labels, which are the rows."""
    total = (marked + true).sum(axis=1)
    return float((2 * both.sum(axis=1)[total > 0] / total[total > 0]).mean())


def _claimed(quality: float | None) -> float:
    return 1.0 if quality is None else quality


def _spearman(pairs: Sequence[tuple[float, float]]) -> float:
    return float(spearmanr(pairs).statistic) if len(pairs) > 2 else float("nan")
