"""PySide6, held to the rules of PythonQt, which is Slicer's binding.

A widget's properties are attributes and cannot be called, a stock widget takes no new attribute, and only the names
listed here exist: each is in both Qt 5 and Qt 6.
"""

from types import ModuleType

from PySide6 import QtCore, QtGui, QtWidgets

WIDGETS = """QComboBox QLabel QLineEdit QListWidget QMessageBox QProgressBar QPushButton QTableWidget QWidget"""
PLAIN = """QAbstractItemView QBrush QColor QFileDialog QFormLayout QHBoxLayout QIcon
    QFontMetrics QKeySequence QPixmap QTableWidgetItem QVBoxLayout Qt"""


def strict(base):
    meta = base.staticMetaObject
    names = [meta.property(index).name() for index in range(meta.propertyCount())]

    def attribute(name):
        return property(lambda self: self.property(name), lambda self, value: self.setProperty(name, value))

    def guarded(self, name, value):
        if not isinstance(getattr(type(self), name, None), property) and not isinstance(value, QtCore.SignalInstance):
            raise AttributeError(f"PythonQt: {name} does not exist on {base.__name__}")
        base.__setattr__(self, name, value)

    # PySide would take these two for overrides of virtual methods.
    members = {name: attribute(name) for name in names if name not in ("sizeHint", "minimumSizeHint")}
    return type(base.__name__, (base,), {**members, "__setattr__": guarded})


def module():
    def find(name):
        return next(getattr(each, name) for each in (QtWidgets, QtGui, QtCore) if hasattr(each, name))

    qt = ModuleType("qt")
    vars(qt).update({name: find(name) for name in PLAIN.split()})
    vars(qt).update({name: strict(find(name)) for name in [*WIDGETS.split(), "QShortcut", "QTimer"]})
    return qt
