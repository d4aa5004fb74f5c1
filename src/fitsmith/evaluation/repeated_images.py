"""Rows that show the same image. Validated against each other, they flatter a model."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from fitsmith.data import Table
from fitsmith.evaluation.duplicates import hash_images
from fitsmith.evaluation.splits import Split

_FEW_ROWS, _COMMON_SHARE = 10, 0.02
"""An image in more rows than both is rather a category, which new rows will have too."""
_LARGEST_GROUP, _FEWEST_GROUPS = 0.2, 10
"""A share of the rows, and a count. Beyond them, the folds would be too uneven."""
_NOTICEABLE_SHARE = 0.02
"""Of the rows. Fewer cannot move a score."""


def image_groups(table: Table, copies: np.ndarray | None) -> tuple[np.ndarray | None, list[str]]:
    """The groups of `copies`, joined wherever rows share an image, and what to tell the user."""
    if table.images is None:
        return copies, []
    codes, n_rows = _image_codes(table.images), len(table)
    counts = np.bincount(codes.ravel() + 1)[codes + 1]
    is_shared = (codes >= 0) & (counts > 1) & (counts <= _most_rows(n_rows))
    if not is_shared.any():
        return copies, []
    # The nodes are the rows, or their groups of copies, and then the images.
    nodes = np.arange(n_rows) if copies is None else copies
    ends = nodes[np.nonzero(is_shared)[0]], n_rows + codes[is_shared]
    links = coo_array((np.ones(len(ends[0])), ends), shape=(n_rows + codes.max() + 1,) * 2)
    joined = connected_components(links, directed=False)[1][nodes]
    is_joined = np.bincount(joined)[joined] <= max(_FEW_ROWS, _LARGEST_GROUP * n_rows)
    groups = pd.factorize(np.where(is_joined, joined, -1 - nodes))[0]
    if groups.max() + 1 < _FEWEST_GROUPS:
        return copies, []
    if (count := nodes.max() - groups.max()) < _NOTICEABLE_SHARE * n_rows:
        return groups, []
    return groups, [
        f"{count:,} rows repeat an image of another row, and were kept in one fold with it, so "
        "the validation score is for new images."
    ]


def seen_image_notices(table: Table, splits: list[Split]) -> list[str]:
    """If the splits validate a model on images that it is trained on."""
    if table.images is None:
        return []
    codes = _image_codes(table.images)
    for own in codes.T:  # the commonest image may be a placeholder
        counts = np.bincount(own + 1)[1:]
        if counts.max(initial=0) > _most_rows(len(table)):
            own[own == counts.argmax()] = -1
    seen = sum(
        int((np.isin(codes[valid], codes[train]) & (codes[valid] >= 0)).any(axis=1).sum())
        for train, valid in splits
    )
    scored = sum(len(valid) for _, valid in splits)
    if seen < max(_NOTICEABLE_SHARE * scored, 2):
        return []
    return [
        f"{seen:,} of the {scored:,} validated rows show an image that the model was trained on, "
        "so the score is too good for new images. If you will predict for new ones, keep the rows "
        "of each image on one side of every split, as groups= (or --group) does."
    ]


def _image_codes(images: np.ndarray) -> np.ndarray:
    """Rows x columns. A missing image is -1."""
    codes = pd.factorize(hash_images(images).ravel())[0].reshape(images.shape[:2])
    return np.where(np.isnan(images[:, :, 0]), -1, codes)


def _most_rows(n_rows: int) -> float:
    return max(_FEW_ROWS, _COMMON_SHARE * n_rows)
