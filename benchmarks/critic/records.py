"""Runs that are kept on disk, so that the critic can be fitted and scored again without segmenting."""

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

from segbanana import Session
from segbanana.datasets.case import SupportCase
from segbanana.evaluation.folds import plan_folds
from segbanana.imaging.segmentation import Mask
from segbanana.session import session
from segbanana.volume.segmented import Segmented

from ..accuracy import segment
from ..tasks import folds_of, read_task

WAYS = ("agent", "model", "both", "drawn", "folds")
"""`folds` are the supports themselves, each segmented from the others."""


@dataclass(frozen=True)
class Record:
    way: str
    task: str
    found: Segmented
    case: SupportCase

    @property
    def truth(self) -> dict[str, Mask]:
        """In the stack's order."""
        masks, order = self.case.segmentation.masks, self.found.query.slicing.order
        return {name: masks[name].reordered(order) for name in self.found.masks if name in masks}


def record(folder: Path, way: str, task: str, model: Path | None, queries: int | None) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    folds = plan_folds(read_task(task, "supports")).folds if way == "folds" else folds_of(task)
    for n, fold in enumerate(folds[:queries]):
        spy: Any
        with patch.object(session, "finish", wraps=vars(session)["finish"]) as spy:
            if way in ("agent", "drawn", "folds"):
                segment(fold, way == "drawn")
            else:
                Session(fold.query.volume, model=model, supports=fold.supports if way == "both" else None).run()
        kept = Record(way, task, spy.call_args.args[0], fold.query)
        (folder / f"{way}-{task}-{n:02}.pickle").write_bytes(pickle.dumps(kept))


def records(folder: Path, ways: Sequence[str], task: str = "*") -> Iterator[Record]:
    """Only read what you recorded yourself: a pickle can run any code."""
    for way in ways:
        for path in sorted(folder.glob(f"{way}-{task}-*.pickle")):
            yield pickle.loads(path.read_bytes())
