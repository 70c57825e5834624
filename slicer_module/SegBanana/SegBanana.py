"""The Slicer module's entry. Slicer finds its classes by their names."""

from typing import Any

from slicer.ScriptedLoadableModule import ScriptedLoadableModule

from SegBananaLib.Errors import SegBananaError
from SegBananaLib.Logic import SegBananaLogic
from SegBananaLib.SelfTest import SegBananaTest
from SegBananaLib.Widget import SegBananaWidget

__all__ = ["SegBanana", "SegBananaError", "SegBananaLogic", "SegBananaTest", "SegBananaWidget"]


class SegBanana(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        parent.title = "SegBanana"
        parent.categories = ["Segmentation"]
        parent.dependencies = ["Markups", "SegmentEditor", "Segmentations", "Texts", "Volumes"]
        parent.contributors = ["SegBanana contributors"]
        parent.helpText = (
            "Segments any structure from a few labelled cases, drawn slices or clicks, and says which slices to check. "
            "The button at the top is always the next step."
        )
        parent.acknowledgementText = "The agent follows the SegBanana paper, arXiv:2609.34235."
