"""Keep the critic's view of a saved result in the cache, so that marks can go on from it without another run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from pydantic import TypeAdapter

from segbanana import __version__
from segbanana.agent.task import Finding
from segbanana.cache import DiskCache, content_key
from segbanana.imaging.cells import Cells
from segbanana.imaging.error_map import ErrorMap
from segbanana.imaging.identity import mask_id, scan_id
from segbanana.imaging.segmentation import Mask
from segbanana.imaging.slicing import Slicing
from segbanana.imaging.volume import Volume
from segbanana.quality.rating import Judged
from segbanana.quality.verdicts import Facts
from segbanana.report.diagnosis import Verdict
from segbanana.report.schema import Status

_FIELDS = ("marked", "excess", "missing", "presence")


@dataclass(frozen=True)
class _Stored:
    box: list[tuple[int, int]]
    steps: tuple[int, int]
    slices: list[tuple[Status, float | None, list[tuple[str, str]]]]
    """Each one's status, the limit on its quality, and the code and words of those findings that have no place."""
    most_quality: float
    least_stake: float
    factor: float
    is_calibrated: bool


_JSON = TypeAdapter(_Stored)


class Kept:
    """Entries go by the mask's content, so the file may be moved or saved again, and one label may be edited."""

    def __init__(self, volume: Volume, slicing: Slicing, cache_gb: float) -> None:
        self._cache, self._scan = DiskCache("results", cache_gb), scan_id(volume.voxels)
        self._terms = __version__, self._scan, slicing.plane

    def put(self, judged: Mapping[str, Judged]) -> None:
        for label, each in judged.items():
            if each.errors and each.is_rated:
                cells = each.errors.cells
                stored = _Stored(
                    [(int(side.start), int(side.stop)) for side in cells.box],
                    (int(cells.steps[0]), int(cells.steps[1])),
                    [
                        (x.status, x.quality, [(f.code, f.words) for f in x.findings if (f.side or f.amount) is None])
                        for x in each.facts.verdicts
                    ],
                    each.facts.most_quality,
                    each.least_stake,
                    each.factor,
                    each.is_calibrated,
                )
                arrays = {name: getattr(each.errors, name).astype(np.float16) for name in _FIELDS}
                arrays["facts"] = np.frombuffer(_JSON.dump_json(stored), np.uint8)
                self._cache.put(self._key(label, each.mask), arrays, [self._scan])

    def get(self, masks: Mapping[str, Mask]) -> dict[str, Judged]:
        """For those of the masks, in the stack's order, that are kept."""
        judged = {}
        for label, mask in masks.items():
            if arrays := self._cache.get(self._key(label, mask)):
                stored = _JSON.validate_json(arrays["facts"].tobytes())
                cells = Cells(tuple(slice(*side) for side in stored.box), stored.steps)
                verdicts = [
                    Verdict(status, quality, tuple(Finding(code, words=words) for code, words in findings))
                    for status, quality, findings in stored.slices
                ]
                marked, excess, missing, presence = (arrays[name].astype(np.float32) for name in _FIELDS)
                errors = ErrorMap(mask, cells, marked, excess, missing, presence.astype(float))
                own = Judged(mask, errors, Facts(verdicts, stored.most_quality), stored.least_stake)
                judged[label] = replace(own, factor=stored.factor, is_calibrated=stored.is_calibrated)
        return judged

    def _key(self, label: str, mask: Mask) -> str:
        return content_key(self._terms, label, mask_id(mask))
