"""Callbacks that report each boosting round to a trial, and prune it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fitsmith.runtime.extras import needs_extra
from fitsmith.runtime.signatures import shares_entries
from fitsmith.study.trial import Pruned, Trial

# XGBoost does not tell a callback which way a metric improves.
_XGBOOST_MAXIMISES = ("auc", "aucpr", "map", "ndcg", "pre", "ams", "interval-regression-accuracy")


class _Score(NamedTuple):
    data: str
    metric: str
    value: float
    is_maximised: bool | None


def lightgbm_callback(
    trial: Trial, metric: str | None = None, data: str | None = None
) -> Callable[[Any], None]:
    """Make a callback for `lightgbm.train`, `lightgbm.cv` or an `LGBMModel`'s `fit`.

    It reports the validation score after each round, and raises `Pruned` when it should. A score
    that improves in the other direction than the objective is negated.

    Parameters
    ----------
    trial : Trial
        The running trial.
    metric : str or None, default=None
        The name of the metric to report. None is the first.
    data : str or None, default=None
        The name of the validation set. None is the last that is not the training set.

    Returns
    -------
    callable
        For LightGBM's `callbacks`.
    """

    def callback(state: Any) -> None:
        scores = [_Score(*result[:4]) for result in state.evaluation_result_list or ()]
        _report(trial, _chosen(scores, metric, data), state.iteration + 1)

    return callback


@shares_entries(lightgbm_callback.__doc__)
def xgboost_callback(trial: Trial, metric: str | None = None, data: str | None = None) -> Any:
    """Make a callback for `xgboost.train`, `xgboost.cv` or an `XGBModel`.

    It acts as `lightgbm_callback` does.

    Parameters
    ----------
    trial, metric, data

    Returns
    -------
    xgboost.callback.TrainingCallback
        For XGBoost's `callbacks`.
    """
    from fitsmith.study.command_output import higher_is_better

    with needs_extra("xgboost", "xgboost_callback"):
        from xgboost.callback import TrainingCallback

    def score(data: str, name: str, value: Any) -> _Score:
        is_maximised = name.split("@")[0].rstrip("-") in _XGBOOST_MAXIMISES or higher_is_better(
            name
        )
        mean = value[0] if isinstance(value, tuple) else value  # `cv` adds the deviation
        return _Score(data, name, mean, is_maximised)

    class Pruning(TrainingCallback):
        def before_training(self, model: Any) -> Any:
            # XGBoost counts from 0 even when it continues a model, as after a promotion.
            self._earlier = getattr(model, "num_boosted_rounds", int)()
            return model

        def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
            logs = evals_log.items()
            scores = [score(d, name, log[-1]) for d, each in logs for name, log in each.items()]
            _report(trial, _chosen(scores, metric, data), self._earlier + epoch + 1)
            return False

    return Pruning()


def _chosen(scores: Sequence[_Score], metric: str | None, data: str | None) -> _Score:
    if not scores:
        raise ValueError("pruning needs a validation set, and training was given none")
    held_out = [score for score in scores if score.data not in ("train", "training")]
    wanted = data or (held_out or scores)[-1].data
    for score in scores:
        if score.data == wanted and metric in (None, score.metric):
            return score
    known = ", ".join(f"{score.metric!r} on {score.data!r}" for score in scores)
    raise ValueError(f"metric and data must be among {known}; got {metric!r} on {wanted!r}")


def _report(trial: Trial, score: _Score, step: int) -> None:
    is_opposed = score.is_maximised not in (None, trial._running().goals.maximize)
    trial.report(-score.value if is_opposed else score.value, step)
    if trial.should_prune():
        raise Pruned
