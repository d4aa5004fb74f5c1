"""Bayesian optimisation with tree ensembles, which suit categories and conditions."""

from abc import abstractmethod

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import rankdata
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor

from fitsmith.optimizers.models.inputs import model_inputs, nominal_axes
from fitsmith.optimizers.surrogate import Predict, SurrogateOptimizer


class _TreeSearch(SurrogateOptimizer):
    """Models the log ranks of the losses, with one-hot categories."""

    @abstractmethod
    def _fit_trees(self, features: np.ndarray, targets: np.ndarray, seed: int) -> Predict: ...

    def _fit(self, units: np.ndarray, losses: np.ndarray) -> Predict:
        targets = np.log(rankdata(losses) + 2)
        # Pending points get the median loss (the constant liar), so the next one goes elsewhere.
        targets = np.append(targets, np.full(len(self.pending), np.median(targets)))
        inputs = model_inputs(self.cube, np.vstack([units, self.pending]))
        nominal = nominal_axes(self.cube)
        seen = {axis: np.unique(inputs[:, axis]) for axis in np.flatnonzero(nominal)}

        def features(x: np.ndarray) -> np.ndarray:
            one_hot = [x[:, [axis]] == codes for axis, codes in seen.items()]
            return np.hstack([x[:, ~nominal], *one_hot], dtype=np.float32)

        known = features(inputs)
        predict = self._fit_trees(known, targets, int(self.rng.integers(2**31)))

        def predict_with_distance(candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            # Trees are as confident far from the data as near it, which would end all exploration.
            mean, deviation = predict(new := features(model_inputs(self.cube, candidates)))
            return mean, deviation + cdist(new, known).min(axis=1) + 1e-6

        return predict_with_distance


class ForestSearch(_TreeSearch):
    """A forest whose trees' disagreement is the uncertainty, as in SMAC (Hutter et al., 2011)."""

    def _fit_trees(self, features: np.ndarray, targets: np.ndarray, seed: int) -> Predict:
        trees = ExtraTreesRegressor(20, random_state=seed).fit(features, targets).estimators_

        def predict(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            each = np.array([tree.predict(x, check_input=False) for tree in trees])
            return each.mean(axis=0), each.std(axis=0)

        return predict


class BoostedSearch(_TreeSearch):
    """Gradient-boosted quantiles (Friedman, 2001), one deviation either side of the median."""

    def _fit_trees(self, features: np.ndarray, targets: np.ndarray, seed: int) -> Predict:
        models = [
            GradientBoostingRegressor(
                loss="quantile",
                alpha=quantile,
                n_estimators=12,
                learning_rate=0.4,
                random_state=seed,
            ).fit(features, targets)
            for quantile in (0.16, 0.5, 0.84)
        ]

        def predict(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            low, median, high = (model.predict(x) for model in models)
            return median, np.abs(high - low) / 2

        return predict
