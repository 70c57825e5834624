"""The signals from which the chance is estimated that a pixel shares the mark's error.

Lengths are in the frame's pixels, or in the mark's own reach, so none depends on the anatomy or on the voxel size.
"""

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import ndimage

from segbanana.corrections.evidence import FINE_BELOW, Marked, Onward, Section
from segbanana.corrections.frames import SIZE, Pixels, depth_in
from segbanana.imaging.cells import Field
from segbanana.imaging.shapes import joined_to, soft_dice

Signals = dict[str, Field | float]
GREY_LEVELS, MIDDLE_FROM = 24, 0.8


def of_marked(evidence: Marked) -> Signals:
    section, seeds, guess = evidence.section, evidence.seeds, evidence.guess
    side, sign, image = section.side, section.sign, _blurred(section.image, 1)
    depth, into_guess, doubted = _distance_to(~side), _distance_to(guess <= 0.5), _doubted(section)
    # People mark the middle of an error, so the mark's depth tells its size.
    reach = section.centred(min(depth[seeds].max(), into_guess.max() + 1)) + min(section.pixel, FINE_BELOW) / 2
    unlike = np.sqrt(np.square(image - np.median(image[:, seeds], axis=1)[:, None, None]).mean(axis=0))
    alone = [joined_to(seeds, (each > 0) & side) for each in evidence.alone]
    best = int(np.argmax([each[seeds].max() / each.max() + 0.1 * np.log(each.max()) for each in map(depth_in, alone)]))
    return _of_section(section) | {
        # Where the mark is.
        "across_edges": np.log((_geodesic(seeds, side / (1 + 25 * unlike)) + 1) / (reach + 1)),
        "deeper": np.minimum(depth / reach, 3),
        "too_deep": np.clip(depth / reach - 1.5, 0, 1.5),
        "large": np.log(reach) - 1.5,
        "centred": float(depth[seeds].max() / max(depth[joined_to(seeds, side)].max(), 1)),
        "line": float(evidence.is_line),
        "guess": np.tanh((into_guess - _distance_to(guess > 0.5)) / (1 + reach / 3)),
        # What the image, the critic and the next slices say.
        "unlike": np.minimum(5 * unlike, 1.5),
        "like_guess": _log_odds(image, guess, _blurred(guess, 5) * (1 - guess)),
        "less_doubted": np.minimum(doubted - np.median(doubted[seeds]), 0),
        "beside": sign * (_blurred(np.sum(section.beside, axis=0), 1) - 1),
        "beside_any": sign * (2 * _blurred(np.max(section.beside, axis=0), 1) - 1),
        # What SAM and the regression say.
        "redrawn": _squashed(sign * evidence.redrawn),
        "alone": _squashed(evidence.alone[best]),
        "alone_all": np.mean(alone, axis=0),
        "tracked": 0 if evidence.tracked is None else _squashed(sign * evidence.tracked),
        "learnt": sign * (2 * evidence.learnt.clip(0, 1) - 1),
    }


def whole_section(evidence: Marked) -> Field | float:
    """What a mark means in a gap between two sections, or in the middle of a structure's last one."""
    section, seeds = evidence.section, evidence.seeds
    if evidence.kind == "restart" and all((each[seeds] > 0.5).any() for each in section.beside):
        before, after = (joined_to(seeds & (each > 0.5), each > 0.5) for each in section.beside)
        return before.astype(np.float32) * after
    if evidence.kind == "cut" and len(section.beside) > sum(each.any() for each in section.beside) > 0:
        depth = depth_in(piece := joined_to(seeds, section.side))
        return piece.astype(np.float32) * (depth[seeds].max() >= MIDDLE_FROM * depth.max())
    return 0


