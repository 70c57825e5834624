"""What the text model is asked about words that the vocabulary lacks. It is never asked for a side or a negation."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from segbanana.language.vocabulary import vocabulary

if TYPE_CHECKING:
    from segbanana.models.text import TextModel

# Cosines of the default model. The margins keep "the sac that holds bile" from being the liver.
DESCRIBES, DESCRIBES_MARGIN = 0.7, 0.08
RENAMES, RENAMES_MARGIN = 0.8, 0.1
LIKE, LIKE_MARGIN = 0.6, 0.1
_ANATOMY = ("structure", "finding", "part", "position", "group")


class Embedding:
    """Loads the model when it is first asked."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._model: TextModel | None = None

    @property
    def revisions(self) -> dict[str, str]:
        """Empty until the model has been asked."""
        return {self._model.weights.name: self._model.weights.revision} if self._model else {}

    def similarities(self, text: str, others: Sequence[str]) -> list[float]:
        from segbanana.models.text import load_text_model

        self._model = self._model or load_text_model(self._source)
        vectors = self._model.embed([text, *others])
        return [float(each) for each in vectors[1:] @ vectors[0]]

    def structure(self, text: str, *, described: bool) -> tuple[str, float] | None:
        """The structure that `text` clearly describes or renames. All compete, whether they are on offer or not."""
        known = vocabulary()
        if described:
            names = {words: term for term, words in known.descriptions.items()}
        else:
            names = {" ".join(key): each.value for key, each in known.meanings.items() if each.kind in _ANATOMY}
        best: dict[str, float] = {}
        for term, similarity in zip(names.values(), self.similarities(text, list(names)), strict=True):
            best[term] = max(best.get(term, -1), similarity)
        first, second = sorted(best, key=best.__getitem__, reverse=True)[:2]
        least, margin = (DESCRIBES, DESCRIBES_MARGIN) if described else (RENAMES, RENAMES_MARGIN)
        return (first, best[first]) if best[first] >= max(least, best[second] + margin) else None

    def only_describes(self, word: str) -> bool:
        """Whether a word beside a structure is clearly like "enlarged", and unlike any anatomy or negation."""
        risky = self._nearest(word, *_ANATOMY, "side", "not", "unwanted", "unsure")
        return self._nearest(word, "describes") >= max(LIKE, risky + LIKE_MARGIN)

    def may_matter(self, word: str, *, as_structure: bool) -> bool:
        """Whether a word away from any structure resembles a negation or, if asked, anatomy."""
        risky = self._nearest(word, "not", "unwanted", *(("structure", "finding") if as_structure else ()))
        return risky >= max(LIKE, self._nearest(word, "describes", "filler", "ask", "remark"))

    def _nearest(self, word: str, *kinds: str) -> float:
        words = [" ".join(key) for key, each in vocabulary().meanings.items() if each.kind in kinds]
        return float(np.max(self.similarities(word, words)))
