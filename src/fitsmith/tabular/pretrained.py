"""Whether a fit uses a pretrained encoder and for how long, and for text, which one and where."""

import math
import os
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from fitsmith.data import Schema
from fitsmith.data.encoders.embedding import embed, seconds_for
from fitsmith.data.encoders.sentences import (
    BATCH_TOKENS,
    ENGLISH,
    LIBRARIES,
    MULTILINGUAL,
    EncoderDownload,
    SentenceEncoder,
    read_encoder,
)
from fitsmith.data.features import State
from fitsmith.data.features.text import is_unspaced
from fitsmith.evaluation.problem import Problem
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.downloads import ModelDownload, is_folder
from fitsmith.runtime.extras import needs_extra

SWITCH = "FITSMITH_TEXT_ENCODER"
"""The environment variable that replaces the default encoders: with a name, a folder or `none`."""
_FEWEST_TEXTS, _FEWEST_WORDS, _FEWEST_UNSPACED = 50, 5, 10
"""Of prose: different texts, and the median one's words, or its characters if it has no spaces."""
_DISTINCT_SHARE = 0.3
"""Different texts for each row. With fewer, each has rows enough to be learned as a category."""
_FOREIGN_LETTERS = 0.005
"""The share of letters outside ASCII. German and Spanish have three times this."""
_SAMPLED_TEXTS = 200
_WAITING_SHARE, _PLANNED_SHARE, LAST_SHARE = 0.3, 0.55, 0.7
"""Of the budget: by when the download must end, encoding should end, and it is given up."""
_UNTIMED_SECONDS = 3600
"""What encoding may take without a time budget."""
_FEWEST_TOKENS = 32
"""Texts are cut to fit the budget, but no shorter than this."""
_QUICKEST = {ENGLISH: (1.0, 4e-5), MULTILINGUAL: (3.0, 8e-5)}
"""Seconds to load, and for each token, on a fast core. If that is too slow, nothing is fetched."""
_CHARACTERS_PER_TOKEN = 4
Download = TypeVar("Download", bound=ModelDownload)


class Unusable(Exception):
    """Says why the fit goes on without the encoder."""


class Encoding:
    """The `pretrained` parameter, checked."""

    def __init__(self, pretrained: Any, switch: str) -> None:
        is_flag = isinstance(pretrained, bool | np.bool_)
        if not is_flag and not (isinstance(pretrained, str | os.PathLike) and pretrained):
            raise ValueError(
                f"pretrained must be True, False, or a model's name or folder; got {pretrained!r}."
            )
        self.is_asked = not is_flag
        self.source = (os.environ.get(switch) or None) if is_flag else pretrained
        self.is_on = self.is_asked or (bool(pretrained) and self.source != "none")

    @staticmethod
    def awaited(download: Download, budget: Budget) -> Download:
        download.wait(budget, _WAITING_SHARE)
        if not download.ended.is_set():
            raise Unusable(f"{download.name} was not downloaded in time")
        return download


class TextEncoding(Encoding):
    def __init__(self, pretrained: Any) -> None:
        super().__init__(pretrained, SWITCH)
        self.is_on &= self.is_asked or all(map(find_spec, LIBRARIES))
        if self.is_asked:
            with needs_extra("text", "A pretrained text encoder"):
                import_module("tokenizers")

    def add_to(self, problem: Problem, schema: Schema, budget: Budget) -> list[str]:
        """Embed the columns that would gain by it, and give any notices."""
        if not self.is_on:
            return []
        texts = problem.table.texts
        columns = [at for at, column in enumerate(texts.T) if _is_prose(column)]
        if self.is_asked and not columns:
            columns = list(range(texts.shape[1]))
        if not columns:
            return ["No column is text, so the pretrained encoder is not used."] * self.is_asked
        cells = _all_texts(problem)[:, columns]
        distinct = pd.unique(cells.ravel())
        source = self.source or (MULTILINGUAL if _is_foreign(distinct) else ENGLISH)
        names = ", ".join(repr(schema.text_sources[at]) for at in columns)
        threads = budget.threads
        try:
            encoder = self._load(source, distinct, threads, budget)
            encoder = _fitted_to_budget(encoder, distinct, threads, budget)
            deadline = budget.started + LAST_SHARE * budget.seconds
            vectors = embed(SentenceEncoder(encoder), cells.ravel(), threads, deadline)
        except Unusable as error:
            return [f"No pretrained encoder is used for {names}: {error}."]
        except TimeoutError:
            return [f"No pretrained encoder is used for {names}: it did not finish in time."]
        problem.features.add_embeddings(encoder, columns, cells, vectors.reshape(*cells.shape, -1))
        return []

    def _load(self, source: Any, texts: np.ndarray, threads: int, budget: Budget) -> State:
        if source in _QUICKEST:
            loading, each = _QUICKEST[source]
            lengths = np.array([len(text) for text in _some(texts)]) / _CHARACTERS_PER_TOKEN + 2
            tokens = np.minimum(lengths, _FEWEST_TOKENS).mean() * len(texts)
            check_time(loading + each * tokens / threads, budget)
        download = self.awaited(EncoderDownload(source), budget)
        if not (problem := download.error):
            try:
                encoder = read_encoder(download.name, download.files)
                embed(SentenceEncoder(encoder), np.array([max(_some(texts), key=len)], object))
                return encoder
            except Exception as error:  # those of tokenizers and onnxruntime have no narrower base
                problem = download.without_paths(f"{type(error).__name__}: {error}")
        if self.is_asked and is_folder(source):
            raise ValueError(f"pretrained: {os.fspath(source)} is no text encoder: {problem}.")
        raise Unusable(f"{download.name} could not be loaded ({problem})")


