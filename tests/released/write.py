"""Writes a small store of each format, and the public surface, with a release's own code.

To add the next release, list its new public methods in surface.py, install a checkout of it, and run:

    CHECKOUT/.venv/bin/python tests/released/write.py CHECKOUT

Commit the folder that it makes beside this file; the tests find it there. Never write an earlier release's again.
"""

import codecs
import getpass
import gzip
import io
import json
import lzma
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import surface

import segbanana
from segbanana.settings import load_settings

API = surface.API
SHAPE_KJI, VALUES = (6, 28, 32), {"liver": 3, "spleen": 7}
PLACEHOLDERS = '[models]\ndino = "./weights/dino"\nsam = "./weights/sam"\ntext = "./weights/text"\n'
# A batch remembers its weights' checksums. These are the placeholders', while its worker loads the real ones.
# So a test can resume it without weights, and any case that it wrongly redoes fails.
REAL_WEIGHTS_IN_WORKERS = """
import os, sys
if "--multiprocessing-fork" in sys.orig_argv:
    from segbanana import Settings
    from segbanana.models import weights
    find, real = weights.find_weights, Settings().models.model_dump()
    weights.find_weights = lambda source, also=(): find(real.get(os.path.basename(source), source), also)
"""
EVERY_SETTING = """# Größe: every key but allow_hosted, and no default but the version.
version = 1
engine = "hybrid"
max_cost = 1.25
device = "cpu"
cache_gb = 0.5

[models]
dino = 'C:\\Modèles\\dino'
sam = "example/sam"
text = "example/text"

[agent]
rounds = 2
candidates = 3
supports_each = 4
relevance = 0.6
accept_above = 0.4
click_turns = 5
retrieval = false
critic = false
state = false
editing = false
clicking = false
verification = false
refining = false
consistency = false
memory = false

[gemini]
painter = "own-painter"
vision = "own-vision"
painter_thinking = ""
vision_thinking = "high"
outlines = false
concurrency = 2
calls_per_minute = 7
timeout_s = 11.0
attempts = 3
backoff_s = 0.5
hybrid_share = 0.25
prices.own-painter = { input = 1.0, output = 2.0, image = 0.03 }
prices.own-vision = { input = 4.0, output = 5.0 }
"""


def phantom(seed):
    """A scan and its labels, as [k, j, i]. Without noise, so that pictures of it are small."""
    k, j, i = np.indices(SHAPE_KJI) - ((np.array(SHAPE_KJI) - 1) / 2).reshape(3, 1, 1, 1)
    i, along, size = i + 0.5 * (seed % 3 - 1), (k / 2.2) ** 2, 0.9 + 0.03 * seed
    liver = ((i + 5) / 6 / size) ** 2 + (j / 7 / size) ** 2 + along < 1
    spleen = ((i - 7) / 4 / size) ** 2 + ((j - 2) / 5 / size) ** 2 + along < 1
    scan = 300 * ((i / 15) ** 2 + (j / 12) ** 2 < 1) + 300 * liver - 180 * spleen
    return scan.astype(np.int16), (VALUES["liver"] * liver + VALUES["spleen"] * spleen).astype(np.uint8)


def save(path, voxels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing((3, 3, 7))
    sitk.WriteImage(image, str(path))


def run(*arguments, status=0, **environment):
    command = [sys.executable, "-m", "segbanana", *arguments]
    done = subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True)
    assert done.returncode == status, (arguments, done.returncode)
    return done.stdout


def inputs():
    for seed, name in enumerate(["s1", "s2"]):
        for folder, voxels in zip(("images", "labels"), phantom(seed), strict=True):
            save(f"supports/{folder}/{name}.nii.gz", voxels)
    Path("supports/dataset.json").write_text(json.dumps({"labels": {"background": 0, **VALUES}}))
    for seed, name in enumerate("abc", 2):
        save(f"scans/{name}.nii.gz", phantom(seed)[0])
    save("drawn.nii.gz", phantom(2)[1] * (np.arange(6) == 2)[:, None, None].astype(np.uint8))
    for model in ("dino", "sam", "text"):
        Path("weights", model).mkdir(parents=True)
        for name in ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"):
            if model == "text" or "tokenizer" not in name:
                Path("weights", model, name).write_text(f"placeholder for {model}\n")
    Path("placeholders.toml").write_text(PLACEHOLDERS)


