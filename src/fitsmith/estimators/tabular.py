"""What the estimators that take a table have in common."""

from typing import Any

import numpy as np
from sklearn.utils import Tags

from fitsmith.estimators.base import Estimator


class TabularEstimator(Estimator):
    """Its model has a `schema`."""

    def _adopt(self, model: Any) -> None:
        super()._adopt(model)
        self.schema_ = model.schema
        self.n_features_in_ = model.schema.n_columns
        if model.schema.names is not None:
            self.feature_names_in_ = np.array(model.schema.names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags
