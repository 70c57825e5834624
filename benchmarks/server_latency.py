"""How long /info and a poll take while the server segments. Run: PYTHONPATH=tests python benchmarks/server_latency.py

The scan is three slices of the slicerio CT, enlarged to 512 by 512 pixels. The stock call comes first, so that it
includes the loading of the models.
"""

import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from server.live import API, Client, ok, running
from server.studies import write_cases

ENLARGE = (4, 4, 1)


def measure(what: str, server: Client, job: str, is_over: Callable[[], bool]) -> None:
    times: dict[str, list[float]] = {"/info/": [], f"{API}/jobs/{job}": []}
    while not is_over():
        for route, taken in times.items():
            started = time.perf_counter()
            ok(server.get(route))
            taken.append(1000 * (time.perf_counter() - started))
            time.sleep(0.1)
    for name, taken in zip(("/info", "poll"), times.values(), strict=True):
        median, most, worst = np.percentile(taken, [50, 99, 100])
        print(
            f"{name} during {what}: median {median:.0f} ms, 99th percentile {most:.0f} ms, worst {worst:.0f} ms; "
            f"{sum(ms > 200 for ms in taken)} of {len(taken)} over 200 ms"
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = write_cases(Path(scratch))
        (folder / "studies").mkdir()
        for case in "abc":
            scan = sitk.Expand(sitk.ReadImage(folder / f"scans/{case}.nii.gz"), ENLARGE)
            sitk.WriteImage(scan, folder / f"studies/{case}.nii.gz")
        label = sitk.Expand(sitk.ReadImage(folder / "truth/a.seg.nrrd"), ENLARGE, sitk.sitkNearestNeighbor)
        sitk.WriteImage(label, folder / "label.nii.gz")

        with running(folder) as server, ThreadPoolExecutor(1) as pool:
            ok(server.submit("a", "label.nii.gz"))
            ended = server.wait(ok(server.start(case="b", labels=["only to have a job to poll"])).json())
            stock = pool.submit(server.named("stock").infer, image="b")
            measure("the first /infer", server, ended["job"], stock.done)
            ok(stock.result())
            job = ok(server.start(case="c")).json()
            measure("a job", server, job["job"], lambda: server.poll(job)["state"] not in ("queued", "running"))


if __name__ == "__main__":
    main()
