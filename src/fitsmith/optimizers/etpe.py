"""Embedding TPE, after UltraOpt (Tang, 2020)."""

import numpy as np

from fitsmith.optimizers.models.embedding import embedded_kernel, learn_embeddings
from fitsmith.optimizers.models.inputs import nominal_axes
from fitsmith.optimizers.models.parzen import CategoryKernel
from fitsmith.optimizers.tpe import TPE
from fitsmith.runtime.thinning import thinned
from fitsmith.runtime.threads import thread_pools_limited
from fitsmith.space import SpaceSpec

_MAX_ROWS = 250  # the embeddings' regression is cubic in its rows
_ANNEALING = 0.96  # for each trial, of the extra bandwidth that explores early on


class EmbeddingTPE(TPE):
    """TPE in which similar options share their evidence, and the sampling bandwidth anneals."""

    def __init__(
        self,
        space: SpaceSpec,
        seed: int | None = None,
        noisy: bool = False,
        *,
        n_startup: int | None = None,
        embed: bool = True,
    ) -> None:
        super().__init__(space, seed, noisy, n_startup=n_startup)
        self._embed = embed and nominal_axes(self.cube).any()

    def _category_kernels(self, units: np.ndarray, losses: np.ndarray) -> dict[int, CategoryKernel]:
        kernels = super()._category_kernels(units, losses)
        if self._embed:
            rows = thinned(np.argsort(losses), _MAX_ROWS)
            with thread_pools_limited():
                embeddings = learn_embeddings(self.cube, units[rows], losses[rows])
            kernels |= {axis: embedded_kernel(vectors) for axis, vectors in embeddings.items()}
        return kernels

    def _widening(self) -> float:
        return 1 + _ANNEALING ** (self.trials - self.n_startup)
