"""The folders that write.py made, one for each release."""

import json
import lzma
import os
import shutil
from pathlib import Path

import pytest

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/surface.json"))
assert RELEASES, "the releases' folders are missing"
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name, scope="module")


def read(path):
    return json.loads(Path(path).read_bytes())


def restored(release, folder):
    """A copy of the release's stores as they were written. Git keeps no times, and a prediction notes its scan's."""
    shutil.copytree(release, folder, dirs_exist_ok=True)
    for packed in list(folder.rglob("*.xz")):
        packed.with_suffix("").write_bytes(lzma.decompress(packed.read_bytes()))
        packed.unlink()
    for name, seconds in read(release / "known.json")["study"]["mtimes"].items():
        os.utime(folder / name, (seconds, seconds))
    return folder
