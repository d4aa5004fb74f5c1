"""`AutoClassifier` and `AutoRegressor`: scikit-learn estimators over the search."""

import os
from functools import partial
from typing import Any, Self

from fitsmith.estimators.base import Classifier, Regressor
from fitsmith.estimators.display import LiveProgress
from fitsmith.estimators.tabular import TabularEstimator
from fitsmith.runtime.threads import one_thread
from fitsmith.tabular.checkpoint import Checkpoint
from fitsmith.tabular.conclusion import conclude
from fitsmith.tabular.preparation import prepare, share_memory
from fitsmith.tabular.proposals import Menu, Proposer
from fitsmith.tabular.search import Search


class _AutoEstimator(TabularEstimator):
    """Finds the best ensemble for a table within a budget.

    Parameters
    ----------
    time_budget : seconds for all of `fit`.
    metric : a built-in name, a scikit-learn scorer or its name, or a function of the truth and
        the predictions. The default is log_loss, or rmse for regression.
    n_models : how many candidates to try. It replaces `time_budget`, and makes one seed give one
        result.
    learners : names of the model families to try. The default is all.
    space : a search space of scikit-learn estimators, tried in place of the built-in learners,
        or beside those that `learners` names.
    experience : what past tables taught, from `fitsmith learn`. The default ships with fitsmith.
    cv : a count of folds, a splitter or a list of splits. The default suits the size and budget.
    time : the column along which to validate forward in time, by name or position. "auto" takes a
        date column that the rows are sorted by, if there is one. None shuffles the rows.
    column_types : how to read some columns, by name or position.
    checkpoint : a folder for finished candidates, from which a rerun carries on.
    n_jobs : worker processes; -1 is every core.
    scheduler : a Dask client or a scheduler's address, whose workers replace those processes.
    memory_limit : such as "4GB", for the fit and its workers. The default follows the machine.
    random_state : the seed.
    verbose : whether to show progress and a summary, on standard error.
    """

    def __init__(
        self,
        time_budget: float | None = 60,
        metric: Any = None,
        *,
        n_models: int | None = None,
        learners: Any = None,
        space: Any = None,
        experience: Any = None,
        cv: Any = None,
        time: str | int | None = "auto",
        column_types: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
        n_jobs: int | None = -1,
        scheduler: Any = None,
        memory_limit: float | str | None = None,
        random_state: Any = 0,
        verbose: bool = True,
    ) -> None:
        self.time_budget = time_budget
        self.metric = metric
        self.n_models = n_models
        self.learners = learners
        self.space = space
        self.experience = experience
        self.cv = cv
        self.time = time
        self.column_types = column_types
        self.checkpoint = checkpoint
        self.n_jobs = n_jobs
        self.scheduler = scheduler
        self.memory_limit = memory_limit
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search, blend and calibrate. Rows that share a group are never split apart."""
        budget, seed = self._budget(), self._seed()
        menu = Menu.of(self.learners, self.space, self.experience, self._task == "classification")
        with LiveProgress(self.verbose, budget) as progress, one_thread():
            (X, y, sample_weight, groups), left_out = self._records(X, y, sample_weight, groups)
            rows = self._read_rows(X, y, sample_weight, groups, budget, self.cv, seed)
            rows.notices += left_out
            problem = prepare(rows, budget, seed)
            schema, target, notices = rows.schema, rows.target, rows.notices
            del rows  # the problem has its own copy, in another order
            budget = share_memory(problem, budget)
            checkpoint = None
            if self.checkpoint is not None:
                identity = [problem.fingerprint, schema.to_json(), menu.describe()]
                checkpoint = Checkpoint(self.checkpoint, identity)
            proposer = Proposer(menu, problem, budget)
            search = Search(problem, proposer, budget, checkpoint)
            search.run(progress.show)
        # OpenBLAS restarts its threads here after the forks, and they spin for a tenth of a second.
        # That is better spent beside the closing steps than beside the user's first prediction.
        with one_thread():
            notices += checkpoint.notices if checkpoint else []
            settings = self._plain_settings()
            return self._finish(partial(conclude, search, schema, target, settings, notices))


class AutoClassifier(Classifier, _AutoEstimator):
    __doc__ = _AutoEstimator.__doc__


class AutoRegressor(Regressor, _AutoEstimator):
    __doc__ = _AutoEstimator.__doc__
