"""Our models as MONAI Label's stock clients see them."""

import gzip
import tempfile
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType

from segbanana.errors import InputError
from segbanana.imaging.io import check_writable_format, write_segmentation
from segbanana.report.serialise import with_warnings
from segbanana.server.holds import ANONYMOUS
from segbanana.server.messages import Order, parse
from segbanana.server.naming import consecutive
from segbanana.server.service import Run, Service
from segbanana.server.sources import Upload
from segbanana.session.result import Result

MODEL, CLICK_MODEL = "segbanana", "segbanana_clicks"
DESCRIPTION = "Segments from labelled cases, drawn slices or clicks, and learns from the study. Research use only."
STRATEGY = "most_doubtful"
UNNAMED = "clicked structure"
RESULT_ENDINGS = (".nii.gz", ".nii", ".nrrd", ".mha", ".png")


class SegmentTask(InferTask):
    """Auto Segmentation."""

    session = ""

    def __init__(self, service: Service) -> None:
        engines = service.policy.engines
        config = {"target": "", **({"engine": list(engines)} if len(engines) > 1 else {})}
        super().__init__(InferType.SEGMENTATION, None, 3, DESCRIPTION, config)
        self._service = service

    def info(self) -> dict[str, Any]:
        ordered = sorted(self._service.study.labels, key=lambda label: label.value)
        return {**super().info(), "labels": {label.name: value for value, label in enumerate(ordered, 1)}}

    def is_valid(self) -> bool:
        return True

    def __call__(self, request: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        case = request.get("image")
        return self.run(self._service.study.image(case), case, None, request, ANONYMOUS)

    def order(self, params: Mapping[str, Any]) -> Order:
        """Only these keys are read: stock clients send many more, and some name paths."""
        if not isinstance(params.get("target") or "", str):
            raise InputError('target must be text, such as "liver and spleen".')
        # An empty cell of the plugin's table means the default, but a budget of 0 is a budget.
        given = [key for key in ("target", "engine", "max_cost") if params.get(key) not in (None, "")]
        return parse(Order, {key: params[key] for key in given})

    def run(
        self,
        scan: Path | Upload,
        case: str | None,
        drawn: Upload | None,
        params: Mapping[str, Any],
        user: str,
        *,
        sends_names: bool = True,
        is_abandoned: Callable[[], bool] = lambda: False,
    ) -> tuple[str, dict[str, Any]]:
        """A disposable labelmap file, and the report with `label_names`."""
        if (ending := params.get("result_extension") or ".nii.gz") not in RESULT_ENDINGS:
            raise InputError(f"result_extension must be one of {', '.join(RESULT_ENDINGS)}.")
        run = Run(self.order(params), scan, case, drawn, lambda x: check_writable_format(Path(f"result{ending}"), x))
        is_raw = params.get("result_compress") is False

        def finish(result: Result) -> tuple[str, dict[str, Any]]:
            return _written(result, () if sends_names else self.listed(result), ending, is_raw)

        job = self._service.start(run, user, finish, session=self.session)
        labelmap, report = self._service.jobs.wait(job, is_abandoned)
        return labelmap, report

    def listed(self, result: Result) -> Sequence[str]:
        """The labels by which a client numbers a labelmap that comes without names, as OHIF's does."""
        return list(self.info()["labels"])


class ClickTask(SegmentTask):
    """SmartEdit. Each request brings every click so far, and refines the user's last."""

    session = CLICK_MODEL

    def info(self) -> dict[str, Any]:
        description = "Starts or corrects the current segment from clicks, in 3D. Research use only."
        return {"type": InferType.DEEPGROW, "labels": [], "dimension": 3, "description": description, "config": {}}

    def order(self, params: Mapping[str, Any]) -> Order:
        names = [label.name for label in self._service.study.labels if label.name not in ("foreground", "background")]
        inside, outside = params.get("foreground") or [], params.get("background") or []
        # OHIF names no label. It sends the current one's points, or a list under each label's name.
        name = params.get("label") or UNNAMED
        is_named = inside or name != UNNAMED
        points = [(name, inside)] if is_named else [(each, params[each]) for each in names if params.get(each)]
        if not points or not all(isinstance(each, list) for each in (outside, *(own for _, own in points))):
            raise InputError("Click in a structure first. A request needs foreground, as a list of [i, j, k].")
        clicks = [{"label": k, "ijk": ijk, "positive": True} for k, own in points for ijk in own]
        clicks += [{"label": k, "ijk": ijk, "positive": False} for k, _ in points for ijk in outside]
        return parse(Order, {"labels": [k for k, _ in points], "clicks": clicks, "engine": "local"})

    def listed(self, result: Result) -> Sequence[str]:
        is_unnamed = UNNAMED in result.segmentation.masks
        return () if is_unnamed else list(super().info()["labels"])


def _written(result: Result, listed: Sequence[str], ending: str, is_raw: bool) -> tuple[str, dict[str, Any]]:
    result = replace(result, segmentation=consecutive(result.segmentation, listed))
    labelmap = Path(tempfile.gettempdir()) / f"segbanana-{uuid.uuid4().hex}{ending}"
    report = with_warnings(result.report, write_segmentation(result.segmentation, labelmap, result.volume))
    if is_raw and ending == ".nrrd":
        header, voxels = labelmap.read_bytes().split(b"\n\n", 1)
        labelmap.write_bytes(header.replace(b"encoding: gzip", b"encoding: raw") + b"\n\n" + gzip.decompress(voxels))
    names = {label.name: label.value for label in result.segmentation.labels}
    return str(labelmap), {**report, "labels": names, "label_names": names}
