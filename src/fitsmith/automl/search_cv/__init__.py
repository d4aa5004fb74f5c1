"""`SearchCV`, in place of scikit-learn's parameter searches."""

from fitsmith.automl.search_cv.estimator import SearchCV

__all__ = ["SearchCV"]
