"""Whatever a user passes as `metric`: a name, a scikit-learn scorer or a function."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names

from fitsmith.data.target import task_of
from fitsmith.data.words import BOOLEANS, fold, listing, nearest_hint, spell
from fitsmith.evaluation.class_order import class_ranks
from fitsmith.evaluation.losses import LEAST_SQUARES, LOG, SQUARED
from fitsmith.evaluation.metrics import (
    WITH_A_NUMBER,
    Metric,
    Takes,
    built_in_metrics,
    metric_names,
    quadratic_kappa,
)
from fitsmith.evaluation.nearest_loss import with_nearest_loss
from fitsmith.evaluation.scorers import KNOWN_FUNCTIONS, Scorer
from fitsmith.runtime.printing import counted
from fitsmith.task import BINARY, REGRESSION

_PROBE_ROWS = 200
"""Made-up rows on which a user's metric is tried before the search."""
_RARE_BELOW = 0.4
"""Of two words, one with a smaller share of the rows is taken to be the positive class."""


def resolve_metric(
    metric: Any, classes: np.ndarray | None, y: np.ndarray, order: list[Any] | None = None
) -> Metric:
    """`y` is the encoded target, on which a custom metric is tried before the search.

    `order` lists the classes from lowest to highest, if the target's type declares that.
    """
    found = _of_argument(metric, classes, y, order)
    if classes is not None:
        return found
    if found.custom:
        found = with_nearest_loss(found, _spread_sample(y), y)
    _check_target(found, y)
    training = tuple(way for way in found.training_losses.values() if way.suits(y))
    return replace(found, training=training or (LEAST_SQUARES,))


def fitted_metric(record: dict[str, Any], given: Any, classes: Any, y: np.ndarray) -> Metric | None:
    """The metric of a fitted model, unless it was the user's own code and `given` is not that.

    `y` is some of the encoded target that the model was fitted to.
    """
    spec, name = record["metric_spec"], record["metric"]
    if record["class_ranks"] and name == "quadratic_kappa":
        return quadratic_kappa(tuple(record["class_ranks"]))
    if isinstance(spec, dict) or (spec is None and callable(given)):
        scorer = Scorer.from_spec(spec) if spec else Scorer.of(given)
        return _of_scorer(name, scorer, classes, y, record["positive"])
    return _of_name(name, classes, y, record["positive"]) if spec else None


def default_positive(classes: np.ndarray | None, y: np.ndarray) -> int | None:
    """Of two classes: true, yes or 1; else a rare word; else the second."""
    if classes is None or len(classes) != 2:
        return None
    truths = [BOOLEANS.get(fold(spell(label))) for label in classes.tolist()]
    if truths.count(True) == 1:
        return truths.index(True)
    are_words = all(isinstance(label, str) for label in classes.tolist())
    return 0 if are_words and np.mean(y == 0) < _RARE_BELOW else 1


def _of_argument(
    metric: Any, classes: np.ndarray | None, y: np.ndarray, order: list[Any] | None
) -> Metric:
    positive = default_positive(classes, y)
    if metric is None:
        metric = metric_names(task_of(classes))[0]
    if callable(metric) or isinstance(metric, Scorer):
        scorer = metric if isinstance(metric, Scorer) else Scorer.of(metric)
        return _of_scorer(scorer.name, scorer, classes, y, positive)
    if not isinstance(metric, str):
        raise ValueError(f"metric must be a name, a scorer or a function; got {metric!r}.")
    name, colon, detail = metric.partition(":")
    if name == "quadratic_kappa" and classes is not None:
        found = quadratic_kappa(class_ranks(classes, detail.split(",") if colon else order))
        return replace(found, positive=positive, spec=name)
    if colon and name not in (*WITH_A_NUMBER, "quadratic_kappa"):
        if classes is None or len(classes) != 2:
            raise ValueError(f"A positive class, as in metric={metric!r}, needs two classes.")
        labels = [spell(label) for label in classes.tolist()]
        if detail not in labels:
            raise ValueError(
                f"The positive class must be one of {listing(labels)}; got {detail!r}."
            )
        metric, positive = name, labels.index(detail)
    return replace(_of_name(metric, classes, y, positive), spec=metric)


def _of_name(name: str, classes: np.ndarray | None, y: np.ndarray, positive: int | None) -> Metric:
    task, (family, colon, number) = task_of(classes), name.partition(":")
    built_in = built_in_metrics(task, 1 if positive is None else positive)
    if name in built_in:
        return built_in[name]
    if family in WITH_A_NUMBER and task.is_regression:
        make, default = WITH_A_NUMBER[family]
        try:
            value = float(number) if colon else default
        except ValueError:
            raise ValueError(
                f"{family} takes a number, as in {family}:{default}; got {number!r}."
            ) from None
        return replace(make(value), name=name)
    names = metric_names(task)
    for_other_task = family in metric_names(BINARY if task.is_regression else REGRESSION)
    if for_other_task or name not in get_scorer_names():
        hint = "" if for_other_task else nearest_hint(name, {*names, *get_scorer_names()})
        raise ValueError(
            f"metric must be one of {', '.join(names)}, a scikit-learn scorer for "
            f"{task.name} or a function; got {name!r}.{hint}"
        )
    scorer = Scorer.of(get_scorer(name))
    return _of_scorer(name, _about(scorer, classes, positive), classes, y, positive)


