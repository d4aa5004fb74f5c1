"""Features of the images' vectors: whole for smooth learners, and in brief for trees."""

import numpy as np

from fitsmith.data.features.blocks import Matrix, Rows, State, no_columns
from fitsmith.data.features.embeddings import centres_and_scales, standardised
from fitsmith.data.features.target_means import Supervision, TargetMeans

_SAMPLED_ROWS = 2000
_MOST_COMPONENTS, _IMAGES_PER_COMPONENT = 12, 10
"""With fewer different images for each, a component could be one of them."""
_PENALTY = 3.0
"""Of the ridge regression. It is the squared length of one image's features."""


class ImageVectors:
    """Centred and scaled as a text's are. A missing image is at the centre."""

    def fit(self, rows: Rows, rng: np.random.Generator) -> State:
        images = rows.table.images
        return {} if images is None else centres_and_scales(images[:_SAMPLED_ROWS])

    def transform(self, state: State, rows: Rows) -> np.ndarray:
        if (images := rows.table.images) is None:
            return no_columns(rows)
        return np.nan_to_num(standardised(state, images), copy=False)


class ImageComponents:
    """Each column's leading principal components, and whether its image is missing."""

    def fit(self, rows: Rows, rng: np.random.Generator) -> State:
        if rows.table.images is None:
            return {}
        vectors = standardised(rows.states["images"], rows.table.images[:_SAMPLED_ROWS])
        columns = np.hsplit(np.nan_to_num(vectors), rows.table.images.shape[1])
        return {"directions": [_leading_directions(column, rng) for column in columns]}

    def transform(self, state: State, rows: Rows) -> np.ndarray:
        if (images := rows.table.images) is None:
            return no_columns(rows)
        columns = zip(np.hsplit(rows["images"], images.shape[1]), state["directions"], strict=True)
        parts = [_product(vectors, directions) for vectors, directions in columns]
        return np.hstack([*parts, np.isnan(images[:, :, 0])], dtype=np.float32)


class ImageScores(TargetMeans):
    """What a ridge regression predicts from each column's images, for trees to build on.

    Its sums over rows are the normal equations, so it is cross-fitted as the means are.
    """

    def choose(self, rows: Rows, outputs: int, rng: np.random.Generator) -> State:
        columns, width = (0, 0) if rows.table.images is None else rows.table.images.shape[1:]
        return {"bounds": width * np.arange(columns + 1)}

    def locate(self, state: State, rows: Rows) -> np.ndarray:
        return rows["images"]

    def membership(self, state: State, located: np.ndarray) -> Matrix:
        return located

    def read(self, state: State, located: np.ndarray, means: np.ndarray) -> np.ndarray:
        columns = np.hsplit(located, len(means))
        return np.hstack([_product(x, slopes) for x, slopes in zip(columns, means, strict=True)])

    def exported(
        self, state: State, located: np.ndarray, target: Supervision, rows: np.ndarray | None
    ) -> State:
        sums = self._sums(state, located, target, slice(None) if rows is None else rows)
        return state | {"means": self._shrink(sums)}

    def _sums(
        self, state: State, located: np.ndarray, target: Supervision, rows: np.ndarray | slice
    ) -> np.ndarray:
        """For each column, the products of its features and a one with those and the outputs."""
        weight, outputs = target.weight[rows, None].astype(np.float32), target.outputs(rows)
        sums = []
        for x in np.hsplit(self.membership(state, located[rows]), len(state["bounds"]) - 1):
            both = np.hstack([x, np.ones_like(weight), outputs], dtype=np.float32)
            sums.append((both[:, : x.shape[1] + 1] * weight).T @ both)
        return np.array(sums)

    def _shrink(self, sums: np.ndarray) -> np.ndarray:
        """Columns x features x outputs. The intercept is left out, as it differs by fold."""
        from scipy.linalg import solve

        size = sums.shape[1]
        products = sums[:, :, :size] + _PENALTY * np.eye(size, dtype=np.float32)
        return solve(products, sums[:, :, size:], assume_a="pos", check_finite=False)[:, :-1]


def _leading_directions(vectors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Scaled so that the components have a deviation of about one."""
    from sklearn.utils.extmath import randomized_svd

    size = min(_MOST_COMPONENTS, len(np.unique(vectors.sum(axis=1))) // _IMAGES_PER_COMPONENT)
    if not size:
        return np.zeros((vectors.shape[1], 0), np.float32)
    _, lengths, directions = randomized_svd(vectors, size, random_state=rng.integers(2**31))
    return directions.T * np.float32(len(vectors) ** 0.5 / max(lengths.mean(), 1e-6))


def _product(x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """In float32 the last bit would depend on the other rows, and a tree may split on it."""
    return (x @ matrix.astype(float)).astype(np.float32)
