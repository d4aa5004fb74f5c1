"""The training rows' features, for any fold and any sample of its rows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from fitsmith.data.features import embeddings, ngrams, text
from fitsmith.data.features.blocks import SAMPLE_ROWS, Block, Matrix, Rows, State
from fitsmith.data.features.monotone import feature_signs, monotone_blocks, monotone_state
from fitsmith.data.features.numeric import Numbers
from fitsmith.data.features.recipes import (
    BLOCKS,
    IMAGE_BLOCKS,
    RECIPES,
    TARGET_BLOCKS,
    join,
    needed_blocks,
)
from fitsmith.data.features.screening import relevance
from fitsmith.data.features.target_means import Supervision, is_empty
from fitsmith.data.table import Table

_CACHED_CELLS = 32_000_000
"""Blocks of a table up to this size are computed once. A larger one's are made for each job."""
_FEW_ROWS = 20_000
"""With no more rows than this, a block is computed for them all, even for a small sample."""
_CHUNK_CELLS = 2_000_000
"""Matrices are built in chunks of this size, which bounds the temporaries."""
_SCREENED_CELLS = 40_000_000
"""Columns are screened on a sample of this size, which bounds the time that it takes."""
_RANKED_COLUMNS = 2000
"""Ranking takes a pass for each column, which a wider table does not repay."""


