import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from segbanana import InputError, Settings, UnclearTarget
from segbanana.cli.main import app
from segbanana.language.embedding import Embedding
from segbanana.language.learning import Episode, learn
from segbanana.language.resolver import Resolver
from segbanana.language.skills import MOST_SKILLS, Skill, editing, read_bank
from segbanana.language.viewing import Scan

LABELS = ["liver", "spleen", "left kidney", "right kidney", "left ventricle", "right ventricle"]


def teach(bank, request, *meant, dice=0.9, source="a", trusted=True):
    return learn(
        bank, Episode(request, LABELS, Scan(), meant, lambda x: dice * (set(x) == set(meant)), source, trusted)
    )


def labels(bank, request, text=None):
    return set(Resolver(request, LABELS, Scan(), bank, text).resolve().task.labels)


def skills(*arguments):
    return CliRunner().invoke(app, ["skills", *map(str, arguments)])


def test_a_skill_renames_a_phrase_and_leaves_side_and_negation_to_the_request():
    teach(bank := read_bank(), "liver and the left niere", "liver", "left kidney")
    assert [(each.aliases, each.labels, each.gain) for each in bank.skills] == [(["niere"], ["left kidney"], 0.9)]
    assert labels(bank, "rt niere") == labels(bank, "kidneys, not the left nieer") == {"right kidney"}
    with pytest.raises(UnclearTarget, match="which side"):
        labels(bank, "niere")


@pytest.mark.parametrize(
    ("request_", "meant", "dice"),
    [
        ("milz", "spleen", 0.4),
        ("splenic", "spleen", 0.9),
        ("kidney", "left kidney", 0.9),
        ("ventricle", "left ventricle", 0.9),
        ("right niere", "left kidney", 0.9),
        ("right kammer", "left ventricle", 0.9),
        ("not milz", "spleen", 0.9),
        ("liver", "spleen", 0.9),
    ],
)
def test_nothing_is_learned_from_a_poor_result_or_a_needless_or_unsafe_skill(request_, meant, dice):
    teach(bank := read_bank(), request_, meant, dice=dice)
    assert not bank.skills


def test_a_singular_gets_no_sides_from_the_skill_of_its_plural():
    teach(bank := read_bank(), "nieren", "left kidney", "right kidney")
    assert labels(bank, "nieren") == {"left kidney", "right kidney"}
    assert labels(bank, "left niere") == {"left kidney"}
    with pytest.raises(UnclearTarget, match="which side"):
        labels(bank, "niere")


def test_a_skill_whose_label_is_not_on_offer_is_named_as_the_cause():
    (bank := read_bank()).skills.append(Skill(aliases=["leber"], labels=["hepar magnum"]))
    with pytest.raises(UnclearTarget, match='"leber" means "hepar magnum", which is not on offer'):
        labels(bank, "leber")


@pytest.mark.parametrize(("wording", "warned"), [("left niere", False), ("linke niere", True), ("not leber", True)])
def test_adding_a_wording_that_cannot_work_says_so(tmp_path, wording, warned):
    result = skills("add", wording, "--label", "left kidney", "--skills", tmp_path / "bank.json")
    assert (result.exit_code, "still gets a question" in " ".join(result.stderr.split())) == (0, warned)


def test_duplicates_merge_and_one_source_counts_once():
    bank = read_bank()
    for request, source in (("milzorgan", "a"), ("milzorgan", "a"), ("milzorgn", "b")):
        teach(bank, request, "spleen", source=source)
    assert [(each.aliases, each.gain) for each in bank.skills] == [(["milzorgan", "milzorgn"], 1.8)]


def test_a_skill_that_loses_more_than_it_gained_is_replaced():
    teach(bank := read_bank(), "milz", "liver")
    teach(bank, "milz", "spleen", source="b")
    assert [each.labels for each in bank.skills] == [["spleen"]]


def test_the_cap_drops_the_least_useful_and_nothing_that_a_person_wrote():
    bank = read_bank()
    bank.skills = [Skill(aliases=[f"w{n}"], labels=["liver"], kind="x", gain=1.0 + n) for n in range(MOST_SKILLS)]
    bank.skills.append(Skill(aliases=["leber"], labels=["liver"], loss=1.0))
    bank.prune()
    assert (len(bank.skills), bank.skills[0].aliases, bank.skills[-1].aliases) == (MOST_SKILLS, ["w1"], ["leber"])
    with pytest.raises(UnclearTarget):
        labels(bank, "leber")


@pytest.mark.slow
def test_retrieval_finds_an_alias_in_other_words():
    bank, text = read_bank(), Embedding(Settings().models.text)
    bank.skills = [Skill(aliases=[each], labels=["spleen"]) for each in ("blood filter", "a", "b", "c")]
    assert [len(near := bank.retrieve("blood filters", text.similarities)), near[0][1]] == [3, "blood filter"]
    assert labels(bank, "filtering blood", text) == {"spleen"}
    with pytest.raises(UnclearTarget):
        labels(bank, "water filter", text)


def test_writers_lose_nothing_of_each_others(tmp_path):
    def add(number):
        with editing(tmp_path / "skills.json") as bank:
            bank.skills.append(Skill(aliases=[f"w{number}"], labels=["liver"]))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, range(24)))
    assert len(read_bank(tmp_path / "skills.json").skills) == 24


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"version": 1, "skills": [},', "line 1"),
        ("", "not valid JSON"),
        ('{"version": 2, "skills": []}', "newer"),
        ('{"version": 1, "skills": [{"aliases": ["a"], "label": ["b"]}]}', "skills no. 1, label"),
    ],
)
def test_a_broken_bank_is_explained_and_never_replaced(tmp_path, content, cause):
    (path := tmp_path / "skills.json").write_text(content)
    run = skills("add", "milz", "--label", "spleen", "--skills", path)
    assert (run.exit_code, path.read_text()) == (2, content)
    assert cause in run.stderr
    with pytest.raises(InputError):
        read_bank(path)


def test_users_add_list_and_remove(tmp_path):
    bank = ("--skills", path := tmp_path / "mine.json")
    assert skills("add", "Milz", "rate", "--label", "liver", *bank).exit_code == 0
    assert skills("add", "milz", "--label", "spleen", *bank).exit_code == 0
    assert '"milz" -> "spleen"' in skills("list", *bank).stdout
    assert labels(read_bank(path), "the Milz") == {"spleen"}
    assert [skills("remove", "rate", *bank).exit_code for _ in range(2)] == [0, 2]
    assert [each["aliases"] for each in json.loads(path.read_text())["skills"]] == [["milz"]]
