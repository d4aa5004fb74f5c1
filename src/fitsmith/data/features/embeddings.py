"""A pretrained encoder's vectors, as a block of features."""

import numpy as np

from fitsmith.data.encoders.embedding import embed
from fitsmith.data.encoders.sentences import SentenceEncoder
from fitsmith.data.features.blocks import Rows, State, no_columns, sample
from fitsmith.data.privacy import COMMON_ROWS

_SQUARED_LENGTH = 3.0
"""Of a column's centred vectors, on average. It is about that of its words and n-grams together."""


class Embeddings:
    """It has no columns until `Features.add_embeddings` is given the training rows' vectors."""

    def fit(self, rows: Rows, rng: np.random.Generator) -> State:
        return {"columns": np.zeros(0, int)}

    def transform(self, state: State, rows: Rows) -> np.ndarray:
        if not len(state["columns"]):
            return no_columns(rows)
        cells = rows.table.texts[:, state["columns"]]
        if (places := _places(state, cells)) is not None:
            return state["known"][1][places].reshape(len(rows), -1)
        vectors = embed(SentenceEncoder(state["encoder"]), cells.ravel())
        return standardised(state, vectors.reshape(*cells.shape, -1))


def embedding_state(encoder: State, columns: list[int], vectors: np.ndarray) -> State:
    """`vectors` are rows x columns x dimensions."""
    return {"columns": np.array(columns), "encoder": encoder} | centres_and_scales(sample(vectors))


def centres_and_scales(vectors: np.ndarray) -> State:
    """For each column, from its cells that are not missing."""
    centres, squares = (
        np.zeros(vectors.shape[1:], np.float32),
        np.ones(vectors.shape[1], np.float32),
    )
    for at, own in enumerate(vectors.swapaxes(0, 1)):
        own = own[~np.isnan(own[:, 0])]
        # The mean of very few cells' vectors would tell what they say or show.
        if len(np.unique(own.sum(axis=1))) >= COMMON_ROWS:
            centres[at] = own.mean(axis=0)
            squares[at] = np.square(own - centres[at]).sum(axis=1).mean()
    return {"centres": centres, "scales": np.sqrt(_SQUARED_LENGTH / np.maximum(squares, 1e-6))}


def standardised(state: State, vectors: np.ndarray) -> np.ndarray:
    return ((vectors - state["centres"]) * state["scales"][:, None]).reshape(len(vectors), -1)


def remembering(state: State, cells: np.ndarray, block: np.ndarray) -> State:
    """The state, with these rows' vectors to look up. It holds their texts, so it is never kept."""
    places = [
        dict(zip(column, range(at, cells.size, cells.shape[1]), strict=True))
        for at, column in enumerate(cells.T)
    ]
    return state | {"known": (places, block.reshape(cells.size, -1))}


def _places(state: State, cells: np.ndarray) -> np.ndarray | None:
    if "known" not in state:
        return None
    columns = zip(state["known"][0], cells.T, strict=True)
    places = np.array([[known.get(cell, -1) for cell in column] for known, column in columns]).T
    return places if (places >= 0).all() else None


def encoders_of(features: State, text_names: list[str]) -> dict[str, str]:
    """Of exported features: the name of each embedded column, and that of its encoder."""
    state = features["blocks"].get("embeddings", {"columns": []})
    return {text_names[column]: state["encoder"]["name"] for column in state["columns"]}
