"""An estimator's `fit`, when `y` has several columns."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

from fitsmith.data import check_lengths
from fitsmith.data.inputs import Input
from fitsmith.data.targets import Targets, as_frame
from fitsmith.estimators.tabular import FitArguments
from fitsmith.estimators.uncertainty import time_parts
from fitsmith.evaluation.background import draft_backgrounds
from fitsmith.evaluation.several import metrics_of, strata
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.progress import Progress
from fitsmith.runtime.threads import one_thread
from fitsmith.tabular.image_encoding import ImageEncoding
from fitsmith.tabular.preparation import share_memory
from fitsmith.tabular.pretrained import TextEncoding
from fitsmith.tabular.proposals import SearchOptions
from fitsmith.tabular.several.conclusion import conclude_targets
from fitsmith.tabular.several.model import SeveralTargetsModel
from fitsmith.tabular.several.preparation import for_one_target, prepare_targets
from fitsmith.tabular.several.search import JointSampler, JointSearch


def search_targets(
    estimator: Any,
    arguments: FitArguments,
    options: SearchOptions,
    budget: Budget,
    seed: int,
) -> Callable[[], SeveralTargetsModel]:
    """Search, and give the function that then makes the model."""
    images = ImageEncoding(estimator.pretrained)
    arguments = arguments._replace(embed_images=partial(images.embed, budget))
    with Progress(budget, estimator.verbose) as progress, one_thread():
        check_lengths(range(Input(arguments.X).n_rows), y := as_frame(arguments.y))
        arguments, kept, left_out = arguments._replace(y=y).without_summaries()
        y = arguments.y
        targets = Targets.infer(y, estimator._task)
        encoded = targets.encode(y)
        metrics = metrics_of(estimator.metric, targets, encoded)
        if arguments.sample_weight is not None and not metrics[0].weighted:
            raise ValueError(
                f"The metric {metrics[0].name!r} must take sample_weight to score weighted rows."
            )
        reader, share = copy.copy(estimator), for_one_target(budget, len(metrics))
        reader._task, reader.metric = "regression", "r2"  # a notice may quote it, so no units
        rows = reader._read_kept_rows(
            arguments._replace(y=strata(targets, encoded)), kept, share, seed
        )
        problem, own_notices = prepare_targets(rows, targets, encoded, metrics, budget, seed)
        schema, notices, time = rows.schema, rows.notices + left_out, time_parts(rows)
        places = rows.given.moved(problem.places)
        drafts = draft_backgrounds(schema, rows.table, rows.y, rows.weight, seed)
        del rows  # the problem has its own copy, in another order
        notices += TextEncoding(images.left_for_text).add_to(problem, schema, budget)
        budget = share_memory(problem, budget)
        problem.share_limits()
        search = JointSearch(problem, JointSampler(options, problem, budget), budget, progress)
        search.run()
    known = schema, targets, estimator._plain_settings(), notices, own_notices
    return partial(conclude_targets, search, *known, places, drafts, time)
