"""Sentence embeddings."""

import threading
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from cachetools import LRUCache
from numpy.typing import NDArray

from segbanana.models.weights import TOKENIZER, Weights, find_weights, loading, require_all

MOST_TOKENS, BATCH, MOST_KEPT = 64, 128, 8192


class TextModel:
    """On the CPU: it is small, and a request should be read alike on every machine."""

    def __init__(self, weights: Weights) -> None:
        from transformers import AutoModel, AutoTokenizer

        self.weights = weights
        with loading(weights, "a text embedding model"):
            self._tokenizer = AutoTokenizer.from_pretrained(weights.folder)
            model, info = AutoModel.from_pretrained(weights.folder, output_loading_info=True, dtype=torch.float32)
            require_all(info)
        self._model = model.eval().requires_grad_(False)
        self._kept: LRUCache[str, NDArray[np.float32]] = LRUCache(MOST_KEPT)
        self._lock = threading.Lock()

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """[text, channel], each of length one."""
        with self._lock:
            found = {text: self._kept[text] for text in texts if text in self._kept}
            new = sorted(set(texts) - found.keys(), key=lambda text: (len(text), text))
            for start in range(0, len(new), BATCH):
                found |= zip(new[start : start + BATCH], self._encode(new[start : start + BATCH]), strict=True)
            self._kept.update(found)
        return np.stack([found[text] for text in texts])

    @torch.inference_mode()
    def _encode(self, texts: list[str]) -> NDArray[np.float32]:
        batch = self._tokenizer(texts, padding=True, truncation=True, max_length=MOST_TOKENS, return_tensors="pt")
        summed = (self._model(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(dim=1)
        return np.asarray(torch.nn.functional.normalize(summed, dim=1).numpy())


@lru_cache(maxsize=1)
def load_text_model(source: str) -> TextModel:
    return TextModel(find_weights(source, TOKENIZER))
