"""The estimators as users import them: with the libraries that fitting needs already loaded.

No budget then pays for those, and forked workers inherit them. Opening a model does without.
"""

from contextlib import suppress

from fitsmith.learners import import_libraries
from fitsmith.tabular.estimators import AutoClassifier, AutoRegressor

__all__ = ["AutoClassifier", "AutoRegressor"]

with suppress(ImportError, OSError):  # a fit that needs the library raises this again
    import_libraries()
