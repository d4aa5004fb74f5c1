"""A study's plots, report and notebook display. docs/reference/reports.md shows them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from fitsmith.runtime.signatures import FilePath, shares_entries
from fitsmith.study.readings import Readings
from fitsmith.study.trial import Trial

if TYPE_CHECKING:
    from fitsmith.report.figures import Chart, Page, Parallel, Tree
    from fitsmith.report.trials import Trials


class Figures(Readings):
    """Each plot shows itself in a notebook, and has `show()` and `save("name.html")`."""

    def report(self, path: FilePath | None = None) -> "Page":
        """Write an HTML report with every plot that applies.

        Parameters
        ----------
        path : path-like or None, default=None
            The file to write. None is report.html.

        Returns
        -------
        Page
            The report, which shows itself in a notebook.
        """
        from fitsmith.report.figures import destination
        from fitsmith.study.analysis.page import page_of

        path = destination(path)
        return page_of(self._plot_data()).write(path)

    def plot_convergence(self, by: str = "trial", objective: str | None = None) -> "Chart":
        """Plot the progress of the search.

        Parameters
        ----------
        by : {"trial", "time"}, default="trial"
            What the horizontal axis shows.
        objective : str or None, default=None
            The name of one of several objectives. None is the first.

        Returns
        -------
        Chart
            Every result, and the best so far.
        """
        from fitsmith.report.progress import convergence

        return convergence(self._plot_data(objective), by)

    def plot_pareto_front(self, x: str | None = None, y: str | None = None) -> "Chart":
        """Plot the trade-off between two objectives, or an objective and a constraint.

        Parameters
        ----------
        x, y : str or None, default=None
            The names of the values on the two axes. None takes them in their order.

        Returns
        -------
        Chart
            Every result, with the Pareto front and the infeasible trials set apart.
        """
        from fitsmith.report.pareto import pareto_chart

        return pareto_chart(self._plot_data(), x, y)

    @shares_entries(plot_convergence.__doc__)
    def plot_curves(self, objective: str | None = None) -> "Chart":
        """Plot the learning curves that the trials reported.

        Parameters
        ----------
        objective

        Returns
        -------
        Chart
            A line for each trial, which ends where it was pruned.
        """
        from fitsmith.report.learning_curves import learning_curves

        return learning_curves(self._plot_data(objective))

    def plot_parallel(self, branch: str | None = None) -> "Parallel":
        """Plot the trials in parallel coordinates.

        Parameters
        ----------
        branch : str or None, default=None
            The branch of a conditional space to show first, such as "SVC" or "kernel=rbf".

        Returns
        -------
        Parallel
            A line for each trial.
        """
        from fitsmith.report.parallel import parallel_coordinates

        return parallel_coordinates(self._plot_data(), branch)

    @shares_entries(plot_convergence.__doc__)
    def importance(
        self, budget: float | None = None, objective: str | None = None
    ) -> dict[str, float]:
        """Estimate how much each parameter affects the result.

        Parameters
        ----------
        budget : float or None, default=None
            With a fidelity, the budget whose trials to use. None is the largest with enough
            results.
        objective

        Returns
        -------
        dict of str to float
            Total-effect Sobol indices, scaled to sum to 1. The largest is first.
        """
        from fitsmith.study.analysis.importance import measure_importance

        shares = measure_importance(self._plot_data(objective), budget).shares
        return {self.space.names[index]: share for index, share in shares.items()}

    @shares_entries(importance.__doc__)
    def plot_importance(self, budget: float | None = None, objective: str | None = None) -> "Chart":
        """Plot `importance`.

        Parameters
        ----------
        budget, objective

        Returns
        -------
        Chart
            A bar for each parameter, and how well the model behind them fits.
        """
        from fitsmith.report.importance import importance_bars
        from fitsmith.study.analysis.importance import measure_importance

        trials = self._plot_data(objective)
        return importance_bars(trials, measure_importance(trials, budget))

    def plot_timeline(self) -> "Chart":
        """Plot when each worker ran each trial.

        Returns
        -------
        Chart
            A row of bars for each worker.
        """
        from fitsmith.report.progress import timeline

        return timeline(self._plot_data())

    def plot_budgets(self) -> "Chart":
        """Plot how well the small budgets of a fidelity rank configs as the large ones do.

        Returns
        -------
        Chart
            Spearman's correlation between each two budgets.
        """
        from fitsmith.report.progress import budget_correlation

        return budget_correlation(self._plot_data())

    def plot_space(self) -> "Tree":
        """Draw the search space.

        Returns
        -------
        Tree
            The parameters with their ranges, conditions and forbidden combinations.
        """
        from fitsmith.report.trees import space_tree

        return space_tree(self._plot_data().space)

    def plot_config(self, config: Mapping[str, Any] | Trial | None = None) -> "Tree":
        """Draw one config.

        Parameters
        ----------
        config : dict, Trial or None, default=None
            The config, or its trial. None is the best.

        Returns
        -------
        Tree
            Its active values.
        """
        from fitsmith.report.study_page import best_config
        from fitsmith.report.trees import config_tree

        if config is None:
            return best_config(self._plot_data())
        point = config.point if isinstance(config, Trial) else self.space.encode(config)
        title = f"Trial {config.number}" if isinstance(config, Trial) else "Config"
        return config_tree(self._plot_data().space, point, title, "")

    @shares_entries(importance.__doc__)
    def plot_gp(
        self, parameter: str | None = None, acquisition: str = "ei", budget: float | None = None
    ) -> "Chart":
        """Plot a Gaussian process along one parameter, through the best config.

        It is fitted for the plot, so the study may have used any optimiser.

        Parameters
        ----------
        parameter : str or None, default=None
            The parameter's name. None will do if only one varies.
        acquisition : {"ei", "pi", "ucb"}, default="ei"
            Expected improvement, probability of improvement or the confidence bound.
        budget

        Returns
        -------
        Chart
            The mean, its 95% band and the acquisition function.
        """
        from fitsmith.report.slices import slice_chart
        from fitsmith.study.analysis.gp_slice import fit_slice

        trials = self._plot_data()
        return slice_chart(trials, fit_slice(trials, parameter, acquisition, budget))

    def _repr_html_(self) -> str:
        from fitsmith.report.study_page import study_card

        return study_card(self._plot_data())

    def _plot_data(self, objective: str | None = None) -> "Trials":
        from fitsmith.report.trials import Best, Trials
        from fitsmith.study.stored_space import plain_space

        self._store.refresh()
        names = Trial.__slots__
        rows = [{name: getattr(trial, name) for name in names} for trial in self._store.trials]
        space, goals = plain_space(self.space.describe()), self._store.goals
        objectives = {name: way == "maximize" for name, way in goals.objectives.items()}
        front = [Best(e.trial.number, e.values, e.standard_error) for e in self._results.front()]
        return Trials(space, rows, goals.maximize, objectives, goals.constraints, front, objective)
