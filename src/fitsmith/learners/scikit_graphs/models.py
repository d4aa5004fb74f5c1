"""Classifiers and regressors, and those that are made of others."""

from typing import Any

import numpy as np

from fitsmith.graph import Value, concatenate
from fitsmith.learners.scikit_graphs import distances, trees
from fitsmith.learners.scikit_graphs.conversion import (
    NotConvertible,
    by_name,
    convert,
    name_of,
    normalised,
    probabilities,
)
from fitsmith.learners.scikit_graphs.transformers import restored, transformed

_ACTIVATIONS = {
    "identity": "Identity",
    "relu": "Relu",
    "tanh": "Tanh",
    "logistic": "Sigmoid",
    "exp": "Exp",
}


def predicted(model: Any, x: Value) -> Value:
    """A classifier's `predict_proba`, or a regressor's `predict` as a column."""
    return convert(_PREDICTIONS, model, x)


def scores(model: Any, x: Value) -> Value:
    """A classifier's `decision_function`, which is one column for two classes."""
    return convert(_SCORES, model, x)


def _pipeline(model: Any, x: Value) -> Value:
    return predicted(model[-1], transformed(model[:-1], x))


def _linear(model: Any, x: Value) -> Value:
    return x @ np.atleast_2d(model.coef_).T + model.intercept_


def _generalised_linear(model: Any, x: Value) -> Value:
    is_log = name_of(model._base_loss.link) == "LogLink"
    return _linear(model, x).op("Exp" if is_log else "Identity")


def _partial_least_squares(model: Any, x: Value) -> Value:
    return _linear(model, x - model._x_mean)


def _logistic(model: Any, x: Value) -> Value:
    return probabilities(_linear(model, x), len(model.classes_))


def _sigmoid(x: Value) -> Value:
    """onnxruntime's own loses the small values."""
    return 1 / ((-x).op("Exp") + 1)


def _one_against_rest(each: Value, n_classes: int) -> Value:
    """From each class's own probability, or with two from the second's."""
    return concatenate([1 - each, each]) if n_classes == 2 else normalised(each.maximum(1e-300))


def _stochastic_gradient(model: Any, x: Value) -> Value:
    raw = _linear(model, x)
    each = _sigmoid(raw) if model.loss == "log_loss" else (raw.clip(-1, 1) + 1) / 2
    return _one_against_rest(each, len(model.classes_))


def _network(model: Any, x: Value) -> Value:
    *hidden, (last_weights, last_biases) = zip(model.coefs_, model.intercepts_, strict=True)
    for weights, biases in hidden:
        # Training drives unused weights towards zero, and subnormal numbers are very slow.
        x = (x @ (weights * (abs(weights) > 1e-100)) + biases).op(_ACTIVATIONS[model.activation])
    raw = x @ last_weights + last_biases
    if hasattr(model, "classes_"):
        return probabilities(raw, len(model.classes_))
    return raw.op(_ACTIVATIONS[model.out_activation_])


def _gaussian_bayes(model: Any, x: Value) -> Value:
    offsets = x[:, None] - model.theta_
    constant = np.log(model.class_prior_) - np.log(model.var_).sum(axis=1) / 2
    return (constant - (offsets * offsets / model.var_).sum(2) / 2).op("Softmax", axis=1)


def _bernoulli_bayes(model: Any, x: Value) -> Value:
    absent = np.log1p(-np.exp(model.feature_log_prob_))
    flags = x if model.binarize is None else (x > model.binarize).astype(float)
    constant = model.class_log_prior_ + absent.sum(axis=1)
    return (flags @ (model.feature_log_prob_ - absent).T + constant).op("Softmax", axis=1)


def _quadratic_discriminant(model: Any, x: Value) -> Value:
    columns = []
    for mean, axes, sizes in zip(model.means_, model.rotations_, model.scalings_, strict=True):
        whitened = (x - mean) @ (axes / np.sqrt(sizes))
        columns.append((whitened * whitened).sum(1, keepdims=True) + np.log(sizes).sum())
    return (np.log(model.priors_) - concatenate(columns) / 2).op("Softmax", axis=1)


def _constant(model: Any, x: Value) -> Value:
    predict = getattr(model, "predict_proba", model.predict)
    return x.for_each_row(np.ravel(predict(np.zeros((1, 1)))))


def _support_vectors(model: Any, x: Value) -> Value:
    if hasattr(model, "classes_"):
        raise NotConvertible(f"{name_of(model)} has no ONNX graph for its probabilities")
    return distances.support_vector_scores(model, x)


def widened(own: Value, known: np.ndarray, classes: np.ndarray) -> Value:
    """With a column of zeros for each class that a model never saw."""
    return own if np.array_equal(known, classes) else own @ (known[:, None] == classes)


