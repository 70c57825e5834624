"""Choose support slices that resemble the query and differ from one another."""

import sys
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from segbanana.agent.task import SupportSlice, Task
from segbanana.agent.tools import RetrievalRequest, SupportSets
from segbanana.settings import AgentSettings

Vectors = NDArray[np.float32]
SHORTLIST = 64
LEVEL_WEIGHT = 0.05
IN_DISTRIBUTION_ABOVE = 0.75
MOST_LIKENESS, USUAL_LIKENESS = 0.9, 0.75
"""Between two patients' most similar slices. The second stands in where there is only one support."""


def descriptor(patches: torch.Tensor) -> Vectors:
    """A unit vector of DINO's [channel, row, column] features, kept in place so that layout counts too."""
    pooled = functional.normalize(functional.adaptive_avg_pool2d(patches.float(), 6), dim=0)
    return functional.normalize(pooled.flatten(), dim=0).numpy()


def nearest(vectors: Vectors, query: Vectors, count: int) -> NDArray[np.int64]:
    """The rows with the largest inner product, best first."""
    count = min(count, len(vectors))
    if sys.platform == "darwin":  # FAISS and torch each bring an OpenMP runtime there, and together they crash
        return (torch.from_numpy(vectors) @ torch.from_numpy(query)).topk(count).indices.numpy()
    import faiss

    return np.asarray(faiss.knn(query[None], vectors, count, metric=faiss.METRIC_INNER_PRODUCT)[1][0])


def by_marginal_relevance(vectors: Vectors, relevance: Vectors, weight: float) -> list[int]:
    """Every row, in the order that maximal marginal relevance picks them."""
    between = vectors @ vectors.T
    order: list[int] = []
    for _ in range(len(vectors)):
        score = weight * relevance - (1 - weight) * (between[:, order].max(axis=1) if order else 0)
        score[order] = -np.inf
        order.append(int(score.argmax()))
    return order


def is_in_distribution(query: Vectors, supports: Vectors, cases: Sequence[object]) -> bool:
    """Whether some slice of the query is nearly as like the supports as they are like one another."""
    owners = np.array([str(case) for case in cases])
    some = np.unique(owners)[:8]
    among = [(supports[owners == case] @ supports[owners != case].T).max() for case in some if len(some) > 1]
    usual = min(float(np.median(among)), MOST_LIKENESS) if among else USUAL_LIKENESS
    return bool((query @ supports.T).max() >= IN_DISTRIBUTION_ABOVE * usual)


class NeighbourRetriever:
    """Without labelled cases, the only supports are the scan's own slices."""

    def retrieve(self, requests: Sequence[RetrievalRequest]) -> list[SupportSets]:
        return [
            tuple(request.task.neighbours[n :: request.sets] or request.task.neighbours for n in range(request.sets))
            for request in requests
        ]


class SliceRetriever:
    """Empty slices stay in the pool: they are what teaches "not here"."""

    def __init__(
        self,
        examples: Sequence[SupportSlice],
        vectors: Vectors,
        describe: Callable[[Sequence[Task]], Sequence[Vectors]],
        settings: AgentSettings,
    ) -> None:
        self._examples, self._vectors, self._describe, self._settings = examples, vectors, describe, settings

    def retrieve(self, requests: Sequence[RetrievalRequest]) -> list[SupportSets]:
        by_looks = self._examples and self._settings.retrieval
        looks = self._describe([request.task for request in requests]) if by_looks else [None] * len(requests)
        return [self._sets(request, query) for request, query in zip(requests, looks, strict=True)]

    def _sets(self, request: RetrievalRequest, query: Vectors | None) -> SupportSets:
        task, each = request.task, self._settings.supports_each
        ranked = self._ranked(task, query)
        ranked.sort(key=lambda example: example in request.used)
        sets = []
        for n in range(request.sets):
            # Dealt in turn, so that every candidate gets one of the best and no two get the same.
            own = task.neighbours[n :: request.sets] or task.neighbours
            chosen = [*own, *(ranked[n :: request.sets] or ranked)[: max(each - len(own), 1)]]
            for label in task.labels:
                if not any(label in example.masks for example in chosen):
                    knowing = [e for e in (*task.neighbours, *ranked, *self._examples) if label in e.masks]
                    chosen += knowing[:1]
            sets.append(tuple(chosen))
        return tuple(sets)

    def _ranked(self, task: Task, query: Vectors | None) -> list[SupportSlice]:
        if query is None:
            shuffled = np.random.default_rng(task.index).permutation(len(self._examples))
            return [self._examples[n] for n in shuffled[:SHORTLIST]]
        rows = nearest(self._vectors, query, SHORTLIST)
        found, vectors = [self._examples[row] for row in rows], self._vectors[rows]
        apart = np.abs([example.view.level(example.index) - task.view.level(task.index) for example in found])
        order = by_marginal_relevance(vectors, vectors @ query - LEVEL_WEIGHT * apart, self._settings.relevance)
        return [found[n] for n in order]
