"""Stand-ins for the two widgets that Slicer has and slicer-core lacks.

Each offers only what the module uses, as PythonQt exposes the real class: properties as attributes, slots, invokable
methods and signals. So there is no `setCollapsed` or `setNodeTypes`. The looks are not Slicer's.
"""

from PySide6 import QtCore, QtGui, QtWidgets
from strict_qt import strict


def setting(name):
    """A property whose change makes its owner update."""

    def write(self, value):
        vars(self)[f"_{name}"] = tuple(value) if isinstance(value, list) else value
        self._update()

    return property(lambda self: vars(self)[f"_{name}"], write)


class ctkCollapsibleButton(strict(QtWidgets.QAbstractButton)):
    """A checkable button above its own layout, whose widgets it hides while unchecked."""

    HEADING = 24
    collapsed = property(lambda self: not self.isChecked(), lambda self, value: self.setChecked(not value))

    def __init__(self):
        super().__init__()
        self.setCheckable(True)
        self.setChecked(True)
        self.setContentsMargins(0, self.HEADING, 0, 0)
        self.toggled.connect(lambda checked: self._fold(checked))

    def _fold(self, checked):
        for child in self.findChildren(QtWidgets.QWidget, options=QtCore.Qt.FindDirectChildrenOnly):
            child.setVisible(checked)
        self.setMaximumHeight(2**24 - 1 if checked else self.HEADING)

    def paintEvent(self, event):
        heading = QtCore.QRect(0, 0, self.width, self.HEADING)
        with QtGui.QPainter(self) as painter:
            painter.fillRect(heading, QtGui.QColor(128, 128, 128, 45))
            painter.drawText(heading, QtCore.Qt.AlignVCenter, f" {'▸' if self.collapsed else '▾'} {self.text}")


class Filter:
    """qMRMLSortFilterProxyModel."""

    hiddenNodeIDs = setting("hiddenNodeIDs")

    def __init__(self, update):
        self._update, self._hiddenNodeIDs = update, ()


class qMRMLNodeComboBox(strict(QtWidgets.QWidget)):
    """Like the real one, it wraps a QComboBox, whose rows come and go during the scene's own events.

    So the first node is chosen by itself, a deleted one gives way to the next, and either is signalled at once.
    """

    currentNodeChanged, nodeAboutToBeRemoved = QtCore.Signal(object), QtCore.Signal(object)
    nodeTypes, showChildNodeTypes = setting("nodeTypes"), setting("showChildNodeTypes")
    noneEnabled, noneDisplay = setting("noneEnabled"), setting("noneDisplay")
    addEnabled, removeEnabled = setting("addEnabled"), setting("removeEnabled")

    def __init__(self):
        super().__init__()
        vars(self).update(_nodeTypes=(), _showChildNodeTypes=True, _noneEnabled=False, _noneDisplay="None")
        vars(self).update(_addEnabled=True, _removeEnabled=True, _scene=None, _observers=[], _rows=[])
        vars(self).update(_combo=QtWidgets.QComboBox(), _filter=Filter(self._update))
        layout = QtWidgets.QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._combo)
        self._combo.currentIndexChanged.connect(lambda _: self.currentNodeChanged.emit(self.currentNode()))
        self.setEnabled(False)

    def setMRMLScene(self, scene):
        while self._observers:
            self._scene.RemoveObserver(self._observers.pop())
        vars(self)["_scene"] = scene
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent) if scene else ():
            self._observers.append(scene.AddObserver(event, lambda *_: self._update()))
        self._update()
        self.setEnabled(scene is not None)

    def sortFilterProxyModel(self):
        return self._filter

    def currentNode(self):
        index = self._combo.currentIndex()
        return self._rows[index] if index >= 0 else None

    def setCurrentNode(self, node):
        self._combo.setCurrentIndex(self._rows.index(node) if node in self._rows else 0 if self.noneEnabled else -1)

    def nodeCount(self):
        return len(self._rows) - self.noneEnabled

    def nodeFromIndex(self, index):
        return self._rows[index + self.noneEnabled]

    def _accepts(self, node):
        fits = any(map(node.IsA, self.nodeTypes)) if self.showChildNodeTypes else node.GetClassName() in self.nodeTypes
        return fits and not node.GetHideFromEditors() and node.GetID() not in self._filter.hiddenNodeIDs

    def _update(self):
        nodes = map(self._scene.GetNthNode, range(self._scene.GetNumberOfNodes())) if self._scene else ()
        wanted = [None] * self.noneEnabled + list(filter(self._accepts, nodes))
        for node in [each for each in self._rows if each not in wanted]:
            self.nodeAboutToBeRemoved.emit(node)
            index = self._rows.index(node)
            del self._rows[index]
            self._combo.removeItem(index)
        for index, node in enumerate(wanted):
            if node not in self._rows:
                self._rows.insert(index, node)
                self._combo.insertItem(index, "")
            self._combo.setItemText(index, node.GetName() if node else self.noneDisplay)
