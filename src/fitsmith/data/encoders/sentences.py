"""Sentence encoders (Reimers and Gurevych, 2019): a tokenizer, and a graph for onnxruntime."""

import json
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from fitsmith.data.encoders.bert import bert_graph, is_plain_bert
from fitsmith.data.encoders.embedding import Batch, session_of
from fitsmith.runtime.downloads import MissingFile, ModelDownload
from fitsmith.runtime.extras import needs_extra

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
LIBRARIES = ("huggingface_hub", "safetensors", "tokenizers")
"""Those of the text extra. Predicting needs only the last."""
BATCH_TOKENS = 384
"""A larger batch leaves the processor's cache, and is no quicker."""
MOST_TOKENS = 256
"""Read from each text. Sentence encoders are not trained on longer ones."""
_TOKENIZER, _CONFIG, _WEIGHTS = "tokenizer.json", "config.json", "model.safetensors"
_GRAPHS = ("onnx/model.onnx", "model.onnx")
_CHARACTERS_PER_TOKEN = 10
"""More than any prose has. A long text is cut before it is tokenised."""


class EncoderDownload(ModelDownload):
    """A BERT model's own weights if it has them, since those are quantised. Otherwise its ONNX."""

    extra = "text"

    def collect(self) -> None:
        self.require(_TOKENIZER)
        is_bert = self._has(_CONFIG) and is_plain_bert(_config(self._found))
        if not any(map(self._has, (_WEIGHTS, *_GRAPHS) if is_bert else _GRAPHS)):
            raise MissingFile(f"neither a model.onnx nor a BERT model's {_WEIGHTS} could be had")

    def _has(self, name: str) -> bool:
        with suppress(MissingFile):
            return self.find(name) is not None
        return False


def read_encoder(name: str, files: dict[str, Path]) -> dict[str, Any]:
    """What a model file holds of an encoder: data, and no code."""
    config = _config(files)
    if _WEIGHTS in files:
        with needs_extra("text", "A pretrained text encoder"):
            from safetensors.numpy import load_file
        graph = bert_graph(config, load_file(files[_WEIGHTS]))
    else:
        graph = next(files[each] for each in _GRAPHS if each in files).read_bytes()
    # RoBERTa and its kin keep two positions for padding.
    most = min(config.get("max_position_embeddings", 512) - 2, MOST_TOKENS)
    tokenizer = files[_TOKENIZER].read_bytes()
    return {"name": name, "graph": graph, "tokenizer": tokenizer, "max_tokens": most}


class SentenceEncoder:
    """Gives the mean of a text's token vectors. Only texts of one length share a batch.

    That wastes no time on padding, and keeps each text's vector the same in any company.
    """

    def __init__(self, state: dict[str, Any]) -> None:
        self._max_tokens = state["max_tokens"]
        self._tokenizer = _tokenizer(state["tokenizer"], self._max_tokens)
        self._session, self._mixes_rows = session_of(state["graph"]), _mixes_rows(state["graph"])

    def token_ids(self, text: str) -> list[int]:
        text = text[: _CHARACTERS_PER_TOKEN * self._max_tokens]
        # Half of a surrogate pair is no character, and the tokenizer would refuse the text.
        return self._tokenizer.encode(text.encode(errors="ignore").decode()).ids or [0]

    def batches(self, cells: np.ndarray) -> list[Batch]:
        ids = list(map(self.token_ids, cells))
        by_length: dict[int, list[int]] = {}
        for place, own in enumerate(ids):
            by_length.setdefault(len(own), []).append(place)
        batches = []
        for length, places in by_length.items():
            step = max(BATCH_TOKENS // length, 1)
            for first in range(0, len(places), step):
                some = places[first : first + step]
                batches.append((np.array(some), np.array([ids[place] for place in some])))
        return batches

    def encode(self, inputs: np.ndarray) -> np.ndarray:
        if self._mixes_rows and len(inputs) > 1:
            return np.concatenate([self.encode(row[None]) for row in inputs])
        known = {"input_ids": inputs, "attention_mask": np.ones_like(inputs)}
        outputs = self._session.run(
            {
                name: known.get(name, np.zeros_like(inputs)).astype(np.int64)
                for name in self._session.inputs
            }
        )
        vectors = outputs.get("sentence_embedding", next(iter(outputs.values())))
        return vectors.mean(axis=1) if vectors.ndim == 3 else vectors


def _config(files: dict[str, Path]) -> dict[str, Any]:
    return json.loads(files[_CONFIG].read_bytes()) if _CONFIG in files else {}


@lru_cache(maxsize=4)
def _mixes_rows(graph: bytes) -> bool:
    """Whether it was quantised in the usual way, with one scale for a whole batch."""
    return b"DynamicQuantizeLinear" in graph


@lru_cache(maxsize=4)
def _tokenizer(description: bytes, max_tokens: int) -> Any:
    with needs_extra("text", "A model with a pretrained text encoder"):
        from tokenizers import Tokenizer
    tokenizer = Tokenizer.from_buffer(description)
    tokenizer.no_padding()
    tokenizer.enable_truncation(max_tokens)
    return tokenizer
