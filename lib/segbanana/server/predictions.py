"""Predictions that batch inference stored, with their reports."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from segbanana.cache import SCRATCH_PREFIX
from segbanana.imaging.io import segments, write_segmentation
from segbanana.imaging.io.endings import ERROR_MAP
from segbanana.imaging.io.writing import encode_error_maps
from segbanana.quality.totals import WORTH_CHECKING
from segbanana.report.schema import DOUBT_BELOW, Report, is_doubtful, review_gain
from segbanana.report.serialise import with_warnings
from segbanana.server.datastore import ORIGINAL, OWN_FOLDER
from segbanana.server.history import write_whole
from segbanana.server.naming import consecutive
from segbanana.server.study import Study
from segbanana.session.result import Result

VERSION = 1
_QUALITY, _DOUBTFUL, _GAIN = "segbanana_quality", "segbanana_doubtful", "segbanana_gain"


class Predictions:
    def __init__(self, study: Study) -> None:
        self._study, self._datastore = study, study.datastore

    def file(self, case: str) -> Path:
        return self._datastore.folder / OWN_FOLDER / "predictions" / f"{case}.seg.nrrd"

    def error_map(self, case: str) -> Path:
        return self.file(case).with_name(case + ERROR_MAP)

    def store(self, case: str, result: Result, model: str) -> None:
        report, renumbered = with_warnings(result.report, ()), consecutive(result.segmentation)
        with self._datastore.writing, tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX) as scratch:
            self._record(case).unlink(missing_ok=True)  # so that no crash pairs a new mask with the old report
            write_whole(self.file(case), segments.encode(result.segmentation))
            write_whole(self.error_map(case), encode_error_maps([result.error_percent()], result.volume))
            record = {"version": VERSION, "scan": self._stamp(case), "report": report}
            write_whole(self._record(case), json.dumps(record).encode())
            # The stock plugin opens this copy with the case.
            write_segmentation(renumbered, plain := Path(scratch, "prediction.nrrd"), result.volume)
            names = {label.name: label.value for label in renumbered.labels}
            self._datastore.save_label(case, str(plain), ORIGINAL, {"model": model, "params": {"label_names": names}})
            self._datastore.update_image_info(case, standing(report))
        if result.keep:
            result.keep()

    def report(self, case: str) -> Report | None:
        """None where there is no prediction, or the scan has changed since."""
        try:
            record = json.loads(self._record(case).read_bytes())
        except (OSError, ValueError):
            return None
        is_current = record.get("version") == VERSION and record.get("scan") == self._stamp(case)
        return record["report"] if is_current and self.file(case).exists() else None

    def quality(self, case: str, info: Mapping[str, Any]) -> float | None:
        """`info` is the case's entry in the index."""
        return quality if isinstance(quality := info.get(_QUALITY), int | float) and self.file(case).exists() else None

    def most_doubtful_first(self) -> list[str]:
        """The unlabelled cases."""
        infos = {case: each["image"]["info"] for case, each in self._datastore.json()["objects"].items()}
        return sorted(self._datastore.get_unlabeled_images(), key=lambda case: (rank(infos.get(case, {})), case))

    def _record(self, case: str) -> Path:
        return self.file(case).with_name(f"{case}.json")

    def _stamp(self, case: str) -> list[int]:
        status = self._study.image(case).stat()
        return [status.st_size, int(status.st_mtime)]


def worst_quality(report: Report) -> float:
    """That of the weakest label. A run that failed in part, or found nothing, most needs a look."""
    return min((x for x in report["quality"].values() if x is not None), default=0.0) if report["complete"] else 0.0


def standing(report: Report) -> dict[str, Any]:
    """What the index notes of a prediction, so that cases are ranked without reading their reports."""
    quality = worst_quality(report)
    is_doubted = quality < DOUBT_BELOW or any(map(is_doubtful, report["slices"]))
    # Where a run failed or found nothing, the critic cannot say what is at stake, and all may be.
    return {_QUALITY: quality, _DOUBTFUL: is_doubted, _GAIN: round(review_gain(report["slices"]), 4) if quality else 1}


def rank(info: Mapping[str, Any]) -> tuple[bool, float, float]:
    """Cases where review gains most come first, and those without a prediction last."""
    quality, gain = (x if isinstance(x := info.get(key), int | float) else None for key in (_QUALITY, _GAIN))
    if gain is None:  # noted by an earlier release
        gain = 0 if quality is None else WORTH_CHECKING * (1 - quality)
    return not info.get(_DOUBTFUL), -gain, float("inf") if quality is None else quality
