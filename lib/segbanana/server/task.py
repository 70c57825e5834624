"""One segmentation request, answered in the form that MONAI Label's stock clients expect."""

import dataclasses
import tempfile
import threading
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType

from segbanana.errors import InputError
from segbanana.imaging.io import check_writable_format, write_segmentation
from segbanana.pipeline.result import Result
from segbanana.pipeline.session import Session
from segbanana.report.serialise import with_warnings
from segbanana.server.replies import explained
from segbanana.settings import Settings
from segbanana.supports.folder import read_supports

MODEL = "segbanana"
RESULT_ENDINGS = (".nii.gz", ".nii", ".nrrd", ".mha", ".png")

# A run uses every core, and the models are shared. Kept here because /reload builds a new task.
_ONE_AT_A_TIME = threading.Lock()


class SegmentTask(InferTask):
    def __init__(self, supports: Path | None, settings: Settings) -> None:
        names = [label.name for label in read_supports(supports).labels] if supports else []
        super().__init__(
            type=InferType.SEGMENTATION,
            labels={name: value for value, name in enumerate(names, start=1)},
            dimension=3,
            description="Segments from labelled cases or drawn slices, without training. Research use only.",
            config={"target": ""},
        )
        self._supports, self._settings = supports, settings

    def is_valid(self) -> bool:
        return True

    def __call__(self, request: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        return self.run(Path(request["image"]), None, request["params"])

    def run(self, image: Path, drawn: Path | None, params: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        """A disposable labelmap file, and the report with `label_names`. `params` is the client's, and untrusted."""
        with explained(hide=[image.parent, drawn and drawn.parent, self._supports and self._supports.parent]):
            target, ending = _options(params)
            labelmap = Path(tempfile.gettempdir()) / f"segbanana-{uuid.uuid4().hex}{ending}"
            with _ONE_AT_A_TIME:
                session = Session(image, supports=self._supports, drawn=drawn, target=target, settings=self._settings)
                check_writable_format(Path(f"result{ending}"), session.volume)
                result = _consecutive(session.run())
            report = with_warnings(result.report, write_segmentation(result.segmentation, labelmap, result.volume))
            return str(labelmap), {**report, "label_names": report["labels"]}


def _options(params: Mapping[str, Any]) -> tuple[str | None, str]:
    target, ending = params.get("target") or "", params.get("result_extension") or ".nii.gz"
    if not isinstance(target, str):
        raise InputError('target must be text, such as "liver and spleen".')
    if ending not in RESULT_ENDINGS:
        raise InputError(f"result_extension must be one of {', '.join(RESULT_ENDINGS)}.")
    return target.strip() or None, ending


def _consecutive(result: Result) -> Result:
    """The stock Slicer plugin takes the nth name for value n, so the values become 1, 2, 3 in their order."""
    ordered = sorted(result.segmentation.labels, key=lambda label: label.value)
    labels = tuple(dataclasses.replace(label, value=value) for value, label in enumerate(ordered, start=1))
    report = result.report.copy()
    report["labels"] = {label.name: label.value for label in labels}
    return Result(result.volume, dataclasses.replace(result.segmentation, labels=labels), report)
