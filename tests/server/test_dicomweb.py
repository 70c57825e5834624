"""A study in a real Orthanc, on loopback."""

import io
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pydicom
import pytest
import requests

from imaging import dicoms
from segbanana.imaging.io import read_segmentation, read_volume, write_segmentation
from segbanana.imaging.segmentation import dice
from server.live import API, Client, free_port, needs_server, ok, refused, running, until
from server.studies import LUNG, lung, write_cases

ORTHANC = shutil.which("Orthanc", path=os.environ.get("PATH", "") + os.pathsep + "/usr/sbin")
PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
LOGIN = ("segbanana", "a-dummy-password")
SERIES = {"a": 1, "b": 2}
UID = {case: f"{dicoms.STUDY}.{number}" for case, number in SERIES.items()}
pytestmark = [
    pytest.mark.slow,
    needs_server,
    pytest.mark.skipif(not (ORTHANC and PLUGIN.exists()), reason="needs: apt-get install orthanc orthanc-dicomweb"),
]


@pytest.fixture
def orthanc(tmp_path):
    port = free_port()
    config = {
        "StorageDirectory": str(tmp_path / "orthanc"),
        "IndexDirectory": str(tmp_path / "orthanc"),
        "HttpPort": port,
        "RemoteAccessAllowed": False,
        "DicomServerEnabled": False,
        "AuthenticationEnabled": True,
        "RegisteredUsers": dict([LOGIN]),
        "Plugins": [str(PLUGIN)],
        "DicomWeb": {"Enable": True, "Root": "/dicom-web/"},
    }
    (tmp_path / "orthanc.json").write_text(json.dumps(config))
    with (tmp_path / "orthanc.log").open("w") as log:
        process = subprocess.Popen([ORTHANC, tmp_path / "orthanc.json"], stdout=log, stderr=log, start_new_session=True)
    archive = Client(f"http://127.0.0.1:{port}", write_cases(tmp_path), process)
    archive.auth = LOGIN

    def answers():
        assert process.poll() is None, (tmp_path / "orthanc.log").read_text()
        try:
            return archive.get("/system").ok
        except requests.ConnectionError:
            return False

    try:
        until(answers, "Orthanc")
        for case, number in SERIES.items():
            volume = read_volume(tmp_path / f"scans/{case}.nii.gz")
            for k in range(3):
                image = dicoms.image(np.maximum(volume.voxels[:, :, k], -1024), volume.grid, k, number)
                ok(archive.post("/instances", data=dicoms.write(image, tmp_path / f"dicom/{case}/{k}").read_bytes()))
        yield archive
    finally:
        archive.kill()


def segs(orthanc):
    return orthanc.post("/tools/find", json={"Level": "Instance", "Query": {"Modality": "SEG"}}).json()


def test_a_series_is_labelled_stored_as_a_seg_and_supports_the_next(orthanc, tmp_path):
    environment = {
        "MONAI_LABEL_DATASTORE_USERNAME": LOGIN[0],
        "MONAI_LABEL_DATASTORE_PASSWORD": LOGIN[1],
        "MONAI_LABEL_DATASTORE_CACHE_PATH": str(tmp_path / "study"),
    }
    with running(tmp_path, studies=f"{orthanc.url}/dicom-web", environment=environment) as server:
        taken = ok(server.post(f"{API}/next")).json()
        assert taken["case"] == UID["a"]
        scan = read_volume(server.download(f"{API}/cases/{UID['a']}/image", taken["file"]))
        series = read_volume(tmp_path / "dicom/a")
        assert scan.grid.matches(series.grid) and np.array_equal(scan.voxels, series.voxels)

        ok(server.submit(UID["a"], "truth/a.seg.nrrd"))
        (stored,) = segs(orthanc)
        seg = pydicom.dcmread(io.BytesIO(orthanc.get(f"/instances/{stored}/file").content))
        assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == UID["a"]
        assert (seg.SegmentSequence[0].SegmentLabel, seg.pixel_array.sum()) == (LUNG, lung(tmp_path, "a").sum())

        assert ok(server.post("/activelearning/most_doubtful", json={})).json()["id"] == UID["b"]
        _, report, path = server.run(case=UID["b"], slices=[1, 1])
        assert list(report["provenance"]["supports"]) == [UID["a"]]
        assert dice(lung(tmp_path, "b", path)[..., 1], lung(tmp_path, "b")[..., 1]) > 0.8
        assert dicoms.PATIENT_ID not in json.dumps(report)

        # Another program deletes that SEG, and stores one for the other series through the proxy.
        ok(orthanc.delete(f"/instances/{stored}"))
        series = read_volume(tmp_path / "dicom/b")
        write_segmentation(read_segmentation(tmp_path / "truth/b.seg.nrrd", series), tmp_path / "seg.dcm", series)
        part = b"--edge\r\nContent-Type: application/dicom\r\n\r\n%b\r\n--edge--\r\n"
        kind = {"Content-Type": 'multipart/related; type="application/dicom"; boundary=edge'}
        body = part % (tmp_path / "seg.dcm").read_bytes()
        ok(server.post("/proxy/dicom/stow/studies", data=body, headers=kind, auth=LOGIN))
        assert ok(server.get(f"{API}/capabilities")).json()["labelled"] == 1
        refused(server.get(f"{API}/cases/{UID['a']}/label"), 404)
        label = server.download(f"{API}/cases/{UID['b']}/label")
        assert np.array_equal(lung(tmp_path, "b", label), lung(tmp_path, "b"))

        orthanc.kill()
        assert "archive gives no answer" in refused(server.submit(UID["a"], "drawn/a.seg.nrrd", base_version=1), 502)
        assert ok(server.get(f"{API}/cases/{UID['a']}")).json()["version"] == 1
        ok(server.get("/info/"))
        assert LOGIN[1] not in server.log()
