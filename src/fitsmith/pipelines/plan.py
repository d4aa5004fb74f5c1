"""What the budget allows for a table: the folds, their rows, and the operators."""

import math
from collections.abc import Collection

import numpy as np

from fitsmith.estimators.rows import TrainingRows
from fitsmith.evaluation.losses import ABSOLUTE, SQUARED, Deviance, Pinball
from fitsmith.evaluation.splits import Split, assign_folds, effective_rows
from fitsmith.pipelines.catalogue import Catalogue
from fitsmith.pipelines.evaluator import Evaluator
from fitsmith.pipelines.facts import Facts
from fitsmith.pipelines.preprocessor import Preprocessor
from fitsmith.pipelines.scoring import PredictionScorer
from fitsmith.pipelines.training import Training
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.memory import in_use

_VALIDATION_ROWS_IN_A_MINUTE = 2500
"""For a minute of one core. It grows with the root of the time."""
_MOST_VALIDATION_ROWS = 40_000
"""More would hardly steady a score, and every candidate must predict them."""
_MOST_VALIDATION_CELLS = 1_000_000
"""The same with many classes, whose probabilities are kept for every candidate."""
_SHARE_OF_A_QUICK_FIT = 0.04
"""Of the budget, for one fold of a small booster. It sets the rows that folds train on."""
_FEWEST_ROWS = 1500
"""No budget or memory limit cuts a fold to fewer."""
_SUBSAMPLE_FROM_ROWS, _SUBSAMPLE_DIVISOR = 20_000, 8
"""On a large fold, a candidate first runs on one row in eight, and may be pruned there."""
_CROSSFIT_FOLDS = 5
"""Over which thresholds, and the choice of the winner, are cross-fitted."""
MOST_FINAL_FITS = 2
"""At once. They share the memory."""
_CELL_BYTES = 48  # a fit holds several copies
_FEWEST_EFFECTIVE_ROWS = 60
"""A sample keeps this many effective rows, so that a rare class is not lost."""


def plan_evaluation(
    rows: TrainingRows,
    training: Training,
    preprocessor: Preprocessor,
    budget: Budget,
    own_splits: bool,
    operators: Collection[str],
    max_size: int,
) -> Evaluator:
    """With `own_splits`, the user's, every split is used."""
    splits = affordable_splits(rows, training, preprocessor, budget, own_splits)
    scored = np.concatenate([valid for _, valid in splits])
    y, metric, task = rows.y[scored], rows.metric, rows.task
    crossfit_folds = rows.crossfit_folds[scored] % _CROSSFIT_FOLDS
    if len(np.unique(crossfit_folds)) < 3:
        crossfit_folds = assign_folds(
            y, task, None, _CROSSFIT_FOLDS, np.random.default_rng(training.seed)
        )
    weighted = training.recipe.weighted
    decides = metric.decision != "argmax"
    # scikit-learn's threshold passes weights on only under metadata routing.
    tunes_threshold = decides and task.is_binary and not weighted
    counts: np.ndarray = np.zeros(1)
    if task.is_classification:
        counts = np.bincount(rows.y[splits[0][0]], minlength=task.n_classes)
    spread = float(np.ptp(y))
    earlier = (
        (rows.y[splits[0][0]], training.weights(splits[0][0]))
        if rows.timeline or rows.validation
        else None
    )
    scorer = PredictionScorer(
        metric, y, training.weights(scored), crossfit_folds, task, tunes_threshold, earlier
    )
    # A pipeline cannot weigh its rows by the target.
    ways = [way for way in metric.training_losses.values() if not way.relative]
    aims_at_constant = not metric.custom and (
        metric.loss in (SQUARED, ABSOLUTE) or isinstance(metric.loss, Pinball | Deviance)
    )
    facts = Facts(
        rows=training.n_rows,
        fold_rows=min(len(train) for train, _ in splits),
        width=max(1, preprocessor.width),
        task=task,
        rarest_class=int(counts.min()),
        weighted=weighted,
        training=tuple(ways) or ABSOLUTE.training,
        balances_classes=decides and not tunes_threshold,
        odd_scale=task.is_regression and not max(1e-3, 1e-4 * np.abs(y).max()) < spread < 1e12,
        seed=training.seed,
        constant=None
        if task.is_classification or aims_at_constant
        else float(scorer.baseline_predictions[0]),
    )
    subsample = None
    if len(splits[0][0]) >= _SUBSAMPLE_FROM_ROWS:
        subsample = (
            training.sample(len(splits[0][0]) // _SUBSAMPLE_DIVISOR, splits[0][0]),
            splits[0][1],
        )
    return Evaluator(
        training, preprocessor, Catalogue(facts, operators, max_size), splits, subsample, scorer
    )


def rows_that_fit(training: Training, preprocessor: Preprocessor, budget: Budget) -> int:
    """How many the memory limit allows for one fit here, where the final one is made."""
    free = (budget.memory - in_use()) / min(budget.slots, MOST_FINAL_FITS)
    rows = free / (_CELL_BYTES * (preprocessor.width + 4))
    return int(min(training.n_rows, max(_FEWEST_ROWS, float(f"{rows:.1g}"))))


def affordable_splits(
    rows: TrainingRows,
    training: Training,
    preprocessor: Preprocessor,
    budget: Budget,
    own_splits: bool,
) -> list[Split]:
    outputs = rows.task.n_outputs
    boosting = outputs * (2e-6 + 4e-7 * preprocessor.width)  # a hundred rounds, for each row
    affordable = _SHARE_OF_A_QUICK_FIT * budget.seconds / (boosting + preprocessor.row_seconds / 2)
    dilution = len(rows.y) / max(
        1, effective_rows(rows.y, rows.task)
    )  # above 1 where a class is rare
    affordable = max(affordable, _FEWEST_EFFECTIVE_ROWS * dilution, _FEWEST_ROWS)
    most_train = int(min(affordable, rows_that_fit(training, preprocessor, budget)))
    wanted = dilution * _VALIDATION_ROWS_IN_A_MINUTE * math.sqrt(budget.core_seconds / 60)
    most_valid = min(_MOST_VALIDATION_ROWS, _MOST_VALIDATION_CELLS // outputs, 4 * wanted)
    most_valid = int(max(_FEWEST_ROWS, min(most_valid, affordable)))
    splits: list[Split] = []
    for train, valid in rows.splits:
        valid = valid if rows.validation else training.sample(most_valid, valid)
        split = training.sample(most_train, train), valid
        if len(split[0]) and len(split[1]):
            splits.append(split)
        enough = sum(len(valid) for _, valid in splits) >= min(wanted, _MOST_VALIDATION_ROWS)
        if splits and not own_splits and (enough or len(split[0]) == most_train < training.n_rows):
            break
    if not splits:
        raise ValueError("No split has rows with weight in both training and validation.")
    return splits
