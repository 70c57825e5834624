from dataclasses import replace

import pytest

from phantoms import patient
from segbanana import segment
from segbanana.models.fitted.folder import read_model


@pytest.mark.slow
def test_free_text_chooses_among_a_models_labels(model):
    fitted = read_model(model)
    names = {"bright": "liver", "dark": "left kidney"}
    labels = tuple(each.model_copy(update={"name": names[each.name]}) for each in fitted.manifest.labels)
    fitted = replace(fitted, manifest=fitted.manifest.model_copy(update={"labels": labels}))
    report = segment(patient(4)[0], model=fitted, target="everything except the hepatic parenchyma").report
    assert (report["labels"], report["target"]["task"]["excluded"]) == ({"left kidney": 7}, ["liver"])
    assert report["volumes_ml"]["left kidney"] > 0
