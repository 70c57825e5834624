"""The docs' worked example, as it is written there, with the real models on a made-up ventricle."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from cohort.batch_helpers import batch, in_this_process, save, table
from imaging.scans import make_grid
from segbanana.datasets.folder_case import FolderCase
from segbanana.models.features import load_models

GRID = make_grid((64, 64, 2), (1.5, 1.5, 10), (0, 0, 0))
DOCS = Path(__file__).parents[2] / "docs/how-to/measure-ejection-fraction.md"


def ventricle(radius, seed):
    """The scan, and its bright blood pool, which lies in a dark wall."""
    random = np.random.default_rng(seed)
    i, j, k = np.indices(GRID.shape)
    distance = np.hypot(i - random.uniform(30, 34), j - random.uniform(30, 34)) + k
    tissue = np.select([distance < radius, distance < radius + 5, np.hypot(i - 32, j - 32) < 30], [600, 120, 300])
    scan = ndimage.gaussian_filter(tissue, (0.6, 0.6, 0)) + random.normal(50, 10, GRID.shape)
    return scan.astype(np.int16), (distance < radius).astype(np.uint8)


@pytest.mark.slow
def test_ejection_fraction_from_cine_studies(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    in_this_process(monkeypatch)
    for part, array in zip(("images", "labels"), ventricle(13, 0), strict=True):
        save(f"labelled/{part}/known.nii.gz", array, GRID)
    Path("labelled/dataset.json").write_text('{"labels": {"1": "left ventricle"}}')
    truth = {}
    for seed, (case, radii) in enumerate({"failing": (14, 16), "healthy": (14, 9)}.items(), 5):
        scans, pools = zip(*(ventricle(radius, seed) for radius in radii), strict=True)
        save(f"cine/{case}.nii.gz", np.stack(scans, axis=-1), GRID)
        truth[case] = 100 * (1 - min(map(np.sum, pools)) / max(map(np.sum, pools)))
    read, reads, loads = FolderCase.read, [], load_models.cache_info().misses
    monkeypatch.setattr(FolderCase, "read", lambda case: reads.append(case) or read(case))
    monkeypatch.setattr("segbanana.datasets.case_store._SETTLED_SECONDS", -1)  # or young files are read again later

    section = DOCS.read_text(encoding="utf-8")
    commands, script = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)[1:3]
    done = batch(commands.partition("segbanana batch")[2])
    assert done.exit_code == 0, done.output
    exec(script, {})
    found = {case: int(ef) for case, ef in re.findall(r"(\w+): .* EF (\d+)%", capsys.readouterr().out)}
    assert found.keys() == truth.keys()
    assert all(abs(found[case] - truth[case]) < 5 for case in truth), (found, truth)
    assert [row["frame"] for row in table("results")] == ["0", "1", "0", "1"]
    assert (len(reads), load_models.cache_info().misses - loads <= 1) == (1, True)

    page = Path("results/index.html").read_text(encoding="utf-8")
    assert "left ventricle in 2 scans (4 frames, each on its own)" in page
    assert "guided by 1 labelled case," in page
    references = re.findall(r"<li>[^<]*arXiv:([\d.]+)", page)
    cited = [references[int(re.search(rf"{name} \[(\d)]", page)[1]) - 1] for name in ("et al.", "DINOv2", "SAM 2")]
    assert cited == ["2609.34235", "2304.07193", "2408.00714"]
