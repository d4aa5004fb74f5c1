import numpy as np
import pytest

from fitsmith.learners.similarity import overwrite

FORMULAS = [
    lambda d: np.exp(-d),
    lambda d: (1 + 2 * d) * np.exp(-2 * d),
    lambda d: np.exp(1e-6 - d * d),
]


@pytest.mark.parametrize(("shape", "formula"), list(enumerate(FORMULAS)))
def test_the_compiled_kernels_match_their_formulas(shape, formula):
    distances = np.geomspace(1e-3, 1e30, 5001)
    overwrite(values := distances**2, shape, 1e-6)
    np.testing.assert_allclose(values, formula(distances), rtol=1e-12, atol=1e-250)
