"""Each release's scene and scripts, in today's module."""

import numpy as np
from application import slicer

from released import surface
from released.releases import each_release, read

pytestmark = each_release


def test_the_logic_keeps_its_methods(app, fake, release):
    assert surface.broken(read(release / "surface.json")["slicer_logic"], surface.slicer_logic()) == []
    task = app.panel.logic.connect(fake.url)
    assert (task.wait()["api"], task.done, task.result["api"], task.error, bool(task.warning)) == (
        1,
        True,
        1,
        None,
        False,
    )


def test_a_scene_keeps_its_segments_diagnosis_locks_and_marks(app, fake, release):
    known, logic = read(release / "known.json")["scene"], app.panel.logic
    slicer.util.loadScene(str(release / "scene.mrb"))
    app.until(lambda: app.panel.review.diagnosis or app.panel.message.text, 30)
    assert app.panel.message.text == ""
    volume, node = app.panel.inputs.volume.currentNode(), app.panel.inputs.segmentation.currentNode()
    before = {name: app.voxels(volume, node, name) for name in known["voxels"]}
    assert {name: surface.runs(voxels) for name, voxels in before.items()} == known["voxels"]
    assert surface.diagnosis(logic.diagnosis(volume, node)) == known["diagnosis"]

    logic.refine(volume, node).wait()
    job = fake.jobs[0]
    assert [(click["ijk"], click["positive"]) for click in job["clicks"]] == [([10, 14, 3], True), ([17, 5, 3], False)]
    assert job["boxes"] == [{"label": "spleen", "first": [17, 9, 1], "last": [27, 21, 4]}]
    for name, locked in {"liver": [2, 4], "spleen": [4]}.items():
        assert np.array_equal(fake.drawn[0][name].T, before[name] * np.isin(np.arange(6), locked)[:, None, None])
        assert np.array_equal(app.voxels(volume, node, name)[locked], before[name][locked])