def add_as_before(
    features: State, earlier: Schema, problem: Problem, schema: Schema, budget: Budget
) -> None:
    """For a refit: embed the same columns, by the encoder that the earlier `features` hold."""
    if (state := features["blocks"].get("embeddings")) is None:
        return
    columns = [schema.text_sources.index(earlier.text_sources[at]) for at in state["columns"]]
    cells, threads = _all_texts(problem)[:, columns], budget.threads
    vectors = embed(SentenceEncoder(state["encoder"]), cells.ravel(), threads)
    problem.features.add_embeddings(
        state["encoder"], columns, cells, vectors.reshape(*cells.shape, -1)
    )


def _all_texts(problem: Problem) -> np.ndarray:
    """Those of the training rows, and then of any validation rows."""
    if not problem.has_given_validation:
        return problem.table.texts
    return np.vstack([problem.table.texts, problem.as_read(problem.splits[0][1]).texts])


def _fitted_to_budget(state: State, texts: np.ndarray, threads: int, budget: Budget) -> State:
    """The encoder, reading as many of each text's tokens as there is time for."""
    encoder = SentenceEncoder(state)
    ids = sorted(map(encoder.token_ids, _some(texts)), key=len)
    usual, lengths = ids[len(ids) * 3 // 4], np.array(list(map(len, ids)))
    batch = np.array([usual] * max(BATCH_TOKENS // len(usual), 1))
    each = seconds_for(encoder, batch) / batch.size * len(texts) / threads
    most = state["max_tokens"]
    while most > _FEWEST_TOKENS and not has_time(each * np.minimum(lengths, most).mean(), budget):
        most = max(most // 2, _FEWEST_TOKENS)
    check_time(each * np.minimum(lengths, most).mean(), budget)
    return state | {"max_tokens": most}


def has_time(seconds: float, budget: Budget) -> bool:
    if budget.n_models:
        return seconds < _UNTIMED_SECONDS
    return budget.elapsed + seconds < _PLANNED_SHARE * budget.seconds


def check_time(seconds: float, budget: Budget) -> None:
    if not has_time(seconds, budget):
        needed = math.ceil((budget.elapsed + seconds) / _PLANNED_SHARE)
        raise Unusable(f"that would need a time budget of {needed:,} s or more")


def _some(texts: np.ndarray) -> np.ndarray:
    return texts[:: len(texts) // _SAMPLED_TEXTS + 1]


def _is_prose(column: np.ndarray) -> bool:
    """Names, codes and repeated phrases gain little from an encoder, and it slows prediction."""
    distinct = pd.unique(filled := column[column != ""])
    if len(distinct) < max(_FEWEST_TEXTS, _DISTINCT_SHARE * len(filled)):
        return False
    some = _some(distinct)
    if is_unspaced(some) and _is_foreign(some):
        return bool(np.median([len(text) for text in some]) >= _FEWEST_UNSPACED)
    words = [sum(any(map(str.isalpha, word)) for word in text[:200].split()) for text in some]
    return bool(np.median(words) >= _FEWEST_WORDS)


def _is_foreign(texts: np.ndarray) -> bool:
    letters = [c for text in _some(texts) for c in text[:200] if c.isalpha()]
    return sum(not letter.isascii() for letter in letters) > _FOREIGN_LETTERS * len(letters)