def of_onward(evidence: Onward) -> Signals:
    """One whose name ends in `_all` is a mean over the last slice's change."""
    section, first, last, sign = evidence.section, evidence.first, evidence.last, evidence.section.sign
    reach, image = ndimage.distance_transform_edt(last.changed).max() + 1, _blurred(section.image, 1)
    taught = _blurred(first.section.image, 1)[:, first.changed]
    unlike = np.abs(image - np.median(taught, axis=1)[:, None, None]).mean(axis=0) / (taught.std(axis=1).mean() + 0.04)
    tracked, learnt = _squashed(sign * evidence.tracked), 2 * evidence.learnt.clip(0, 1) - 1

    def over_change(field: NDArray) -> float:
        return float(np.average(field, weights=last.change))

    depth_before = over_change(np.minimum(_distance_to(~last.section.side), 30))
    return _of_section(section) | {
        # Where the change has been so far.
        "far": np.log1p(_distance_to(last.changed) / (1 + evidence.step / 3)),
        "far_first": np.log1p(_distance_to(first.changed) / (1 + evidence.away / 3)),
        "deeper": np.minimum(_distance_to(~section.side) / (depth_before + 1), 3),
        "distance": np.log(evidence.away / (np.sqrt(first.change.sum()) + 1) + 0.1),
        "step": np.log(evidence.step / reach + 0.1),
        "large": np.log(reach) - 1.5,
        "swollen": np.log(last.change.sum() / first.change.sum()).clip(0, 1),
        # Where the label is on other slices. A mark in the middle of a missed stretch tells how long that is.
        "bridging": float(evidence.away < evidence.gaps[1] < np.inf),
        "mirrored": float(evidence.away < evidence.gaps[0] < np.inf),
        "label_ahead": sign * (2 * _blurred(section.beside[1], 1) - 1),
        "cut_off_unaided": (1 - _blurred(last.marked, 2)) * (not section.is_rated),
        # What the image says.
        "unlike": np.minimum(unlike, 4) / 2,
        "differs_all": over_change(np.minimum(5 * np.abs(image - _blurred(last.section.image, 1)).mean(axis=0), 1.5)),
        # What SAM and the regression say.
        "tracked": tracked,
        "tracked_all": over_change(tracked),
        "tracked_grows": np.log((np.count_nonzero(evidence.tracked > 0) + 5) / (last.marked.sum() + 5)).clip(0, 1),
        "tracked_agrees": float(soft_dice(evidence.tracked > 0, evidence.redrawn > 0)),
        "redrawn": _squashed(sign * evidence.redrawn),
        "learnt_change": learnt,
        "learnt_all": over_change(learnt),
    }


def _of_section(section: Section) -> Signals:
    marked = section.marked
    return {
        "doubted": _doubted(section),
        "unaided": float(not section.is_rated),
        "doubted_unaided": _doubted(section) * (not section.is_rated),
        "held": 0 if section.holders is None else section.holders - 0.5,
        "looks": section.sign * _log_odds(_blurred(section.image, 0.7), marked, _blurred(marked, 6) * (1 - marked)),
        "boxed": float(section.is_boxed),
    }


def _doubted(section: Section) -> Field:
    return section.sign * np.log((section.belief + 0.02) / (1.02 - section.belief)) / 4 + 0.5


def _log_odds(channels: Field, inside: Field, around: Field) -> Field:
    """Of each pixel's intensity, in one part of the image against another."""
    if min(inside.sum(), around.sum()) < 1:
        return np.zeros_like(inside)
    odds = []
    for levels in (channels * GREY_LEVELS).clip(0, GREY_LEVELS - 1).astype(np.uint8):
        counts = (np.bincount(levels.ravel(), weights.ravel(), GREY_LEVELS) for weights in (inside, around))
        ours, theirs = (ndimage.gaussian_filter1d(each / each.sum(), 1) + 0.004 for each in counts)
        odds.append((np.log(ours / theirs) / 3)[levels])
    return np.mean(odds, axis=0, dtype=np.float32)


def _geodesic(seeds: Pixels, speed: Field) -> Field:
    marching = sitk.FastMarchingImageFilter()
    marching.SetNumberOfThreads(1)
    marching.SetTrialPoints(np.argwhere(seeds)[:, ::-1].tolist())
    return np.minimum(sitk.GetArrayFromImage(marching.Execute(sitk.GetImageFromArray(speed + 0.02))), 8 * SIZE)


def _distance_to(pixels: Pixels) -> Field:
    return ndimage.distance_transform_edt(~pixels) if pixels.any() else np.full(pixels.shape, SIZE, np.float32)


def _blurred(maps: Field, sigma: float) -> Field:
    return ndimage.gaussian_filter(maps, sigma, axes=(-2, -1), mode="nearest", truncate=2.5)


def _squashed(logits: Field) -> Field:
    return np.tanh(logits / 4)
