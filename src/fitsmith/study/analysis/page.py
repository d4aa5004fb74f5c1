"""A study's report page, from a live study or from its file."""

import json
import math
from typing import Any

from fitsmith.report.figures import NoPlot, Page
from fitsmith.report.study_page import study_page
from fitsmith.report.trials import Trials
from fitsmith.runtime.signatures import FilePath
from fitsmith.study.analysis.gp_slice import fit_slice
from fitsmith.study.analysis.importance import measure_importance
from fitsmith.study.analysis.stored_space import plain_space
from fitsmith.study.storage import read_study

_SLICES = 2  # of the most important parameters: one row of the page


def page_of_file(path: FilePath) -> Page:
    """The report of a study file, which is only read."""
    if (stored := read_study(path)) is None:
        raise ValueError(f"{path} holds no study yet.")
    settings, rows = stored
    space = settings["space"]
    positions = {
        name: {json.dumps(label): position for position, label in enumerate(entry["options"])}
        for name, entry in space.items()
        if "options" in entry
    }

    def code(name: str, config: dict[str, Any]) -> float:
        if name not in config or name not in positions:
            return config.get(name, math.nan)
        value = config[name]
        return value["option"] if isinstance(value, dict) else positions[name][json.dumps(value)]

    rows = [row | {"point": [code(name, row["config"]) for name in space]} for row in rows]
    return page_of(Trials(plain_space(space), rows, settings["maximize"]))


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
