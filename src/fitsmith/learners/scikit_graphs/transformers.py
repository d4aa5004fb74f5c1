"""The steps that turn one matrix of numbers into another."""

import math
from functools import cache, reduce
from typing import Any

import numpy as np

from fitsmith.graph import Value, concatenate, where
from fitsmith.learners.scikit_graphs.conversion import by_name, convert, steps_of
from fitsmith.learners.scikit_graphs.distances import kernel

_LEAST_QUANTILE = 1e-7
"""Where `QuantileTransformer` cuts off the tails of the normal distribution."""
_ROUNDING = 1e-12
"""Within which a standardised value counts as equal to a quantile."""


def transformed(step: Any, x: Value) -> Value:
    return reduce(lambda x, each: convert(_TRANSFORMERS, each, x), steps_of(step), x)


def restored(step: Any, y: Value) -> Value:
    """The `inverse_transform` of a target's transformer."""
    return reduce(lambda y, each: convert(_INVERSES, each, y), steps_of(step)[::-1], y)


def _function(step: Any, x: Value) -> Value:
    """A preprocessor's other functions change only the container of its numbers."""
    if step.func is np.round:
        scale = 10.0 ** step.kw_args["decimals"]
        return (x * scale).op("Round") / scale
    return x.clip(step.kw_args["a_min"], step.kw_args["a_max"]) if step.func is np.clip else x


def _inverse_function(step: Any, y: Value) -> Value:
    if step.inverse_func is np.interp:
        (low, high), (first, last) = step.inv_kw_args["xp"], step.inv_kw_args["fp"]
        return (y.clip(low, high) - low) * ((last - first) / (high - low)) + first
    return y.op("Exp") - float(step.inverse_func is np.expm1)


def _imputed(step: Any, x: Value) -> Value:
    flagged = step.indicator_.features_ if step.add_indicator else []
    flags = [x[:, flagged].isnan()] if len(flagged) else []
    return concatenate([x.fillna(step.statistics_), *flags])


def _standardised(step: Any, x: Value) -> Value:
    return (x - step.mean_) / step.scale_


def _yeo_johnson(step: Any, x: Value) -> Value:
    # A power of zero stands for the logarithm, which a tiny one matches to eight digits.
    above, below = (np.where(abs(p) < 1e-8, 1e-8, p) for p in (step.lambdas_, 2 - step.lambdas_))
    power = where(x >= 0, above, below)
    size = ((power * (abs(x) + 1).op("Log")).op("Exp") - 1) / power
    return _standardised(step._scaler, size * x.op("Sign"))


def _quantiles(step: Any, x: Value) -> Value:
    """A binary search in all columns at once, for the last quantile that a value reaches."""
    knots, levels = step.quantiles_.T, step.references_
    gaps = np.diff(knots, append=np.inf)
    slopes = np.divide(np.diff(levels, append=1), gaps, np.zeros_like(gaps), where=gaps > 0)
    # A value that several quantiles share gets the middle of their levels.
    on_knot = (levels[[np.searchsorted(own, own) for own in knots]] + levels) / 2
    on_knot = np.where(knots == knots[:, :1], 0, np.where(knots == knots[:, -1:], 1, on_knot))
    depth = (len(levels) - 1).bit_length()

    def table(values: np.ndarray) -> Value:
        padding = ((0, 0), (0, 2**depth - len(levels)))
        whole = np.pad(np.broadcast_to(values, knots.shape), padding, constant_values=np.inf)
        return x.like(whole.ravel())

    is_above = x > knots[:, -1] + _ROUNDING
    x, edges = x.clip(knots[:, 0], knots[:, -1]), table(knots)
    at, reach = x.for_each_row(np.arange(len(knots)) << depth, np.int64), x + _ROUNDING
    for bit in reversed(range(depth)):
        at = at + (edges[at + 2**bit] <= reach).astype(np.int64) * 2**bit
    beyond = x - edges[at]
    between = table(levels)[at] + beyond * table(slopes)[at]
    level = where(is_above, 1, where(beyond <= _ROUNDING, table(on_knot)[at], between))
    return _normal_quantile(level) if step.output_distribution == "normal" else level


