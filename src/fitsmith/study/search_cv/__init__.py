"""`SearchCV`, in place of scikit-learn's parameter searches."""

from fitsmith.study.search_cv.estimator import SearchCV

__all__ = ["SearchCV"]
