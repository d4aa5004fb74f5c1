import numpy as np
from scipy import sparse

from fitsmith.data.features.recipes import join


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