def _about(scorer: Scorer, classes: np.ndarray | None, positive: int | None) -> Scorer:
    """With this positive class, if it is a metric of one class."""
    is_one_sided = "pos_label" in scorer.settings
    if classes is None or positive is None or not is_one_sided or "pos_label" in scorer.options:
        return scorer
    return replace(scorer, options=scorer.options | {"pos_label": classes.tolist()[positive]})


def _of_scorer(
    name: str, scorer: Scorer, classes: np.ndarray | None, y: np.ndarray, positive: int | None
) -> Metric:
    if classes is not None and len(classes) == 2:
        labels, wanted = classes.tolist(), scorer.settings.get("pos_label")
        if wanted in labels:
            positive = labels.index(wanted)
        elif scorer.options.get("pos_label") is not None:
            raise ValueError(f"pos_label must be one of {listing(labels)}; got {wanted!r}.")
        else:
            scorer = _about(scorer, classes, positive)
    like = _trained_like(scorer, classes, y)
    if like and classes is None:
        _check_target(replace(like, name=name), y)
    takes: list[Takes] = ["probabilities", "labels"]
    if classes is None:
        takes = ["values"]
    elif scorer.sign:
        takes = ["probabilities" if scorer.takes_probabilities else "labels"]
    elif like:
        takes = [like.takes]
    found = _probe(name, scorer, takes, classes, y, scorer.takes_weights)
    if like and like.takes == found.takes:
        own = ("name", "measure", "greater_is_better", "weighted")
        found = replace(like, **{field: getattr(found, field) for field in own})
    measure_for = partial(scorer.measure, takes=found.takes, weighted=found.weighted)
    return replace(found, positive=positive, spec=scorer.spec, measure_for=measure_for)


def _trained_like(scorer: Scorer, classes: np.ndarray | None, y: np.ndarray) -> Metric | None:
    """The built-in metric that one of scikit-learn's functions is trained for as."""
    settings, name = scorer.settings, KNOWN_FUNCTIONS.get(scorer.known_as or "")
    if name is None or settings.get("power", 0) < 0:
        return None
    if name.partition(":")[0] not in metric_names(task_of(classes)):
        if classes is not None:  # star ratings have an absolute error, and the probe refuses words
            return None
        raise ValueError(
            f"The metric {scorer.name!r} cannot score this target: it is for classification."
        )
    if classes is not None and settings.get("weights"):  # Cohen's kappa, for ordered classes
        stated = settings.get("labels")
        return quadratic_kappa(class_ranks(classes, list(classes if stated is None else stated)))
    if name == "recall" and settings["average"] == "macro":
        name = "balanced_accuracy"
    return _of_name(name.format(**settings), classes, y, None)


def _check_target(metric: Metric, y: np.ndarray) -> None:
    if (refusal := metric.loss.refuses(y)) and (bad := refusal[0]).any():
        raise ValueError(
            f"The metric {metric.name!r} needs a target that {refusal[1]}, but y breaks that in "
            f"{counted(int(bad.sum()), 'row')}, first {y[bad][0]:g} in row {bad.argmax() + 1}. "
            "Choose another metric, such as mae, or leave those rows out."
        )


def _spread_sample(y: np.ndarray) -> np.ndarray:
    """From the whole range of the target, whatever the order of the rows."""
    places = np.linspace(0, len(y) - 1, min(len(y), _PROBE_ROWS)).round().astype(int)
    return np.random.default_rng(0).permutation(np.sort(y)[places])


def _probe(
    name: str,
    scorer: Scorer,
    kinds: list[Takes],
    classes: np.ndarray | None,
    y: np.ndarray,
    weighted: bool,
) -> Metric:
    """Score good and bad predictions, to learn what the metric takes and its direction."""
    if classes is None:
        truth, spread = _spread_sample(y), np.ptp(y) or 1.0
        trials = {"values": (truth + 1e-6 * spread, truth.max() + truth.min() - truth + spread)}
    else:
        count = len(classes)
        truth, flags = np.tile(np.arange(count), 2), np.eye(count)
        wrong = (truth + 1) % count
        wrong[0] = 0  # a mere renaming is perfect to a clustering metric
        # The true class comes last in a wrong row, for a metric of the top few.
        soft = 0.7 * flags + 0.3 / count
        misled = soft[wrong] - 0.1 / count * (flags[truth] - flags[wrong])
        trials = {"probabilities": (soft[truth], misled), "labels": (truth, wrong)}
    problem = "it gives right and wrong predictions the same score"
    for takes in kinds:
        measure = scorer.measure(classes, takes, weighted)
        try:
            right, mistaken = (measure(truth, each, np.ones(len(truth))) for each in trials[takes])
        except Exception as error:
            problem = f"{type(error).__name__}: {' '.join(str(error).split())}"
            if weighted and "sample_weight" in problem:  # a scorer whose metric takes none
                return _probe(name, scorer, kinds, classes, y, False)
            continue
        if right < mistaken and scorer.sign:
            raise ValueError(
                f"The scorer {name!r} scores wrong predictions above right ones, but a scorer is "
                f"always maximised. Give make_scorer greater_is_better={scorer.sign < 0}."
            )
        if right > mistaken or right < mistaken:
            loss = SQUARED if classes is None else LOG
            found = Metric(name, takes, right > mistaken, measure, loss, True, weighted)
            return replace(found, decision="tuned") if takes == "labels" else found
        if not np.isfinite(right):
            problem = f"it gives {right} even for right predictions"
    raise ValueError(f"The metric {name!r} cannot score this target: {problem}")
