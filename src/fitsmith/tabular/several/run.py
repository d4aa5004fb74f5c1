"""An estimator's `fit`, when `y` has several columns."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

from fitsmith.data import check_lengths
from fitsmith.data.inputs import Input
from fitsmith.data.targets import Targets, as_frame
from fitsmith.estimators.uncertainty import time_parts
from fitsmith.evaluation.background import draft_backgrounds
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.progress import Progress
from fitsmith.runtime.threads import one_thread
from fitsmith.tabular.preparation import share_memory
from fitsmith.tabular.pretrained import TextEncoding
from fitsmith.tabular.proposals import SearchOptions
from fitsmith.tabular.several.conclusion import conclude_targets
from fitsmith.tabular.several.model import SeveralTargetsModel
from fitsmith.tabular.several.preparation import for_one_target, metrics_of, prepare_targets, strata
from fitsmith.tabular.several.search import JointSampler, JointSearch

_FOR_ONE_TARGET = ("checkpoint", "max_latency_ms", "monotone", "quantiles")
"""The estimator's parameters that several targets cannot have."""


def search_targets(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    options: SearchOptions,
    budget: Budget,
    seed: int,
) -> Callable[[], SeveralTargetsModel]:
    """Search, and give the function that then makes the model."""
    for name in _FOR_ONE_TARGET:
        if getattr(estimator, name, None) is not None:
            raise ValueError(f"{name} needs a single target, and y has several columns.")
    encoding = TextEncoding(estimator.pretrained)
    with Progress(budget, estimator.verbose) as progress, one_thread():
        check_lengths(range(Input(X).n_rows), y := as_frame(y))
        (X, y, sample_weight, groups), kept, left_out = estimator._without_summaries(
            X, y, sample_weight, groups
        )
        targets = Targets.infer(y, estimator._task)
        encoded = targets.encode(y)
        metrics = metrics_of(estimator.metric, targets, encoded)
        if sample_weight is not None and not metrics[0].weighted:
            raise ValueError(
                f"The metric {metrics[0].name!r} must take sample_weight to score weighted rows."
            )
        reader, share = copy.copy(estimator), for_one_target(budget, len(metrics))
        reader._task, reader.metric = "regression", "r2"  # a notice may quote it, so no units
        given = X, strata(targets, encoded), sample_weight, groups
        rows = reader._read_kept_rows(*given, kept, share, estimator.cv, seed)
        problem, own_notices = prepare_targets(rows, targets, encoded, metrics, budget, seed)
        schema, notices, time = rows.schema, rows.notices + left_out, time_parts(rows)
        places = rows.given.moved(problem.places)
        drafts = draft_backgrounds(schema, rows.table, rows.y, rows.weight, seed)
        del rows  # the problem has its own copy, in another order
        notices += encoding.add_to(problem, schema, budget)
        budget = share_memory(problem, budget)
        problem.share_limits()
        search = JointSearch(problem, JointSampler(options, problem, budget), budget, progress)
        search.run()
    known = schema, targets, estimator._plain_settings(), notices, own_notices
    return partial(conclude_targets, search, *known, places, drafts, time)
