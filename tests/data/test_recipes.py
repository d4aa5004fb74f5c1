import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from fitsmith.data import Schema
from fitsmith.data.features import Encoder, Features, Supervision
from fitsmith.data.features.recipes import join
from fitsmith.task import REGRESSION


def test_one_row_is_joined_as_it_is_among_others():
    dense = np.float32([[0, 2, np.nan], [0, 0, 0], [1, 0, 3]])
    words = sparse.csr_array(np.float32([[0, 5], [0, 0], [7, 8]]))
    parts = [dense, words, dense[:, :0], words, dense]
    expected = np.hstack([dense, words.toarray(), words.toarray(), dense])
    np.testing.assert_array_equal(join(parts).toarray(), expected)
    for row in range(3):
        alone = join(part[[row]] for part in parts)
        np.testing.assert_array_equal(alone.toarray(), expected[[row]], strict=True)
        assert alone.indices.dtype == np.int32


TEXTS = ["the cat and the other cat", "a CAT sat", "other dogs sat", "", "  ", "zzz", "the dog ☺"]


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"title": TEXTS, "body": TEXTS[::-1]}),
        sparse.csr_array(np.diag([0.0, 1, 2, 300, 4, 5, 6])),
    ],
)
def test_one_row_has_the_terms_that_it_has_among_others(X):
    kinds = {"title": "text", "body": "text"} if isinstance(X, pd.DataFrame) else None
    _, table = Schema.infer_and_read(X, kinds)
    rows = np.arange(len(table))
    target = Supervision(rows / 1.0, REGRESSION, np.ones(len(rows)), rows % 2)
    encoder = Encoder(Features(table, rows, target, seed=0).export(["terms", "tokens"]))
    for recipe, together in encoder(table).items():
        assert together.nnz
        for row in rows:
            alone = encoder(table.take([row]))[recipe]
            np.testing.assert_allclose(alone.toarray(), together[[row]].toarray(), atol=1e-6)
