"""The features that cannot be used together, refused before any work is done."""

from collections.abc import Mapping
from typing import Any

SEVERAL_TARGETS = "several targets"
_REFUSALS = {
    ("validation", "cv"): "validation and cv both say which rows to score on. Leave one out.",
    ("quantiles", "monotone"): "quantiles cannot be constrained. Leave out quantiles or monotone.",
    ("quantiles", "validation"): "quantiles are trained on the scored rows. Leave out validation.",
    ("refit", SEVERAL_TARGETS): "refit needs a single target. Call fit, or for_target(name).refit.",
} | {
    (name, SEVERAL_TARGETS): f"{name} needs a single target, and y has several columns."
    for name in ("checkpoint", "max_latency_ms", "monotone", "quantiles", "validation")
}


def check_combination(features: Mapping[str, Any]) -> None:
    """They are parameters and arguments by name. One that is None, false or `{}` is not in use."""
    in_use = {name for name, value in features.items() if _is_in_use(value)}
    for pair, refusal in _REFUSALS.items():
        if in_use.issuperset(pair):
            raise ValueError(refusal)


def _is_in_use(value: Any) -> bool:
    return bool(value) if isinstance(value, bool | Mapping) else value is not None
