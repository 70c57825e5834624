"""The extension's files, without Slicer."""

import ast
import json
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

EXTENSION = Path(__file__).parents[2] / "slicer_module"
MODULE = EXTENSION / "SegBanana"
IN_SLICER = {"ctk", "numpy", "qt", "requests", "slicer", "vtk", "SegBananaLib"}


def test_cmake_ships_every_file():
    listed = re.findall(r"^ +(\S+\.(?:py|png|txt))$", (MODULE / "CMakeLists.txt").read_text(), re.MULTILINE)
    present = [
        path.relative_to(MODULE).as_posix() for path in MODULE.rglob("*") if path.suffix in (".py", ".png", ".txt")
    ]
    present.remove("CMakeLists.txt")
    assert sorted(listed) == sorted(present)


def test_the_index_entry_names_the_same_category():
    category = json.loads((EXTENSION / "SegBanana.json").read_text())["category"]
    assert f'set(EXTENSION_CATEGORY "{category}")' in (EXTENSION.parent / "CMakeLists.txt").read_text()


def test_the_source_is_python_3_9_and_imports_only_what_slicer_brings():
    imported = set()
    for path in MODULE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"), feature_version=(3, 9))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    assert imported - sys.stdlib_module_names == IN_SLICER


def test_the_set_up_leaves_out_what_the_repositorys_installer_does():
    project = tomllib.loads((EXTENSION.parent / "pyproject.toml").read_text("utf-8"))
    assert (MODULE / "Resources/unused.txt").read_text().splitlines()[1:] == project["tool"]["uv"][
        "exclude-dependencies"
    ]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_the_package_holds_the_module_and_the_servers_wheel(tmp_path):
    source, build = tmp_path / "source", tmp_path / "build"
    unwanted = shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", "build", "tests", "docs")
    shutil.copytree(EXTENSION.parent, source, ignore=unwanted)
    options = [f"-DSlicer_DIR={Path(__file__).parent / 'cmake'}", f"-DPYTHON_EXECUTABLE={sys.executable}"]
    subprocess.run(["cmake", "-S", source, "-B", build, *options], check=True)
    subprocess.run(["cmake", "--build", build, "--target", "package"], check=True)
    shutil.unpack_archive(build / "SegBanana.tar.gz", tmp_path)
    (module,) = tmp_path.glob("SegBanana/lib/*/qt-scripted-modules")
    assert (module / "SegBananaLib/Setup.py").is_file()
    (wheel,) = module.glob("Resources/segbanana-*.whl")
    assert "segbanana/configs/terminology.toml" in zipfile.ZipFile(wheel).namelist()
