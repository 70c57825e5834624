"""The extension's files, without Slicer."""

import ast
import json
import re
import sys
from pathlib import Path

EXTENSION = Path(__file__).parents[2] / "slicer_module"
MODULE = EXTENSION / "SegBanana"
IN_SLICER = {"ctk", "numpy", "qt", "requests", "slicer", "vtk", "SegBananaLib"}


def test_cmake_ships_every_file():
    listed = re.findall(r"^ +(\S+\.(?:py|png))$", (MODULE / "CMakeLists.txt").read_text(), re.MULTILINE)
    present = [path.relative_to(MODULE).as_posix() for path in MODULE.rglob("*") if path.suffix in (".py", ".png")]
    assert sorted(listed) == sorted(present)


def test_the_index_entry_names_the_same_category():
    category = json.loads((EXTENSION / "SegBanana.json").read_text())["category"]
    assert f'set(EXTENSION_CATEGORY "{category}")' in (EXTENSION / "CMakeLists.txt").read_text()


def test_the_source_is_python_3_9_and_imports_only_what_slicer_brings():
    imported = set()
    for path in MODULE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"), feature_version=(3, 9))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    assert imported - sys.stdlib_module_names == IN_SLICER