def _normal_quantile(level: Value) -> Value:
    tail = level.minimum(1 - level).maximum(_LEAST_QUANTILE)
    series = _normal_quantile_series()
    offset, scale = series.mapparms()
    u = (-tail.op("Log")).op("Log") * scale + offset
    size = reduce(lambda total, term: total * u + term, series.coef[-2::-1], series.coef[-1])
    return size * (0.5 - level).op("Sign")


@cache
def _normal_quantile_series() -> np.polynomial.Polynomial:
    """ONNX lacks the function. In log(-log(p)) it is so smooth that a polynomial gives it."""
    from scipy.special import ndtri

    u = np.log(np.geomspace(math.log(2), -math.log(_LEAST_QUANTILE), 200))
    return np.polynomial.Polynomial.fit(u, ndtri(np.exp(-np.exp(u))), 12)


def _principal_components(step: Any, x: Value) -> Value:
    scale = np.sqrt(step.explained_variance_).clip(np.finfo(float).eps) if step.whiten else 1
    return (x - step.mean_) @ (step.components_.T / scale)


def _products(step: Any, x: Value) -> Value:
    left, right = np.triu_indices(step.n_features_in_, int(step.interaction_only))
    return concatenate([x, x[:, left] * x[:, right]]) if len(left) else x


def _splines(step: Any, x: Value) -> Value:
    """With equally spaced knots, each B-spline is the same sum of truncated powers, shifted."""
    degree, knots = step.degree, np.array([spline.t for spline in step.bsplines_])
    low, high, count = knots[:, degree], knots[:, -degree - 1], step.bsplines_[0].c.shape[1]
    varies = high > low
    spacing = np.where(varies, (high - low) / (count - degree), 1)
    centres = np.where(varies[:, None], np.arange(count) - (degree - 1) / 2, np.inf)
    distance = abs(((x.clip(low, high) - low) / spacing)[:, :, None] - centres)
    terms = []
    for k in range(degree // 2 + 1):
        within = ((degree + 1) / 2 - k - distance).maximum(0)
        factor = (-1) ** k * math.comb(degree + 1, k) / math.factorial(degree)
        terms.append(math.prod([within] * (degree - 1), start=within * factor))
    return sum(terms[1:], terms[0]).reshape(0, centres.size)


def _random_features(step: Any, x: Value) -> Value:
    # The sine, as older releases of onnxruntime have the cosine only for float32.
    angles = x @ step.random_weights_ + (step.random_offset_ + np.pi / 2)
    return angles.op("Sin") * math.sqrt(2 / step.n_components)


def _nystroem(step: Any, x: Value) -> Value:
    return kernel(step, x, step.components_, step.gamma) @ step.normalization_.T


def _union(step: Any, x: Value) -> Value:
    return concatenate([transformed(each, x) for _, each in step.transformer_list])


_TRANSFORMERS = by_name(
    {
        "FunctionTransformer": _function,
        "FeatureUnion": _union,
        "SimpleImputer": _imputed,
        "StandardScaler": _standardised,
        "MinMaxScaler": lambda step, x: x * step.scale_ + step.min_,
        "MaxAbsScaler": lambda step, x: x / step.scale_,
        "RobustScaler": lambda step, x: (x - step.center_) / step.scale_,
        "PowerTransformer": _yeo_johnson,
        "QuantileTransformer": _quantiles,
        "PCA": _principal_components,
        "PolynomialFeatures": _products,
        "SplineTransformer": _splines,
        "RBFSampler": _random_features,
        "Nystroem": _nystroem,
        "SelectKBest SelectFromModel": lambda step, x: x[:, step.get_support(indices=True)],
    }
)
_INVERSES = by_name(
    {
        "FunctionTransformer": _inverse_function,
        "StandardScaler": lambda step, y: y * step.scale_ + step.mean_ * step.with_mean,
        "MaxAbsScaler": lambda step, y: y * step.scale_,
    }
)
