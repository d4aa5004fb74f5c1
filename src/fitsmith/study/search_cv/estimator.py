"""`SearchCV`: scikit-learn's parameter searches, with an optimiser choosing the candidates."""

import math
import time
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, check_cv
from sklearn.utils import check_random_state, indexable
from sklearn.utils.metadata_routing import process_routing

from fitsmith.runtime import ClusterError
from fitsmith.runtime.cluster.address import TakesScheduler
from fitsmith.runtime.signatures import (
    CVSpec,
    MetricSpec,
    RandomStateSpec,
    SchedulerSpec,
    shares_entries,
)
from fitsmith.runtime.threads import warning_filters_kept
from fitsmith.space import SpaceSpec
from fitsmith.study import Study, Trial
from fitsmith.study.running import limit
from fitsmith.study.search_cv.scores import CrossValidation, FixedSplits, results_table
from fitsmith.study.search_cv.space import InOrder, ParameterSpace
from fitsmith.study.study import OptimizerSpec

Grid: TypeAlias = Mapping[str, Any] | Sequence[Mapping[str, Any]]

_REPORTED = {"scores", "multimetric", "failure"}
_DEFAULT_TRIALS = 50


@shares_entries(Study.__doc__, Study.run.__doc__)
class SearchCV(TakesScheduler, GridSearchCV):
    """Tune an estimator by cross-validation, in place of `GridSearchCV` or `RandomizedSearchCV`.

    Their parameters, attributes and methods mean the same here.

    Parameters
    ----------
    estimator : estimator
        The scikit-learn estimator to tune.
    space : dict, list of dict, Space, path-like or None, default=None
        Lists, ranges, SciPy distributions or fitsmith's parameters, by name; or HDL.
    optimizer
    n_trials : int, "auto" or None, default="auto"
        The most candidates to try. "auto" is all of a grid, and 50 for distributions. None is no
        limit.
    cv : int, cross-validator, iterable of splits or None, default=5
        A number of folds, or the splits themselves. Every candidate gets the same splits.
    scoring : str, callable, list, dict or None, default=None
        One metric or several. None is the estimator's own `score`.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate on all the data. With several metrics it names the one to
        optimise. A function of `cv_results_` returns the best row's number.
    n_jobs : int or None, default=None
        How many candidates are scored at once. -1 is one for each core.
    scheduler
    random_state : int, RandomState or None, default=0
        The optimiser's random seed.
    timeout : float or None, default=None
        The seconds that the search may take, not counting the refit.
    trial_timeout : float or None, default=None
        The seconds after which a candidate is killed and counts as failed.
    error_score : float or "raise", default=nan
        The score of a fit that fails, or "raise" to pass its error on.
    return_train_score : bool, default=False
        Whether `cv_results_` holds training scores too.
    verbose : int, default=0
        Above 0, progress is shown on standard error.
    param_grid, param_distributions : dict, list of dict or None, default=None
        Other names for `space`.
    n_iter : int or None, default=None
        Another name for `n_trials`.
    pre_dispatch : int or str, default="2*n_jobs"
        Ignored, as candidates are handed out one at a time.

    Attributes
    ----------
    study_ : Study
        The search itself, with its trials and plots.
    cv_results_ : dict of ndarray
        Each candidate's parameters, scores and times, ready for `pandas.DataFrame`.
    best_estimator_ : estimator
        The best candidate, fitted on all the data, if `refit` is set.
    best_params_ : dict
        Its parameters.
    best_score_ : float
        Its mean score over the folds.
    best_index_ : int
        Its row in `cv_results_`.
    scorer_ : callable or dict
        The scorer, or one for each metric.
    multimetric_ : bool
        Whether there are several metrics.
    n_splits_ : int
        The number of folds.
    refit_time_ : float
        The seconds that the refit took.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns, if `best_estimator_` has them.
    """

    def __init__(
        self,
        estimator: Any,
        space: Grid | SpaceSpec | None = None,
        optimizer: OptimizerSpec = "auto",
        n_trials: int | Literal["auto"] | None = "auto",
        cv: CVSpec | None = 5,
        scoring: MetricSpec | Collection[str] | Mapping[str, MetricSpec] | None = None,
        *,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        n_jobs: int | None = None,
        scheduler: SchedulerSpec | None = None,
        random_state: RandomStateSpec | None = 0,
        timeout: float | None = None,
        trial_timeout: float | None = None,
        error_score: float | Literal["raise"] = math.nan,
        return_train_score: bool = False,
        verbose: int = 0,
        param_grid: Grid | None = None,
        param_distributions: Grid | None = None,
        n_iter: int | None = None,
        pre_dispatch: int | str = "2*n_jobs",
    ) -> None:
        super().__init__(
            estimator,
            param_grid,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.space = space
        self.optimizer = optimizer
        self.n_trials = n_trials
        self.scheduler = scheduler
        self.random_state = random_state
        self.timeout = timeout
        self.trial_timeout = trial_timeout
        self.param_distributions = param_distributions
        self.n_iter = n_iter

    @warning_filters_kept()
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Search, then refit the best candidate.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training data.
        y : array-like or None, default=None
            The target. None for an unsupervised estimator.
        **params : dict
            `groups` for the splitter, and parameters of the estimator's `fit`.

        Returns
        -------
        self
            The fitted estimator.
        """
        if not (isinstance(self.refit, bool | np.bool_ | str) or callable(self.refit)):
            raise ValueError(
                f"refit must be True, False, a metric's name or a function, got {self.refit!r}"
            )
        if self.error_score != "raise" and not isinstance(self.error_score, Real):
            raise ValueError(f"error_score must be a number or 'raise', got {self.error_score!r}")
        X, y = indexable(X, y)
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params)
            fit_params, split_params = routed.estimator.fit, routed.splitter.split
        else:
            fit_params = dict(params)
            split_params = {"groups": fit_params.pop("groups", None)}
        splitter = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits = FixedSplits(splitter, X, y, **split_params)
        self.n_splits_ = splits.get_n_splits()
        self._tabulate(*self._search(X, y, splits, params))
        for name in "best_index_", "best_params_", "best_score_", "best_estimator_":
            if hasattr(self, name):  # from an earlier fit
                delattr(self, name)
        if self.refit or not self.multimetric_:
            self._choose()
        if self.refit:
            # Parameters may be estimators, which must stay unfitted in the user's grid.
            best = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
            start = time.perf_counter()
            best.fit(*([X] if y is None else [X, y]), **fit_params)
            self.best_estimator_, self.refit_time_ = best, time.perf_counter() - start
            if hasattr(best, "feature_names_in_"):
                self.feature_names_in_ = best.feature_names_in_
        return self

    def _search(
        self, X: Any, y: Any, splits: FixedSplits, params: dict[str, Any]
    ) -> tuple[ParameterSpace, list[Trial]]:
        specs = [
            s for s in (self.space, self.param_grid, self.param_distributions) if s is not None
        ]
        if len(specs) != 1:
            raise ValueError(
                f"give one of space, param_grid and param_distributions, got {len(specs)}"
            )
        seed: Any = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        parameters = ParameterSpace(specs[0], int(seed))
        n_trials = self._most_trials(parameters)
        is_whole = parameters.fits_in(n_trials)
        if n_trials is None and self.timeout is None and not is_whole:
            raise ValueError("this space has no end, so n_trials or timeout must be set")
        in_order = is_whole and self.timeout is None and self.optimizer == "auto"
        optimizer = InOrder if in_order else self.optimizer
        one_candidate = GridSearchCV(
            self.estimator,
            {},
            scoring=self.scoring,
            refit=False,
            cv=splits,
            error_score=self.error_score,
            return_train_score=self.return_train_score,
        )
        self.study_ = Study(parameters.space, optimizer, int(seed), maximize=True)
        try:
            self.study_.run(
                CrossValidation(one_candidate, parameters, X, y, params, self.refit),
                n_trials,
                self.timeout,
                self.n_jobs,
                bool(self.verbose),
                trial_timeout=self.trial_timeout,
                scheduler=self.scheduler,
                callbacks=self._raise_from,
                max_initial_failures=None,
            )
        except ClusterError as error:
            if not (finished := len(self.study_.history)):
                raise
            warnings.warn(f"{error} The search ends with {finished} tried.", stacklevel=4)
        if self.study_.stop_reason == "interrupted":
            raise KeyboardInterrupt
        trials = self.study_.history
        if is_whole:  # GridSearchCV's order, so that ties fall the same way
            trials.sort(key=lambda trial: np.nan_to_num(trial.point).tolist())
        return parameters, trials

    def _most_trials(self, parameters: ParameterSpace) -> int | None:
        name = "n_trials" if self.n_iter is None else "n_iter"
        if (n_trials := getattr(self, name)) == "auto":
            # `RandomizedSearchCV` samples its distributions, even where all of them are lists.
            is_grid = parameters.is_grid and self.param_distributions is None
            return None if is_grid else _DEFAULT_TRIALS
        limit(name, n_trials, whole=True)
        return n_trials

    def _raise_from(self, study: Study, trial: Trial) -> None:
        """Pass on what a candidate raised or warned of."""
        report = trial.info or {}
        if "exception" in report:
            raise report["exception"]
        if "warnings" not in report and self.error_score == "raise":  # it was killed
            raise RuntimeError(f"the candidate {trial.config} failed: {trial.error}")
        shown = globals().setdefault("__warningregistry__", {})  # so that each shows once
        for text, category, filename, line in report.pop("warnings", ()):
            warnings.warn_explicit(text, category, filename, line, registry=shown)

    def _tabulate(self, parameters: ParameterSpace, trials: list[Trial]) -> None:
        if not trials:
            raise ValueError(f"no candidate finished within timeout={self.timeout}")
        reports: list[dict[str, Any]] = [
            t.info if t.info and _REPORTED & t.info.keys() else {"failure": t.error} for t in trials
        ]
        failures = [report["failure"] for report in reports if "failure" in report]
        first_scored = next(
            (r for r, t in zip(reports, trials, strict=True) if t.state == "complete"), None
        )
        if first_scored is None:
            cause = failures[0] if failures else "the scorer gave no finite score"
            raise ValueError(f"All {len(trials)} candidates failed. The first: {cause}")
        if failures:
            count = f"{len(failures)} of {len(trials)} candidates"
            message = f"Fits failed for {count}. The first: {failures[0]}"
            warnings.warn(message, FitFailedWarning, stacklevel=4)
        self.multimetric_ = first_scored["multimetric"]
        self.cv_results_ = results_table(
            [parameters.parameters(trial.config) for trial in trials],
            [report.get("scores") for report in reports],
            self.error_score,
        )
        for trial in trials:  # cv_results_ has the reports now
            trial.info = {k: v for k, v in (trial.info or {}).items() if k not in _REPORTED} or None
        if isinstance(self.scoring, list | tuple | set | Mapping):
            named = (
                self.scoring if isinstance(self.scoring, Mapping) else {s: s for s in self.scoring}
            )
            self.scorer_ = {name: check_scoring(self.estimator, s) for name, s in named.items()}
        else:
            self.scorer_ = check_scoring(self.estimator, self.scoring)

    def _choose(self) -> None:
        results = self.cv_results_
        if callable(self.refit):
            index = self.refit(results)
            if not isinstance(index, Integral) or not 0 <= int(index) < len(results["params"]):
                raise ValueError(f"refit must return a row number of cv_results_, got {index!r}")
            self.best_index_ = int(index)
        else:
            metric = self.refit if self.multimetric_ else "score"
            self.best_index_ = int(results[f"rank_test_{metric}"].argmin())
            self.best_score_ = results[f"mean_test_{metric}"][self.best_index_]
        self.best_params_ = results["params"][self.best_index_]