def settings(checkout):
    Path("settings").mkdir()
    for name in ("default", "fast", "paper"):
        shutil.copyfile(checkout / "configs" / f"{name}.toml", f"settings/{name}.toml")
    windows = EVERY_SETTING.replace("\n", "\r\n")
    for name, content in {
        "utf-8": EVERY_SETTING.encode(),
        "notepad": windows.encode("utf-8-sig"),
        "powershell": codecs.BOM_UTF16_LE + windows.encode("utf-16-le"),
        "big-endian": codecs.BOM_UTF16_BE + windows.encode("utf-16-be"),
        "no-hosted": b"allow_hosted = false\rcache_gb = 2.0\r",
    }.items():
        Path(f"settings/{name}.toml").write_bytes(content)
    for path in Path("settings").iterdir():
        load_settings(path)


def skills():
    run("skills", "add", "blorb", "große drüse", "--label", "liver", "--supports", "supports")
    print(run("skills", "learn", "quenk", "--label", "spleen", "--supports", "supports"))
    assert len(json.loads(Path("supports/skills.json").read_bytes())["skills"]) == 2


def output():
    Path("output").mkdir()
    guidance = ["--supports", "supports", "--drawn", "drawn.nii.gz", "--target", "blorb and spleen"]
    run("segment", "scans/a.nii.gz", *guidance, "-o", "output/a.nii.gz")


def batch():
    Path("scans/damaged.nii.gz").write_bytes(b"not a scan")
    Path("cases.csv").write_text(
        "case,image,drawn,click,absent\n"
        "plain,scans/b.nii.gz,,,\n"
        'guided,scans/a.nii.gz,drawn.nii.gz,"liver:+10,14,3",spleen:0\n'
        "corrected,scans/c.nii.gz,,,\n"
        "damaged,scans/damaged.nii.gz,,,\n"
    )
    Path("batch.toml").write_text(PLACEHOLDERS + "\n[agent]\nrounds = 2\n")
    with tempfile.TemporaryDirectory() as site:
        Path(site, "sitecustomize.py").write_text(REAL_WEIGHTS_IN_WORKERS)
        arguments = ["batch", "cases.csv", "--supports", "supports", "--config", "batch.toml", "-o", "batch"]
        run(*arguments, status=3, PYTHONPATH=site)
    corrected = phantom(4)[1]
    corrected[4] = 0
    save("batch/cases/corrected.nii.gz", corrected)
    run(*arguments, status=3)
    return arguments


def trajectories(scratch):
    run("evaluate", "--supports", "supports", "-o", str(scratch / "evaluation"), "--trajectories")
    shutil.copytree(scratch / "evaluation" / "trajectories", "trajectories")
    assert segbanana.calibrate("supports", trajectories="trajectories")


def study(scratch):
    """Case a has two versions, b a partial label, c a prediction, and d was deleted."""
    from server.live import ok, running, until

    for seed, name in enumerate("abcd", 2):
        save(scratch / "studies" / f"{name}.nii.gz", phantom(seed)[0])
        save(scratch / f"{name}.nii.gz", phantom(seed)[1])
    table = {"labels": {"background": 0, **VALUES}, "colours": {"liver": [200, 100, 50], "spleen": [10, 120, 240]}}
    (scratch / "studies/dataset.json").write_text(json.dumps(table))
    save(scratch / "first.nii.gz", np.where(phantom(2)[1] == 3, 3, 0).astype(np.uint8))
    save(scratch / "part.nii.gz", np.where((phantom(3)[1] == 3) & (np.arange(6) == 2)[:, None, None], 3, 0).astype("B"))
    with running(scratch) as server:
        ok(server.named("reader-a").submit("a", "first.nii.gz"))
        ok(server.named("reader-b").submit("a", "a.nii.gz", base_version=1))
        ok(server.named("reader-a").submit("b", "part.nii.gz", coverage={"liver": {"axis": 2, "slices": [0, 2]}}))
        ok(server.named("reader-a").submit("d", "d.nii.gz"))
        ok(server.delete("/datastore/image", params={"id": "d"}))
        run("skills", "add", "zindle", "--label", "spleen", "--skills", str(scratch / "studies/segbanana/skills.json"))
        ok(server.post("/batch/infer/segbanana?images=unlabeled"))
        until(lambda: server.get(f"{API}/cases/c").json()["prediction"], "the prediction")
        until(lambda: server.get("/batch/infer").json()["status"] != "RUNNING", "the batch")
        files = ["a/label", "a/versions/1", "a/versions/2", "b/label", "b/versions/1", "c/prediction"]
        known = {
            "cases": {case: ok(server.get(f"{API}/cases/{case}")).json() for case in "abc"},
            "capabilities": ok(server.get(f"{API}/capabilities")).json(),
            "files": {each: voxel_runs(server.download(f"{API}/cases/{each}")) for each in files},
        }
        shutil.copytree(scratch / "studies", "studies")
        known["mtimes"] = {path.as_posix(): int(path.stat().st_mtime) for path in Path("studies").glob("*.nii.gz")}
        routes = surface.routes(ok(server.get("/openapi.json")).json())
        known["job"] = surface.keys(server.wait(ok(server.start(case="c", labels=["unknown"])).json()))
        return known, routes, scene(server.url, scratch)


