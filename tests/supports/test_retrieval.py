import sys

import numpy as np

from segbanana import Settings
from segbanana.agent.task import SupportSlice, Task
from segbanana.agent.tools import RetrievalRequest
from segbanana.datasets.retrieval import SliceRetriever, by_marginal_relevance, nearest
from segbanana.imaging.crop import Crop
from segbanana.imaging.view import View

VIEW = View(np.zeros((1, 4, 4)), Crop.whole((4, 4), (1, 1)), 1, range(1))


def unit(*degrees):
    return np.array([(np.cos(a), np.sin(a)) for a in np.radians(degrees)], dtype=np.float32)


def retrieve(examples, labels=("a",), used=(), **agent):
    vectors = unit(*range(0, 8 * len(examples), 8))
    retriever = SliceRetriever(examples, vectors, lambda tasks: vectors[: len(tasks)], Settings(agent=agent).agent)
    (sets,) = retriever.retrieve([RetrievalRequest(Task(VIEW, 0, labels), 2, used)])
    return [[example.case for example in each] for each in sets]


def examples(*labels):
    return [SupportSlice(str(n), VIEW, 0, dict.fromkeys(known)) for n, known in enumerate(labels)]


def test_the_search_without_faiss_finds_the_same_neighbours(monkeypatch):
    vectors = np.random.default_rng(0).normal(size=(200, 16)).astype(np.float32)
    expected = np.argsort(-vectors @ vectors[3])[:9].tolist()
    assert nearest(vectors, vectors[3], 9).tolist() == expected
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setitem(sys.modules, "faiss", None)
    assert nearest(vectors, vectors[3], 9).tolist() == expected


def test_marginal_relevance_passes_over_a_near_copy():
    vectors = unit(30, 31, -33)
    assert by_marginal_relevance(vectors, vectors @ unit(0)[0], 1.0) == [0, 1, 2]
    assert by_marginal_relevance(vectors, vectors @ unit(0)[0], 0.8) == [0, 2, 1]


def test_each_candidate_and_each_round_gets_other_supports():
    pool = examples(*"a" * 10)
    assert retrieve(pool, supports_each=2) == [["0", "2"], ["1", "3"]]
    assert retrieve(pool, used=tuple(pool[:4]), supports_each=2) == [["4", "6"], ["5", "7"]]


def test_every_set_has_a_slice_that_knows_each_label():
    assert retrieve(examples("a", "a", "a", "a", "ab"), ("a", "b"), supports_each=1) == [["0", "4"], ["1", "4"]]
