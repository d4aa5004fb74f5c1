"""A study's plots, report and notebook display. docs/reports.md shows them."""

import json
import math
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from fitsmith.space import Space
from fitsmith.study.ledger import Ledger
from fitsmith.study.trial import Trial

if TYPE_CHECKING:
    from fitsmith.report.figures import Chart, Page, Parallel, Tree
    from fitsmith.report.trials import Trials


class Figures:
    """Each plot shows itself in a notebook, and has `show()` and `save("name.html")`."""

    space: Space
    maximize: bool
    _ledger: Ledger

    def report(self, path: str | os.PathLike[str] | None = None) -> "Page":
        """Write one page with every plot that applies, by default to report.html."""
        from fitsmith.report.files import destination
        from fitsmith.report.study_page import study_page

        path = destination(path)
        return study_page(self._plain()).write(path)

    def plot_convergence(self, by: str = "trial") -> "Chart":
        """Every result and the best so far, by "trial" or by "time"."""
        from fitsmith.report.progress import convergence

        return convergence(self._plain(), by)

    def plot_parallel(self, branch: str | None = None) -> "Parallel":
        """Parallel coordinates, which may start on a branch such as "SVC" or "kernel=rbf"."""
        from fitsmith.report.parallel import parallel_coordinates

        return parallel_coordinates(self._plain(), branch)

    def importance(self, budget: float | None = None) -> dict[str, float]:
        """Each varying parameter's share of the effect on the result, the largest first."""
        from fitsmith.report.importance import measure

        shares = measure(self._plain(), budget).shares
        return {self.space.names[index]: share for index, share in shares.items()}

    def plot_importance(self, budget: float | None = None) -> "Chart":
        """`importance` as bars, with how far the model behind it can be trusted."""
        from fitsmith.report.importance import measure, plot

        trials = self._plain()
        return plot(trials, measure(trials, budget))

    def plot_timeline(self) -> "Chart":
        """When each worker ran each trial."""
        from fitsmith.report.progress import timeline

        return timeline(self._plain())

    def plot_budgets(self) -> "Chart":
        """How well each budget of a fidelity ranks configs as the larger ones do."""
        from fitsmith.report.progress import budget_correlation

        return budget_correlation(self._plain())

    def plot_space(self) -> "Tree":
        """The parameters with their ranges, conditions and forbidden combinations."""
        from fitsmith.report.trees import space_tree

        return space_tree(self._plain().space)

    def plot_config(self, config: Mapping[str, Any] | Trial | None = None) -> "Tree":
        """The active values of a config or a trial; by default, of the best."""
        from fitsmith.report.study_page import best_config
        from fitsmith.report.trees import config_tree

        if config is None:
            return best_config(self._plain())
        point = config.point if isinstance(config, Trial) else self.space.encode(config)
        title = f"Trial {config.number}" if isinstance(config, Trial) else "Config"
        return config_tree(self._plain().space, point, title, "")

    def plot_gp(
        self, parameter: str | None = None, acquisition: str = "ei", budget: float | None = None
    ) -> "Chart":
        """A Gaussian process's mean, band and acquisition ("ei", "pi" or "ucb") along a parameter.

        It is fitted for the plot, so the study may have used any optimiser.
        """
        from fitsmith.report.slices import gaussian_slice

        return gaussian_slice(self._plain(), parameter, acquisition, budget)

    def _repr_html_(self) -> str:
        from fitsmith.report.study_page import study_card

        return study_card(self._plain())

    def _plain(self) -> "Trials":
        from fitsmith.report.trials import Trials

        self._ledger.refresh()
        names = Trial.__slots__
        rows = [{name: getattr(trial, name) for name in names} for trial in self._ledger.trials]
        return Trials(self.space.describe(), rows, self.maximize)


def page_of_file(path: str | os.PathLike[str]) -> "Page":
    """The report of a study file, which is only read."""
    from fitsmith.report.study_page import study_page
    from fitsmith.report.trials import Trials
    from fitsmith.study.storage import read_study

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
    return study_page(Trials(space, rows, settings["maximize"]))
