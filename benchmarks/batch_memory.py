"""Memory over a long batch of made-up scans, with the real models: python -m benchmarks.batch_memory --cases 200"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import SimpleITK as sitk

STEPS = 10


def write_case(seed: int, image: Path, label: Path | None = None) -> None:
    """Two slices of a bright ellipse in a noisy body. No two cases share a voxel, so no cache can serve one."""
    random = np.random.default_rng(seed)
    _, j, i = np.indices((2, 64, 64)) - 32 + random.uniform(-3, 3, (3, 1, 1, 1))
    organ = np.hypot(i / random.uniform(10, 13), j / random.uniform(13, 16)) < 1
    voxels = 300 * (np.hypot(i, j) < 28) + 300 * organ + random.normal(50, 12, organ.shape)
    for path, array in ((image, voxels.astype(np.int16)), (label, organ.astype(np.uint8))):
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            stored = sitk.GetImageFromArray(array)
            stored.SetSpacing((1.5, 1.5, 7))
            sitk.WriteImage(stored, path)


def peaks(command: "subprocess.Popen[bytes]", results: Path) -> dict[int, tuple[int, int]]:
    """By the number of cases finished, the most resident bytes of the command and of its workers."""
    found, process = dict[int, tuple[int, int]](), psutil.Process(command.pid)
    while command.poll() is None:
        with suppress(psutil.Error):
            own, workers = process.memory_info().rss, sum(x.memory_info().rss for x in process.children(recursive=True))
            done = len(list(results.glob("*.nii.gz")))
            earlier = found.get(done, (0, 0))
            found[done] = max(earlier[0], own), max(earlier[1], workers)
        time.sleep(0.25)
    return found


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.batch_memory", description=__doc__)
    parser.add_argument("--cases", type=int, default=200)
    count = parser.parse_args().cases
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for seed in range(count):
            write_case(seed, folder / f"scans/{seed:04}.nii.gz")
        for seed in (count, count + 1):
            write_case(seed, folder / f"supports/images/{seed}.nii.gz", folder / f"supports/labels/{seed}.nii.gz")
        (folder / "supports/dataset.json").write_text(json.dumps({"labels": {"1": "organ"}}))
        line = [sys.executable, "-m", "segbanana", "batch", str(folder / "scans"), "-o", str(folder / "out")]
        line += ["--supports", str(folder / "supports"), "--device", "cpu"]
        started = time.monotonic()
        with subprocess.Popen(line) as command:
            found = peaks(command, folder / "out/cases")
        if command.returncode:
            sys.exit(f"The batch ended with status {command.returncode}.")
        print(f"\n{count} cases in {time.monotonic() - started:.0f} s")
        started = time.monotonic()
        subprocess.run(line, check=True, capture_output=True)
        print(f"The same command again: {time.monotonic() - started:.1f} s\n")
    print("| cases | command, MB | worker, MB |\n|---|---|---|")
    step = max(count // STEPS, 1)
    for first in range(0, count, step):
        if sizes := [size for done, size in found.items() if first <= min(done, count - 1) < first + step]:
            own, workers = np.max(sizes, axis=0) / 1e6
            print(f"| {first + 1} to {min(first + step, count)} | {own:.0f} | {workers:.0f} |")


if __name__ == "__main__":
    main()
