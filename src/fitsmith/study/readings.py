"""What can be read from a study: its best results and its trials."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from fitsmith.space import Space
from fitsmith.study import views
from fitsmith.study.failures import TrialsFailed
from fitsmith.study.results import Estimate, Results
from fitsmith.study.trial import Trial
from fitsmith.study.trial_store import TrialStore

if TYPE_CHECKING:
    import pandas as pd


class Readings:
    """Each first reads what other processes have added to the study's file."""

    space: Space
    stop_reason: str | None
    _store: TrialStore

    @property
    def best_trial(self) -> Trial:
        """The best feasible trial on the largest budget that has a result.

        With several objectives, it is the end of the Pareto front that is best on the first. In a
        noisy study, it is a trial of the config with the best estimated mean.
        """
        return self._best().trial

    @property
    def best_config(self) -> dict[str, Any]:
        """The config of `best_trial`."""
        return self.space.decode(self.best_trial.point)

    @property
    def best_loss(self) -> float:
        """The result of `best_trial`, which is the highest if the study maximises.

        In a noisy study, it is the estimated mean of `best_config`.
        """
        return self._best().values[0]

    @property
    def best_standard_error(self) -> float:
        """The standard error of `best_loss` in a noisy study, and otherwise NaN."""
        return self._best().standard_error

    @property
    def best_trials(self) -> list[Trial]:
        """The trials of `pareto_front`, in its order."""
        self._store.refresh()
        return [estimate.trial for estimate in self._results.front()]

    @property
    def history(self) -> list[Trial]:
        """The finished trials, by number."""
        self._store.refresh()
        return [trial for trial in self._store.trials if trial.finished]

    @property
    def pending(self) -> list[Trial]:
        """The trials that are running, here or elsewhere, or that wait to be run again."""
        self._store.refresh()
        return list(self._store.unfinished.values())

    @property
    def queue(self) -> list[dict[str, Any]]:
        """The configs from `enqueue` that have not started, in order."""
        return list(map(self.space.decode, self._store.queue()))

    @property
    def trials(self) -> "pd.DataFrame":
        """A row for each finished trial, with NaN for the loss of a pruned or failed one."""
        return views.table(self.history, self.space, self._store.goals)

    def pareto_front(self) -> "pd.DataFrame":
        """List the feasible trials that no other matches or beats on every objective.

        Returns
        -------
        DataFrame
            A row for each, from the best on the first objective. The columns are its number, the
            objectives, the constraints and the parameters. It is empty if no trial is feasible.
        """
        self._store.refresh()
        return views.front_table(self._results, self.space, self._store.goals)

    def __repr__(self) -> str:
        store = self._store
        store.refresh()
        return views.summary(store.trials, self._results, self.space, store.goals, self.stop_reason)

    @cached_property
    def _results(self) -> Results:
        store = self._store
        return Results(store.complete, store.space, store.goals, store.noisy)

    def _best(self) -> Estimate:
        self._store.refresh()
        if front := self._results.front():
            return front[0]
        finished, reason = self.history, self._results.infeasibility()
        if finished and all(trial.state == "failed" for trial in finished):
            raise TrialsFailed.of(finished)
        reason = reason or ("every trial was pruned or failed" if finished else "none has finished")
        raise ValueError(f"the study has no best trial: {reason}")