def _calibrated(model: Any, x: Value) -> Value:
    parts, n_classes = [], len(model.classes_)
    for fold in model.calibrated_classifiers_:
        raw = scores(fold.estimator, x)
        if model.method == "temperature":
            sharpness = float(fold.calibrators[0].beta_) * (2 if n_classes == 2 else 1)
            parts.append(probabilities(raw * sharpness, n_classes))
        elif model.method == "sigmoid":
            slopes, offsets = np.transpose([(each.a_, each.b_) for each in fold.calibrators])
            parts.append(_one_against_rest(_sigmoid(raw * -slopes - offsets), n_classes))
        else:
            raise NotConvertible(f"{model.method} calibration has no ONNX graph")
    return averaged(parts)


def averaged(parts: list[Value], weights: Any = None) -> Value:
    weights = np.ones(len(parts)) if weights is None else np.asarray(weights)
    first, *rest = (p * share for p, share in zip(parts, weights / weights.sum(), strict=True))
    return sum(rest, first)


def _stack(model: Any, x: Value) -> Value:
    skipped = int(len(getattr(model, "classes_", ())) == 2)  # the first of two says nothing more
    columns = [predicted(each, x)[:, skipped:] for each in model.estimators_]
    return predicted(model.final_estimator_, concatenate([*columns, x]))


def _bagging(model: Any, x: Value) -> Value:
    parts = []
    for each, columns in zip(model.estimators_, model.estimators_features_, strict=True):
        own = predicted(each, x[:, columns])
        if hasattr(model, "classes_"):
            own = widened(own, each.classes_, np.arange(model.n_classes_))
        parts.append(own)
    return averaged(parts)


def _adaboost_classifier(model: Any, x: Value) -> Value:
    count, weights = model.n_classes_, model.estimator_weights_[: len(model.estimators_)]
    votes = x.like((np.eye(count) * count - 1) / (count - 1) ** 2)
    parts = [votes[predicted(each, x).argmax(1)] for each in model.estimators_]
    return averaged(parts, weights).op("Softmax", axis=1)


def _adaboost_regressor(model: Any, x: Value) -> Value:
    """The weighted median: the least prediction that half of the weight does not exceed."""
    values = concatenate([predicted(each, x) for each in model.estimators_])
    count = len(model.estimators_)
    rising, order = x.graph.ops("TopK", values, [count], largest=0, dtypes=[float, np.int64])
    so_far = x.like(model.estimator_weights_)[order].op("CumSum", np.int64(1))
    middle = (so_far < so_far[:, -1:] / 2).astype(np.int64).sum(1, keepdims=True)
    return rising.op("GatherElements", middle, axis=1)


def _transformed_target(model: Any, x: Value) -> Value:
    return restored(model.transformer_, predicted(model.regressor_, x))


_PREDICTIONS = by_name(
    {
        "Pipeline": _pipeline,
        """LinearRegression Ridge RidgeCV Lasso LassoCV ElasticNet ElasticNetCV Lars LarsCV
        LassoLars LassoLarsCV LassoLarsIC OrthogonalMatchingPursuit OrthogonalMatchingPursuitCV
        BayesianRidge ARDRegression HuberRegressor QuantileRegressor TheilSenRegressor
        SGDRegressor PassiveAggressiveRegressor LinearSVR""": _linear,
        "RANSACRegressor": lambda model, x: predicted(model.estimator_, x),
        "TweedieRegressor PoissonRegressor GammaRegressor": _generalised_linear,
        "PLSRegression": _partial_least_squares,
        "LogisticRegression LogisticRegressionCV LinearDiscriminantAnalysis": _logistic,
        "SGDClassifier": _stochastic_gradient,
        "QuadraticDiscriminantAnalysis": _quadratic_discriminant,
        "GaussianNB": _gaussian_bayes,
        "BernoulliNB": _bernoulli_bayes,
        "MLPClassifier MLPRegressor": _network,
        "DummyClassifier DummyRegressor": _constant,
        """DecisionTreeClassifier DecisionTreeRegressor ExtraTreeClassifier ExtraTreeRegressor
        RandomForestClassifier RandomForestRegressor ExtraTreesClassifier
        ExtraTreesRegressor""": trees.forest,
        """GradientBoostingClassifier GradientBoostingRegressor HistGradientBoostingClassifier
        HistGradientBoostingRegressor""": trees.boosting,
        "SVC NuSVC SVR NuSVR": _support_vectors,
        "KernelRidge": distances.kernel_ridge,
        "KNeighborsClassifier KNeighborsRegressor": distances.neighbours,
        "CalibratedClassifierCV": _calibrated,
        "StackingClassifier StackingRegressor": _stack,
        "BaggingClassifier BaggingRegressor": _bagging,
        "AdaBoostClassifier": _adaboost_classifier,
        "AdaBoostRegressor": _adaboost_regressor,
        "TransformedTargetRegressor": _transformed_target,
    }
)
_SCORES = by_name(
    {
        """RidgeClassifier RidgeClassifierCV LinearSVC SGDClassifier Perceptron
        PassiveAggressiveClassifier""": _linear,
        "SVC NuSVC": distances.support_vector_scores,
    }
)
