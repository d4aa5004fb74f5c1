"""A study's report page, with the analyses that apply."""

from fitsmith.report.figures import NoPlot, Page
from fitsmith.report.study_page import study_page
from fitsmith.report.trials import Trials
from fitsmith.study.analysis.gp_slice import fit_slice
from fitsmith.study.analysis.importance import measure_importance

_SLICES = 2  # of the most important parameters: one row of the page


def page_of(trials: Trials) -> Page:
    try:
        importance = measure_importance(trials, None)
    except NoPlot as reason:
        return study_page(trials, None, [], [str(reason)])
    slices, left_out = [], []
    for index in list(importance.shares)[:_SLICES]:
        try:
            slices.append(fit_slice(trials, trials.space.names[index], "ei", None))
        except NoPlot as reason:
            left_out.append(str(reason))
    return study_page(trials, importance, slices, left_out)
