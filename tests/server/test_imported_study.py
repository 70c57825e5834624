"""From nested DICOM folders to labels that were submitted to a real server, and their measurements."""

import pytest

from cohort.exports import OTHER, assert_private, rows, run
from imaging.dicoms import write_series
from segbanana.imaging.io import read_segmentation, read_volume
from segbanana.imaging.segmentation import dice
from server.live import needs_server, ok
from server.studies import LUNG, lung

pytestmark = pytest.mark.slow


@needs_server
def test_an_export_is_imported_labelled_and_measured(server, tmp_path):
    studies = server.folder / "studies"
    for case, folder, patient in (("a", "Testpatient/2024/CT", {}), ("b", "77123/CT/2", OTHER)):
        volume = read_volume(studies / f"{case}.nii.gz")
        voxels = volume.voxels.clip(-1024)
        write_series(tmp_path / "pacs" / folder, voxels, volume.grid, SeriesDescription=case, **patient)
    for scan in studies.glob("*.nii.gz"):
        scan.unlink()
    try:
        assert run("import", tmp_path / "pacs", "-o", studies, "--key", tmp_path / "key.csv").exit_code == 0
        cases = {row["description"]: row["case"] for row in rows(studies / "cases.csv")}
        listing = ok(server.get("/datastore/?output=all"))
        assert listing.json()["objects"].keys() == set(cases.values())

        _, report, path = server.run("drawn/a.seg.nrrd", case=cases["a"])
        found = read_segmentation(path, read_volume(server.folder / "scans/a.nii.gz")).masks[LUNG]
        assert dice(found.full(), lung(server.folder, "a")) > 0.8
        ok(server.submit(cases["a"], path))
        assert run("measure", studies, "-o", tmp_path / "volumes.csv").exit_code == 0
        (row,) = rows(tmp_path / "volumes.csv")
        assert run("measure", studies, studies / "labels/final", "-o", tmp_path / "again.csv").exit_code == 0
        assert rows(tmp_path / "again.csv") == [row]
        assert (row["case"], row["label"], int(row["voxels"])) == (cases["a"], LUNG, found.count)
        assert float(row["volume_ml"]) == pytest.approx(report["volumes_ml"][LUNG], rel=1e-3)
        assert_private(listing.text, str(report["summary"]), report["image"], str(report["warnings"]))
    finally:  # the server is shared
        (studies / "cases.csv").unlink(missing_ok=True)
