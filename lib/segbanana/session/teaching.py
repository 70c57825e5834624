"""Measure wordings against people's labels, for the skill bank to learn from."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from statistics import fmean

import numpy as np

from segbanana.cache import content_key
from segbanana.context import RunContext
from segbanana.datasets.case import Coverage, SupportCase
from segbanana.datasets.support_set import SupportSet
from segbanana.errors import InputError
from segbanana.imaging.segmentation import Segmentation, dice
from segbanana.language.embedding import Embedding
from segbanana.language.learning import Episode, learn
from segbanana.language.names import exact_label
from segbanana.language.skills import editing, read_bank
from segbanana.language.viewing import Scan
from segbanana.session.session import Session
from segbanana.settings import Settings

MOST_TRIALS = 2


def joint_dice(found: Segmentation, truth: Segmentation, meant: Mapping[str, Coverage]) -> float:
    """Of all that was found against all that was meant, on the slices that were labelled."""
    ours, theirs, known = (np.full(truth.grid.shape, value) for value in (False, False, True))
    for mask in found.masks.values():
        ours[mask.box] |= mask.inside
    for label, covered in meant.items():
        theirs[truth.masks[label].box] |= truth.masks[label].inside
        if covered.axis is not None:
            unknown = [n for n in range(known.shape[covered.axis]) if n not in covered.slices]
            np.moveaxis(known, covered.axis, 0)[unknown] = False
    return dice(ours & known, theirs & known)


def teach(
    path: Path,
    wordings: Sequence[str],
    labels: Sequence[str],
    supports: SupportSet,
    settings: Settings,
    context: RunContext,
) -> list[str]:
    """Try each wording on supports that are left out in turn, and say what the bank at `path` made of it."""
    offered = [label.name for label in supports.labels if any(_shows(case, label.name) for case in supports.cases)]
    meant = [exact_label(name, offered, "--label") for name in labels]
    cases = [case for case in supports.cases if all(_shows(case, name) for name in meant)]
    if len(cases) < 2:
        raise InputError(f"Learning needs two supports that show {', '.join(meant)}, and there are {len(cases)}.")

    @cache
    def score(asked: tuple[str, ...]) -> float:
        scores = []
        for number, case in enumerate(cases[:MOST_TRIALS]):
            others = SupportSet(tuple(each for each in supports.cases if each is not case), supports.labels)
            part = context.part(number, MOST_TRIALS, f"{case.id}: ")
            found = Session(case.volume, supports=others, labels=asked, settings=settings).run(part).segmentation
            scores.append(joint_dice(found, case.segmentation, {name: case.coverage[name] for name in meant}))
        return fmean(scores)

    scan, text = Scan.of(cases[0].volume, [case.modality for case in cases]), Embedding(settings.models.text)
    source = f"supports {content_key(*(case.digest for case in supports.cases))[:8]}"
    episodes = [Episode(each, offered, scan, meant, lambda x: score(tuple(sorted(x))), source) for each in wordings]
    # A rehearsal does the slow part, so that the bank is not locked meanwhile.
    rehearsed = read_bank(path)
    for episode in episodes:
        learn(rehearsed, episode, text)
    with editing(path) as bank:
        return [learn(bank, episode, text) for episode in episodes]


def _shows(case: SupportCase, label: str) -> bool:
    return label in case.coverage and bool(case.segmentation.masks[label].count)
