"""The importance of a study's parameters, as bars."""

from dataclasses import dataclass

from fitsmith.report import charts
from fitsmith.report.figures import Chart
from fitsmith.report.text import first_of
from fitsmith.report.trials import Trials

_TRUSTED_FROM = 0.3  # with a lower R², the forest has missed most of what moves the result


@dataclass
class Importance:
    shares: dict[int, float]
    """By position in the space, the largest first."""
    explained: float
    """The forest's R² on trials that its trees did not see."""
    source: str


def importance_bars(trials: Trials, found: Importance) -> Chart:
    caption = (
        f"How much the {trials.measure} changes when one parameter is resampled (its total-effect "
        f"Sobol index). It is estimated by a forest that explains {max(found.explained, 0):.0%} of "
        f"the variance in {found.source}."
    )
    if found.explained < _TRUSTED_FROM:
        caption += " That is little, so these shares may be noise."
    first = list(found.shares.items())[: charts.MAX_BARS]
    caption += first_of(len(first), len(found.shares))
    values = [(trials.space.brief(index), share) for index, share in first]
    measured = "share of the total effect"
    return charts.bars("Parameter importance", caption, measured, values, shares=True)
