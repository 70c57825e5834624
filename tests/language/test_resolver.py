"""Requests that are not the benchmark's, on label sets as people name them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from segbanana import Settings, UnclearTarget
from segbanana.imaging.windowing import Window
from segbanana.language.embedding import Embedding
from segbanana.language.offer import entries_of
from segbanana.language.resolver import Resolver
from segbanana.language.viewing import Scan
from segbanana.language.vocabulary import vocabulary

LEFT_LOBES = "lung_upper_lobe_left lung_lower_lobe_left"
RIGHT_LOBES = "lung_upper_lobe_right lung_middle_lobe_right lung_lower_lobe_right"
BODY = f"""liver spleen kidney_left kidney_right kidney_cyst_left urinary_bladder gallbladder aorta {LEFT_LOBES}
{RIGHT_LOBES} rib_left_4 rib_left_5 rib_right_4 vertebrae_L1 vertebrae_T2 iliac_artery_left iliac_vena_left
heart_ventricle_left heart_myocardium portal_vein_and_splenic_vein""".split()
PLAN = ["Parotid_L", "Parotid_R", "OpticNrv_L", "OpticNrv_R", "SpinalCord", "SpinalCord_PRV", "Glnd_Submand_L"]
PLAN += ["Lungs", "PTV_7000", "PTV_5600", "Cavity_Oral"]
CT = Scan("CT", is_hounsfield=True)
TEXT = Embedding(Settings().models.text)


def resolved(request, labels=BODY, scan=CT, text=None):
    return Resolver(request, labels, scan, None, text).resolve()


@pytest.mark.parametrize(
    ("request_", "labels"),
    [
        ("rt kidny", "kidney_right"),
        ("Lt. kidney & spleen.", "kidney_left spleen"),
        ("kidney left and right", "kidney_left kidney_right"),
        ("L/R kidneys", "kidney_left kidney_right"),
        ("kidneys except the right", "kidney_left"),
        ("DON'T do the liver, only the spleen", "spleen"),
        ("spleen, liver not needed", "spleen"),
        ("spleen: yes, liver: no", "spleen"),
        ("not only the liver but also the spleen", "liver spleen"),
        ("liver but not spleen or aorta", "liver"),
        ("left renal cyst", "kidney_cyst_left"),
        ("bladder", "urinary_bladder"),
        ("gal bladder", "gallbladder"),
        ("left lung", LEFT_LOBES),
        ("lungs", f"{LEFT_LOBES} {RIGHT_LOBES}"),
        ("lungs without the left upper lobe", f"lung_lower_lobe_left {RIGHT_LOBES}"),
        ("RML", "lung_middle_lobe_right"),
        ("upper lobes", "lung_upper_lobe_left lung_upper_lobe_right"),
        ("upper and lower lobe of the left lung", LEFT_LOBES),
        ("left ribs", "rib_left_4 rib_left_5"),
        ("right 4th rib", "rib_right_4"),
        ("The aorta is normal, with no wall thickening or plaque.", "aorta"),
        ("L1", "vertebrae_L1"),
        ("T2 vertebra", "vertebrae_T2"),
        ("left iliac vein", "iliac_vena_left"),
        ("LV", "heart_ventricle_left"),
        ("LV myocardium", "heart_myocardium"),
        ("splenic and portal veins", "portal_vein_and_splenic_vein"),
        ("The spleen is not enlarged.", "spleen"),
        ("The liver is enlarged and the spleen is small.", "liver spleen"),
        ("s/p right nephrectomy, left kidney please", "kidney_left"),
        ("Fatty liver, 18.5 cm, without a mass", "liver"),
        ("kidneys and the left ribs", "kidney_left kidney_right rib_left_4 rib_left_5"),
        ("left ribs, both kidneys and liver", "rib_left_4 rib_left_5 kidney_left kidney_right liver"),
        ("left ribs 4 and 5", "rib_left_4 rib_left_5"),
        ("kidneys but the left", "kidney_right"),
        ("kidneys except the kidney on the left", "kidney_right"),
        ("kidneys but only the left", "kidney_left"),
        ("left lung without the lower lobes", "lung_upper_lobe_left"),
        ("The left kidney and the right kidney are normal.", "kidney_left kidney_right"),
        ("The spleen is enlarged. Segment the spleen.", "spleen"),
        ("Segment the liver. Spleen too.", "liver spleen"),
        ("Liver: enlarged. Spleen: normal.", "liver spleen"),
        ("gallbladder in the RUQ", "gallbladder"),
    ],
)
def test_the_vocabulary_reads(request_, labels):
    assert set(resolved(request_).task.labels) == set(labels.split())


@pytest.mark.parametrize(
    ("request_", "labels"),
    [
        ("optic nerves", {"OpticNrv_L", "OpticNrv_R"}),
        ("the cord", {"SpinalCord"}),
        ("left submandibular gland", {"Glnd_Submand_L"}),
        ("mouth", {"Cavity_Oral"}),
        ("all PTVs", {"PTV_7000", "PTV_5600"}),
        ("ptv 7000", {"PTV_7000"}),
        ("everything but the PTVs and the lungs", set(PLAN) - {"Lungs", "PTV_7000", "PTV_5600"}),
    ],
)
def test_radiotherapy_names(request_, labels):
    assert set(resolved(request_, PLAN).task.labels) == labels


@pytest.mark.slow
@pytest.mark.parametrize(
    "request_",
    [
        *("the organ that detoxifies", "liver is pointless, do spleen", "the kidney, right?"),
        *("kidney", "lung", "left rib", "light kidney", "lift kidney", "left right kidney", "kidney, image left"),
        *("right renal cyst", "renal cysts", "left liver", "right iliac vein", "both kidney and spleen"),
        *("The kidney is displaced to the left", "The kidneys are small on the left", "right kidney, left spleen"),
        *("left kidney, I mean right", "left kidney, no, right kidney", "no liver, spleen", "not without the liver"),
        *("everything exept the liver", "all -liver", "everything - liver", "!liver", "liver but not", "non liver"),
        *("kein liver", "never segment the liver", "do not bother to segment the liver", "liver is not needed"),
        *("I don't want you to segment the liver", "no splenomegaly", "The spleen has been removed", "liver or spleen"),
        *("liver and zorblax", "liver sarcoid", "hepatoma", "liver dome", "liver without its dome", "accessory spleen"),
        *("liver without the tumour", "The liver shows a 3 cm mass.", "liver with the spleen", "thoracic aorta"),
        *(
            "aorta above the diaphragm",
            "aorta from T2 to L1",
            "portal vein",
            "L2",
            "heart",
            "ileum",
            "all three kidneys",
        ),
        *("liver on MRI", "liver, PET window", "liver, not in lung window", "liver, lung and bone windows", "", "?"),
        *("liver segment 7", "2 cm of the aorta", "liver with a 5 mm margin", "liver + 5 mm", "liver, slices 3 to 9"),
    ],
)
def test_what_could_mean_two_things_or_is_not_on_offer_gets_a_question(request_):
    with pytest.raises(UnclearTarget) as raised:
        print(resolved(request_, text=TEXT))
    assert set(raised.value.candidates) <= set(BODY)
    assert raised.value.candidates
    assert len(str(raised.value).splitlines()) == 2


@pytest.mark.parametrize(
    "request_",
    [
        # A side may reach along the list.
        *("kidneys and lungs on the left", "kidneys and lungs, not the right", "left ribs and lungs"),
        *("ribs 4 and 5 on the left", "left 4th and 5th ribs", "left upper lobe and lower lobes"),
        # A "but" or an "except" may not rule out.
        *("kidneys but left only", "kidneys but the liver too", "Both kidneys enhance, while the left is atrophic"),
        *("kidneys, but right kidney is normal", "kidneys but left enlarged", "Kidneys unremarkable except the left"),
        *("spleen no liver yes", "right kidney: no left kidney: yes", "liver and the missing left kidney"),
        # One phrase may narrow another, or only comment.
        *("kidneys, just the left kidney", "lungs, upper lobes only", "LV (myocardium)", "kidneys, the left is fine"),
        *("The right kidney is normal, segment the left.", "Segment the liver. The spleen is normal."),
        "left kidney. The right kidney is normal.",
        # A range, a word that may not be a side, and groups that names do not settle.
        *("left ribs 4 to 5", "get the kidney right", "only kidneys left", "kidneys left to do"),
        *("LUQ organs", "enlarged organs", "paired organs", "left-sided organs"),
    ],
)
def test_phrases_that_may_limit_each_other_get_a_question(request_):
    with pytest.raises(UnclearTarget):
        print(resolved(request_))


def test_a_side_may_reach_a_label_that_holds_both():
    with pytest.raises(UnclearTarget, match="limited to a side"):
        resolved("left parotid and lung", PLAN)
    assert resolved("left parotid and both lungs", PLAN).task.labels == ("Parotid_L", "Lungs")


def test_a_missing_side_offers_just_the_two():
    with pytest.raises(UnclearTarget, match="which side") as raised:
        resolved("the kidney")
    assert raised.value.candidates == ("kidney_left", "kidney_right")


@pytest.mark.parametrize("request_", ["left lung", "lungs but not the right one"])
def test_a_side_of_a_label_that_holds_both_is_in_the_task(request_):
    task = resolved(request_, PLAN).task
    assert (task.labels, task.halved, task.sides) == (("Lungs",), ("Lungs",), {"Lungs": "left"})
    assert not resolved("left and right lung", PLAN).task.halved
    assert "rules out the right side of Lungs" in resolved("lungs except the right", PLAN).rationale[1]


def test_what_is_ruled_out_need_not_be_on_offer_unless_it_lies_inside():
    assert resolved("heart but not the liver", ["heart"]).task.labels == ("heart",)
    with pytest.raises(UnclearTarget, match="cannot be taken out of heart"):
        resolved("heart without the left atrium", ["heart"])


def test_negation_holds_for_the_new_names_of_a_hosted_engine():
    task = Resolver("both kidneys but not the left, nor the liver", [], CT).resolve(hosted=True).task
    assert (task.labels, task.excluded) == (("right kidneys",), ("left kidneys",))
    with pytest.raises(UnclearTarget):
        Resolver("the lungs without the left upper lobe", [], CT).resolve(hosted=True)


def test_a_lone_label_belongs_to_the_only_organ():
    assert resolved("hepatic mass", ["liver", "cancer"]).task.labels == ("cancer",)
    with pytest.raises(UnclearTarget):
        resolved("renal mass", ["liver", "cancer"])


@pytest.mark.parametrize(
    ("words", "window"), [("in lung window", Window(-1350, 150)), ("W300 L-50", Window(-200, 100)), ("on CT", None)]
)
def test_a_window_needs_hounsfield_units(words, window):
    task = resolved(f"liver {words}").task
    assert (task.labels, task.window, task.modality) == (("liver",), window, "CT")
    with pytest.raises(UnclearTarget, match=r"Hounsfield|is MR"):
        resolved(f"liver {words}", scan=Scan("MR"))


@pytest.mark.slow
def test_the_text_model_reads_a_description_but_picks_no_side_and_no_neighbour():
    found = resolved("the bone that we chew with", ["Bone_Mandible", "Lips"], text=TEXT)
    assert (found.task.labels, found.sources) == (("Bone_Mandible",), ("text model",))
    with pytest.raises(UnclearTarget, match="which side"):
        resolved("the organ that filters blood into urine", text=TEXT)
    with pytest.raises(UnclearTarget):
        resolved("the organ that stores urine", ["liver", "kidneys"], text=TEXT)


def test_the_vocabulary_refers_only_to_its_own_terms():
    known = vocabulary()
    used = {*known.paired, *known.descriptions, *known.contains}
    used |= {term for terms in (*known.members.values(), *known.contains.values()) for term in terms}
    assert used <= known.kinds.keys()
    assert all(entries_of(term)[0].terms == {term} for term, kind in known.kinds.items() if kind == "structure")


WORDS = """left right kidney kidneys liver not but and or , . ( ) : all both with only is that organ 4 lobe zzz no
renal vein"""


@pytest.mark.slow
@given(st.lists(st.lists(st.sampled_from(WORDS.split()), max_size=8), min_size=12, max_size=12), st.text(max_size=30))
def test_no_text_crashes_it_or_gets_a_side_that_it_does_not_state(requests, noise):
    for request in (noise, *map(" ".join, requests)):
        try:
            labels = resolved(request, ["liver", "left kidney", "right kidney"]).task.labels
        except UnclearTarget:
            continue
        if ("left kidney" in labels) != ("right kidney" in labels):
            assert "left" in request or "right" in request
