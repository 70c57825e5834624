"""Take the left mouse button in every slice view, and show the line while it is drawn."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import slicer
import vtk

Point = tuple[float, ...]
BEFORE_SLICER = 1.0
"""The priority that comes before the view's own use of the mouse."""
COLOURS = {True: (0.2, 0.9, 0.3), False: (1.0, 0.25, 0.25)}


class Mouse:
    def __init__(self, onStroke: Callable[[str, list[Point], bool], None]) -> None:
        """`onStroke` gets the kind of mark, its points in world RAS, and whether it is positive."""
        self.kind, self.positive, self._onStroke = "", True, onStroke
        self._observers: list[tuple[Any, int]] = []
        self._pixels: list[Point] = []
        self._view: Any = None
        self._mapper, self._actor = vtk.vtkPolyDataMapper2D(), vtk.vtkActor2D()
        self._actor.SetMapper(self._mapper)
        self._actor.GetProperty().SetLineWidth(2)

    def use(self, kind: str) -> None:
        """With no kind, the views get the mouse back."""
        self.kind = kind
        self._hide()
        while self._observers:
            interactor, tag = self._observers.pop()
            interactor.RemoveObserver(tag)
        layout = slicer.app.layoutManager()
        for widget in map(layout.sliceWidget, layout.sliceViewNames()) if kind else ():
            self._observe(widget, "LeftButtonPressEvent", self._press)
            self._observe(widget, "MouseMoveEvent", self._move)
            self._observe(widget, "LeftButtonReleaseEvent", self._release)

    def _observe(self, widget: Any, event: str, handle: Callable[[Any, Point], bool]) -> None:
        def observer(interactor: Any, _: str) -> None:
            command = interactor.GetCommand(tag)
            command.SetAbortFlag(handle(widget, interactor.GetEventPosition()))

        interactor = widget.sliceView().interactor()
        tag = interactor.AddObserver(event, observer, BEFORE_SLICER)
        self._observers.append((interactor, tag))

    def _press(self, widget: Any, pixel: Point) -> bool:
        self._hide()
        self._view, self._pixels = widget, [pixel]
        self._actor.GetProperty().SetColor(COLOURS[self.positive])
        _renderer(widget).AddViewProp(self._actor)
        return self._move(widget, pixel)

    def _move(self, widget: Any, pixel: Point) -> bool:
        if widget is not self._view:
            return False
        self._pixels.append(pixel)
        (left, top), (right, bottom) = self._pixels[0], pixel
        corners: list[Point] = [(left, top), (right, top), (right, bottom), (left, bottom)]
        shown = {"box": corners, "click": corners[:1]}.get(self.kind, self._pixels)
        line = vtk.vtkPolyLineSource()
        line.SetClosed(self.kind != "scribble")
        line.SetNumberOfPoints(len(shown))
        for number, (x, y) in enumerate(shown):
            line.SetPoint(number, x, y, 0)
        self._mapper.SetInputConnection(line.GetOutputPort())
        widget.sliceView().scheduleRender()
        return True

    def _release(self, widget: Any, pixel: Point) -> bool:
        if widget is not self._view:
            return False
        self._hide()
        xyToRas = widget.mrmlSliceNode().GetXYToRAS()
        pointsRas = [xyToRas.MultiplyPoint([x, y, 0, 1])[:3] for x, y in (*self._pixels, pixel)]
        self._onStroke(self.kind, pointsRas, self.positive)
        return True

    def _hide(self) -> None:
        if self._view is not None:
            _renderer(self._view).RemoveViewProp(self._actor)
            self._view.sliceView().scheduleRender()
        self._view = None


def _renderer(widget: Any) -> Any:
    return widget.sliceView().renderWindow().GetRenderers().GetFirstRenderer()