class Features:
    """Of the rows of `table` that `order` picks. Their numbers are held once, as float32."""

    def __init__(
        self,
        table: Table,
        order: np.ndarray,
        target: Supervision,
        seed: int,
        max_characters: float = np.inf,
        monotone: np.ndarray | None = None,
    ) -> None:
        self.target, self.monotone = target, monotone
        self._states: dict[str, State] = {}
        self._located: dict[str, Matrix] = {}
        self._fold_means: dict[tuple[str, int], dict[int | None, np.ndarray]] = {}
        self._read_means: dict[tuple[str, int], np.ndarray] = {}
        self._relevance: dict[tuple[str, int], np.ndarray] = {}
        rng = np.random.default_rng(seed)
        self._rows = self._with_numbers(table, order, rng)
        self._width = 30 + self._rows["numbers"].shape[1] + len(table.cardinalities)
        self._is_small = len(order) * self._width <= _CACHED_CELLS
        of_text: dict[str, Block] = {
            "tokens": text.Tokens(max_characters),
            "ngrams": ngrams.Ngrams(max_characters),
        }
        for name, block in (BLOCKS | of_text).items():
            if name != "numbers":
                self._states[name] = block.fit(self._rows, rng)
        outputs = target.outputs(slice(1)).shape[1]
        for name, means in TARGET_BLOCKS.items():
            self._states[name] = means.choose(self._rows, outputs, rng)
        if monotone is not None:
            for name, state in self._states.items():
                self._states[name] = monotone_state(name, state, self._rows, monotone)
        self._locate("category_means")  # most recipes need it, so once for all the workers

    def _with_numbers(self, table: Table, order: np.ndarray, rng: np.random.Generator) -> Rows:
        rest = text.composed(replace(table, numbers=table.numbers[:, :0]).take(order))
        sample = table.take(order[:SAMPLE_ROWS]) if table.sparse is None else rest
        block = Numbers()
        self._states["numbers"] = block.fit(Rows(sample, BLOCKS, self._states), rng)
        numbers = block.of_rows(self._states["numbers"], table, order)
        rest = replace(rest, numbers=numbers[:, : table.numbers.shape[1]])
        return Rows(rest, BLOCKS, self._states, {"numbers": numbers})

    def add_embeddings(
        self, encoder: State, columns: list[int], cells: np.ndarray, vectors: np.ndarray
    ) -> None:
        """`cells` are those text columns of `table`, and then of any validation rows."""
        state = embeddings.embedding_state(encoder, columns, vectors[: len(self._rows)])
        self._embedded_rows = cells, embeddings.standardised(state, vectors)
        self._states["embeddings"] = state
        self._rows["embeddings"] = self._embedded_rows[1][: len(self._rows)]

    @property
    def embedded(self) -> list[Any]:
        """What was embedded and how, to tell one fit's features from another's. It may be empty."""
        state = self._states["embeddings"]
        if not len(state["columns"]):
            return []
        return [state["columns"].tolist(), state["encoder"]["name"], state["encoder"]["max_tokens"]]

    @property
    def table(self) -> Table:
        """The rows, with their numbers centred and scaled."""
        return self._rows.table

    def as_read(self, rows: np.ndarray) -> Table:
        """Some rows with their numbers in the user's units again."""
        table, state = self.table.take(rows), self._states["numbers"]
        if table.sparse is not None:
            return table
        return replace(table, numbers=table.numbers * state["scale"] + state["centre"])

    def matrix(
        self,
        recipe: str,
        fold: int,
        train: np.ndarray,
        rows: np.ndarray,
        for_training: bool,
        columns: np.ndarray | None = None,
    ) -> Matrix:
        """Some rows' features. Only the targets of `train` count, and never a row's own."""
        if columns is not None and not len(columns):
            return np.zeros((len(rows), 0), dtype=np.float32)
        names = self._blocks_of(recipe)
        chunks = (x for _, x in self._chunks(names, fold, train, rows, for_training, columns))
        first = next(chunks)
        if first.shape[0] == len(rows):
            return first
        if sparse.issparse(first):
            return sparse.vstack([first, *chunks], format="csr")
        whole = np.empty((len(rows), first.shape[1]), dtype=first.dtype)
        whole[: len(first)] = first
        for number, chunk in enumerate(chunks, 1):
            whole[number * len(first) :][: len(chunk)] = chunk
        return whole

    def relevance(self, recipe: str, fold: int, train: np.ndarray) -> np.ndarray:
        """Each feature's relevance to the target, among the fold's training rows."""
        # These three have the same columns, in the same order of value.
        names = ["numbers" if n in ("clipped", "ranks") else n for n in self._blocks_of(recipe)]
        rows = train[: max(1000, _SCREENED_CELLS // self._width)]
        for name in names:
            if (name, fold) not in self._relevance:
                self._relevance[name, fold] = relevance(
                    (x, self.target.outputs(some), self.target.weight[some])
                    for some, x in self._chunks([name], fold, train, rows, True)
                )
        return np.concatenate([self._relevance[name, fold] for name in names])

    def signs(self, recipe: str, fold: int, train: np.ndarray) -> np.ndarray | None:
        """Under monotonic constraints: each feature's sign, or `UNUSABLE`."""
        if self.monotone is None:
            return None
        signs = []
        for name in self._blocks_of(recipe):
            _, row = next(self._chunks([name], fold, train, train[:1], False))
            signs.append(feature_signs(name, self._states[name], self.monotone, row.shape[1]))
        return np.concatenate(signs)

    def export(self, recipes: Iterable[str], rows: np.ndarray | None = None) -> State:
        """What an `Encoder` needs for these recipes, with target means over `rows`, or over all."""
        contents = {recipe: self._blocks_of(recipe) for recipe in recipes}
        names = needed_blocks(name for names in contents.values() for name in names)
        states = {name: self._states[name] for name in names}
        for name in states.keys() & TARGET_BLOCKS.keys():
            located = self._locate(name)
            states[name] = TARGET_BLOCKS[name].exported(states[name], located, self.target, rows)
        if rows is not None and "embeddings" in states:  # only a fit's own checks give rows
            states["embeddings"] = embeddings.remembering(
                states["embeddings"], *self._embedded_rows
            )
        return {"recipes": contents, "blocks": states, "composes_text": True}

    @property
    def export_seconds(self) -> float:
        """About how long `export` takes."""
        keys = sum(len(self._states[name].get("left", [])) for name in TARGET_BLOCKS)
        tokens = self._rows["tokens"]
        return 3e-8 * len(self._rows) * keys + 1e-8 * (
            tokens.size if sparse.issparse(tokens) else 0
        )

    @property
    def distinct_numbers(self) -> np.ndarray:
        """How many values each number column takes, in a sample of the rows."""
        return self._states["numbers"]["distinct"]

    @property
    def has_wide_sparse(self) -> bool:
        """Whether the input is a sparse matrix of which only some columns are among the numbers."""
        matrix = self.table.sparse
        return matrix is not None and matrix.shape[1] > len(self.distinct_numbers)

    @property
    def text_limits(self) -> list[tuple[int, tuple[int, ...], float]]:
        """By text column: the most characters read, what else the budget set, and the share."""
        pairs = zip(*(self._states[name]["columns"] for name in ("tokens", "ngrams")), strict=True)
        return [
            (
                words["reach"],
                (words["letters"], own["reach"], len(own["tokens"])),
                words["share_read"],
            )
            for words, own in pairs
        ]

    def _chunks(
        self,
        names: list[str],
        fold: int,
        train: np.ndarray,
        rows: np.ndarray,
        for_training: bool,
        columns: np.ndarray | None = None,
    ) -> Iterator[tuple[np.ndarray, Matrix]]:
        step = max(64, _CHUNK_CELLS // self._width)
        # A trial on a small sample has no time to compute a block for all rows.
        whole = self._is_small and len(self._rows) <= max(4 * len(rows), _FEW_ROWS)
        for first in range(0, max(len(rows), 1), step):
            some, parts, start = rows[first : first + step], [], 0
            is_known = all(name in self._rows or name in TARGET_BLOCKS for name in names)
            source = None if whole or is_known else self._rows.take(some)
            for name in names:
                if name in TARGET_BLOCKS:
                    part = self._target_block(name, fold, train, some, for_training, whole)
                else:
                    part = self._rows[name][some] if source is None else source[name]
                if columns is not None:
                    own = columns[(columns >= start) & (columns < start + part.shape[1])] - start
                    start, part = start + part.shape[1], part[:, own]
                parts.append(part)
            yield some, join(parts)

    def _target_block(
        self,
        name: str,
        fold: int,
        train: np.ndarray,
        rows: np.ndarray,
        for_training: bool,
        whole: bool,
    ) -> np.ndarray:
        block, state, located = TARGET_BLOCKS[name], self._states[name], self._locate(name)
        if (name, fold) not in self._fold_means:
            self._fold_means[name, fold] = block.cross_fitted_means(
                state, located, self.target, train
            )
        means = self._fold_means[name, fold]
        if not for_training:
            return block.read(state, located[rows], means[None])
        if not whole:
            return block.read_cross_fitted(
                state, located[rows], means, self.target.crossfit_folds[rows]
            )
        if (name, fold) not in self._read_means:
            read = block.read_cross_fitted(
                state, located[train], means, self.target.crossfit_folds[train]
            )
            self._read_means[name, fold] = read
        return self._read_means[name, fold][np.searchsorted(train, rows)]

    def _locate(self, name: str) -> Matrix:
        if name not in self._located:
            self._located[name] = TARGET_BLOCKS[name].locate(self._states[name], self._rows)
        return self._located[name]

    def _blocks_of(self, recipe: str) -> list[str]:
        names = [n for n in RECIPES[recipe] if n in BLOCKS or not is_empty(self._states[n])]
        names = [name for name in names if name != "embeddings" or self.embedded]
        if self.table.images is None:
            names = [name for name in names if name not in IMAGE_BLOCKS]
        names = names if self.monotone is None else monotone_blocks(names)
        if recipe in ("sparse", "terms") and self.has_wide_sparse:
            return ["tokens"]
        if len(self.distinct_numbers) > _RANKED_COLUMNS:
            return ["clipped" if name == "ranks" else name for name in names]
        return names