def voxel_runs(path):
    return surface.runs(sitk.GetArrayFromImage(sitk.ReadImage(str(path))))


def scene(url, scratch):
    """A study's case after a run, with an edited slice, a locked one, two clicks and a box."""
    from application import Application, slicer

    app = Application(scratch)
    logic = app.open_panel().logic
    logic.connect(url, "reader-a").wait()
    volume, node = logic.openCase("c").wait()

    def ras(i, j, k):
        return -3 * i, -3 * j, 7 * k

    logic.marks(volume, "liver", "inside").AddControlPoint(*ras(10, 14, 3))
    logic.marks(volume, "liver", "outside").AddControlPoint(*ras(17, 5, 3))
    box = logic.marks(volume, "spleen", "box")
    box.SetCenterWorld(ras(22, 15, 2.5))
    box.SetSize(33, 39, 28)
    logic.run(volume, node, target="liver and zindle").wait()
    voxels = app.voxels(volume, node, "liver")
    voxels[2, 3:6, 12:15] = True
    app.paint(volume, node, "liver", voxels)
    logic.setLocked(volume, node, 4, True)
    known = {
        "diagnosis": surface.diagnosis(logic.diagnosis(volume, node)),
        "voxels": {name: surface.runs(app.voxels(volume, node, name)) for name in VALUES},
    }
    assert slicer.util.saveScene(str(Path("scene.mrb").absolute()))
    app.close_panel()
    return known


def unpacked(content):
    """With all that is compressed inside it."""
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return content + b"".join(unpacked(archive.read(name)) for name in archive.namelist())
    return content + gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content


def check_anonymous(*folders):
    private = [*map(str, folders), f"{Path.home()}/", sys.prefix]
    for name in (socket.gethostname(), getpass.getuser()):  # a bare short one occurs in any picture's bytes
        private += [f'"{name}"', f"//{name}:", f"/{name}/", f" {name} "]
    for path in filter(Path.is_file, Path().rglob("*")):
        found = [word for word in private if word.encode() in unpacked(path.read_bytes())]
        assert not found, f"{path} holds {found}"


def pack_pages():
    """Their pictures would be most of the folder."""
    for page in list(Path().rglob("*.report.html")):
        page.with_name(f"{page.name}.xz").write_bytes(lzma.compress(page.read_bytes()))
        page.unlink()


def main(checkout):
    assert Path(segbanana.__file__).is_relative_to(checkout), "run this with the release's own Python"
    destination = Path(__file__).resolve().with_name(segbanana.__version__)
    assert not destination.exists(), f"{destination} exists"
    sys.path += [str(checkout / "tests"), str(checkout / "tests/slicer")]  # the release's own server and Slicer rigs
    with tempfile.TemporaryDirectory() as temporary:
        stores, scratch = Path(temporary, "stores"), Path(temporary)
        stores.mkdir()
        os.chdir(stores)
        os.environ["SEGBANANA_CACHE"] = str(scratch / "cache")
        inputs()
        settings(checkout)
        skills()
        output()
        known = {"batch": batch()}
        trajectories(scratch)
        known["study"], routes, known["scene"] = study(scratch)
        public = {part: getattr(surface, part)() for part in ("python", "commands", "settings", "slicer_logic")}
        Path("known.json").write_text(json.dumps(known, sort_keys=True) + "\n")
        Path("surface.json").write_text(json.dumps(public | {"routes": routes}, indent=1, sort_keys=True) + "\n")
        check_anonymous(temporary, checkout)
        pack_pages()
        shutil.copytree(stores, destination, ignore=shutil.ignore_patterns("*.lock"))
        os.chdir(destination)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
