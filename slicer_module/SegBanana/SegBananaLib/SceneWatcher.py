"""Tells the panel when the scene has changed, once a burst of events is over."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import qt
import slicer
import vtk

from .Views import sliceNodes
from .Volumes import Node

SETTLE_MS = 150


class SceneWatcher:
    def __init__(
        self, onChange: Callable[[], None], onViewMoved: Callable[[Node], None], onClosing: Callable[[], None]
    ) -> None:
        self._onChange, self._onViewMoved, self._onClosing = onChange, onViewMoved, onClosing
        self._observers: dict[tuple[Any, int], int] = {}
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(lambda: self._settled())

    def follow(self, segmentation: Node | None, marks: Sequence[Node]) -> None:
        """Watch the scene, its slice views and these nodes, and no others."""
        scene, segments, modified = slicer.mrmlScene, slicer.vtkSegmentation, vtk.vtkCommand.ModifiedEvent
        watched = [(scene, event) for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndImportEvent)]
        watched.append((slicer.app.applicationLogic().GetInteractionNode(), modified))
        watched += [
            (mark, event) for mark in marks for event in (mark.PointPositionDefinedEvent, mark.PointRemovedEvent)
        ]
        if segmentation:
            events = (segments.SourceRepresentationModified, segments.RepresentationModified, segments.SegmentModified)
            watched += [(segmentation, event) for event in (*events, segments.SegmentAdded, segments.SegmentRemoved)]
        wanted: dict[tuple[Any, int], Callable[..., None]] = dict.fromkeys(watched, self.changed)
        wanted.update({(view, modified): lambda view, _: self._onViewMoved(view) for view in sliceNodes()})
        wanted[scene, scene.StartCloseEvent] = lambda *_: self._onClosing()
        for key in self._observers.keys() - wanted.keys():
            key[0].RemoveObserver(self._observers.pop(key))
        for key in wanted.keys() - self._observers.keys():
            self._observers[key] = key[0].AddObserver(key[1], wanted[key])

    def stop(self) -> None:
        self._timer.stop()
        while self._observers:
            (node, _), tag = self._observers.popitem()
            node.RemoveObserver(tag)

    def changed(self, *_: object) -> None:
        self._timer.start(SETTLE_MS)

    def _settled(self) -> None:
        if slicer.mrmlScene.IsBatchProcessing():  # a scene that is half loaded says nothing yet
            self.changed()
        else:
            self._onChange()
