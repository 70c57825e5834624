"""One scan and its guidance: the entry point of the command line, Python, the server and Slicer alike."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from segbanana.context import RunContext
from segbanana.datasets.stack import LabelledStack
from segbanana.engines.choice import choose_engine
from segbanana.errors import Flag, InputError
from segbanana.imaging.guidance import Box, Click, marked_intensities
from segbanana.imaging.io import ImageSource, LabelSource
from segbanana.imaging.io.channel_files import channel_files
from segbanana.imaging.labels import Label
from segbanana.imaging.segmentation import Mask
from segbanana.imaging.slicing import Slicing
from segbanana.imaging.windowing import Window
from segbanana.language.names import exact_label
from segbanana.language.task import Task, UnclearTarget
from segbanana.models.fitted.folder import ModelSource
from segbanana.models.fitted.known import remember_model
from segbanana.session.finishing import finish
from segbanana.session.request import Request, named_in_words, nothing_to_segment, read_drawn, wanted_slices
from segbanana.session.result import Result
from segbanana.session.scene import choose_plane, stacked, windowed, with_shared_channels
from segbanana.session.sources import Sources, SupportSource
from segbanana.session.target import SkillFiles, Target, skill_files
from segbanana.settings import Settings
from segbanana.volume.engine import Estimate, Scene, Segmenter, Workload

SEGMENTED_AT = 0.98
"""For the progress bar."""


class Session:
    """Checks its inputs when it is made, which loads no model but the text one. Use it from one thread at a time."""

    def __init__(
        self,
        image: ImageSource,
        *,
        supports: SupportSource | None = None,
        model: ModelSource | None = None,
        drawn: LabelSource | None = None,
        absent: Mapping[str, Iterable[int]] | None = None,
        clicks: Sequence[Click] = (),
        boxes: Sequence[Box] = (),
        labels: Sequence[str] | None = None,
        target: str | None = None,
        slices: tuple[int, int] | None = None,
        plane: str = "auto",
        series: int | str | None = None,
        channel: int | None = None,
        frame: int | None = None,
        settings: Settings | None = None,
        skills: SkillFiles = None,
    ) -> None:
        self._settings = settings or Settings()
        self._engine = choose_engine(self._settings)
        self._inputs = (*paths_of(image, supports, model), *channel_files(image).values(), *label_paths(drawn))
        sources = Sources.read(supports, model, channel)
        remember_model(model, self._settings.cache_gb)
        self.volume, cases = with_shared_channels(sources.frames(image, series, frame)[0], sources.supports)
        self._model = sources.model
        if self._model:
            self._model.check(self.volume)
        self._labels = [labels] if isinstance(labels, str) else list(labels or ())
        text, embedder, banks = (target or "").strip(), self._settings.models.text, skill_files(skills, supports)
        self._target = Target(text, self.volume, cases.cases, embedder, banks, self._engine.reader) if text else None
        drawing = None if drawn is None else read_drawn(drawn, self.volume, cases.labels, self._labels)
        slicing = Slicing.of(self.volume.grid, choose_plane(plane, self.volume, drawing, cases.cases, self._model))
        self._wanted = wanted_slices(slices, slicing)
        self._supports = [stacked(case, slicing) for case in cases.cases]
        self._warnings = [*self.volume.warnings, *cases.warnings]
        self._warnings += [
            f"Support {case.id} was drawn across the {slicing.plane} slices, so some of its labels were left out."
            for case, stack in zip(cases.cases, self._supports, strict=True)
            if len(stack.annotation.known) < len(case.coverage)
        ]
        known = [label.name for label in (*cases.labels, *(drawing.labels if drawing else ()))]
        words = named_in_words(self._labels, None, known) if self._from_words else []
        if self._from_words and self._target:
            words += self._target.new_names([*known, *words])
        blank = Request.blank(self.volume, slicing, cases.labels)
        self._request = blank.extended(drawing, absent, clicks, boxes, words)
        self._chosen(self._request)
        self._segmenter: Segmenter | None = None
        self._window: Window | None = None

    def estimate(self) -> Estimate | None:
        """The calls and cost to expect of a hosted engine; None for the local one. Nothing is sent."""
        guided = [self._is_guided(self._request, label.name) for label in self._chosen(self._request)]
        reads_request = bool(self._target and self._target.awaits_reader)
        return self._engine.estimate(Workload(len(self._wanted), guided, reads_request))

    def run(self, context: RunContext | None = None) -> Result:
        """Segment the scan. After a cancelled run, another call carries on from the regions that were finished."""
        context, started, estimate = context or RunContext(), time.monotonic(), self.estimate()
        self._read_target(context)
        request, labels = self._request, self._chosen(self._request)
        names = [label.name for label in labels]
        *supports, query = self._windowed(request, names)
        # A new label, such as lung beside liver, can widen the CT window, and that changes every feature.
        if self._segmenter is None or self._window != query.window:
            self._segmenter = self._engine.segmenter(Scene(query, supports, self._wanted, self._model), context)
            self._window = query.window
        found = self._segmenter.segment(names, request.guidance, context.span(0, SEGMENTED_AT))
        warnings = [*self._warnings, *found.support_warnings, *request.warnings, *request.ignored_marks()]
        usage: dict[str, Any] = {"seconds": round(time.monotonic() - started, 1), "device": found.log.device}
        reported, judged = self._reported(labels)
        result = finish(
            found,
            reported,
            settings=self._settings,
            # Folds are run without a model, so they say nothing of masks that one had a part in.
            calibratable=self._engine.calibratable and not self._model,
            target=self._target,
            warnings=[*warnings, *self._left_out(request, names), *found.log.device_warnings],
            usage=usage | ({"estimate": asdict(estimate)} if estimate else {}),
            inputs=self._inputs,
            judged=judged,
        )
        if not result.report["complete"]:  # the next run starts again: from cached replies, then what failed
            self._segmenter = None
        context.report("Done", 1)
        return result

    def refine(
        self,
        *,
        drawn: LabelSource | None = None,
        absent: Mapping[str, Iterable[int]] | None = None,
        clicks: Sequence[Click] = (),
        boxes: Sequence[Box] = (),
        replace: bool = False,
        context: RunContext | None = None,
    ) -> Result:
        """Add guidance, and redo only what it affects. With `replace`, the earlier guidance is dropped first."""
        request = self._request
        drawing = None if drawn is None else read_drawn(drawn, self.volume, request.offered, self._labels)
        if replace:
            request = Request.blank(self.volume, request.slicing, request.offered)
        request = request.extended(drawing, absent, clicks, boxes)
        self._chosen(request)
        self._request, self._inputs = request, (*self._inputs, *label_paths(drawn))
        return self.run(context)

    def _reported(self, labels: Sequence[Label]) -> tuple[Sequence[Label], Mapping[str, Mask] | None]:
        """The result's labels, and its masks where they are not the run's own."""
        return labels, None

    @property
    def _from_words(self) -> bool:
        return self._engine.reader is not None

    def _read_target(self, context: RunContext) -> None:
        """Where the engine has yet to read a free-text target. Its names join those on offer."""
        if self._target and self._target.awaits_reader:
            task = self._target.consult(self._windowed(self._request, ())[-1], self._wanted, context)
            self._request = self._request.extended(None, None, (), (), task.labels)

    def _windowed(self, request: Request, names: Sequence[str]) -> list[LabelledStack]:
        """The supports, then the query."""
        query = LabelledStack(None, "", self.volume, request.slicing, request.guidance.drawn)
        unshown = [name for name in names if not any(case.annotation.shows(name) for case in self._supports)]
        clicked = marked_intensities(request.guidance, request.slicing.to_stack(self.volume.voxels), unshown)
        named = self._target.resolution.task.window if self._target else None
        return windowed([*self._supports, query], names, clicked, named)

    def _is_guided(self, request: Request, name: str) -> bool:
        is_learnt = self._model is not None and name in self._model.names
        return is_learnt or request.guides(name) or any(case.annotation.shows(name) for case in self._supports)

    def _chosen(self, request: Request) -> tuple[Label, ...]:
        """The labels asked for, or else all that have guidance. Raises InputError if any cannot be segmented."""
        guided = [name for name in request.names if self._is_guided(request, name)]
        worded = self._labels or (self._target and any(map(str.isalnum, self._target.text)))
        if not guided and not (self._from_words and worded):
            raise nothing_to_segment(self.volume.name, self._from_words, bool(self._labels or self._target))
        asked = [exact_label(name, request.names, "--label") for name in self._labels]
        task = self._target.resolve(request.names, guided) if self._target else Task(())
        if both := set(asked) & set(task.halved):
            raise UnclearTarget([f"it asks for one side of {min(both)}, and ", Flag("--label"), " for both. Drop one."])
        asked += task.labels
        request = request.extended(None, None, (), (), task.labels)  # a hosted engine's may be new
        for name in asked:
            if name not in guided and not self._from_words:
                raise InputError(
                    f"{name} is named, but no support, model, drawn slice or click shows it. Draw it on a slice."
                )
        return tuple(label for label in request.offered if label.name in (asked or [*guided, *request.guidance.across]))

    def _left_out(self, request: Request, names: Sequence[str]) -> list[str]:
        unguided = [name for name in request.names if name not in names and not (self._labels or self._target)]
        return [f"Nothing shows {', '.join(unguided)}, so it was left out."] if unguided else []


def segment(image: ImageSource, *, context: RunContext | None = None, **guidance: Any) -> Result:
    """Segment one scan. Takes the arguments of `Session`."""
    return Session(image, **guidance).run(context)


def paths_of(*sources: object) -> tuple[Path, ...]:
    return tuple(Path(source) for source in sources if isinstance(source, str | os.PathLike))


def label_paths(drawn: LabelSource | None) -> tuple[Path, ...]:
    """With each file of a folder of masks."""
    return tuple(file for path in paths_of(drawn) for file in (path, *path.glob("*")))
