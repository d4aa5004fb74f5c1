"""An earlier study's results, as hints for a new one."""

import os
import sys
from typing import Any

import numpy as np

from fitsmith.persistence.study_schema import DEFAULT_NAME
from fitsmith.space import Space
from fitsmith.space.hdl import SELECTOR
from fitsmith.study.codec import ConfigCodec
from fitsmith.study.goals import Goals
from fitsmith.study.sampler import Prior, point_key
from fitsmith.study.storage import study_names
from fitsmith.study.trial_store import TrialStore

EarlierResult = tuple[dict, list[float], float | None]
"""A config as `ConfigCodec` stores it, its losses to minimise, and its budget."""


def read_prior(source: Any, space: Space, goals: Goals, name: str) -> Prior:
    """`source` is a `TrialStore`, its file, or an Optuna study. `name` is the new study's."""
    if "optuna" in sys.modules and isinstance(source, sys.modules["optuna"].Study):
        return select_prior(_optuna_results(source, space, goals), ConfigCodec(space))
    if not isinstance(source, TrialStore | str | os.PathLike):
        raise TypeError(f"warm_start must be a study, its file or an Optuna study; got {source!r}")
    if not isinstance(source, TrialStore):
        from fitsmith.study.loading import load_study

        names = study_names(source)
        if len(names) > 1 and not {name, DEFAULT_NAME} & {*names}:
            raise ValueError(
                f"warm_start has the studies {names}: give this study one of those names, or "
                "pass load_study(path, name)"
            )
        chosen = name if name in names and DEFAULT_NAME not in names else None
        source = load_study(source, chosen, optimizer="random")._store
    return select_prior(_results(source, goals), ConfigCodec(space))


def select_prior(results: list[EarlierResult], codec: ConfigCodec) -> Prior:
    """The points that fit this space, best first, on the largest budget that they saw."""
    by_budget: dict[float, dict[bytes, tuple[np.ndarray, list[float]]]] = {}
    for stored, losses, budget in sorted(results, key=lambda result: result[1]):
        if not codec.shares_a_parameter(stored):
            continue
        try:
            point = codec.load(stored)
        except ValueError:
            continue
        by_budget.setdefault(budget or 0, {}).setdefault(point_key(point), (point, losses))
    if not by_budget:
        raise ValueError(
            f"warm_start has {len(results)} complete trials, and none of them fits this space"
        )
    points, all_losses = zip(*by_budget[max(by_budget)].values(), strict=True)
    return np.array(points), np.array(all_losses)


def _results(source: TrialStore, goals: Goals) -> list[EarlierResult]:
    """The feasible ones, if there are any."""
    source.refresh()
    codec = ConfigCodec(source.space)
    columns = _columns(list(source.goals.objectives) or [""], goals)
    trials = [trial for trial in source.complete if trial.feasible] or source.complete
    return [
        (codec.dump(t.point), source.goals.losses(t.loss, t.values)[columns].tolist(), t.budget)
        for t in sorted(trials, key=lambda trial: trial.number)
    ]


def _columns(names: list[str], goals: Goals) -> list[int]:
    """Earlier objectives are matched by name where they can be, and otherwise by position."""
    shared = [names.index(name) for name in goals.objectives if name in names]
    return shared or list(range(len(names)))[: len(goals.signs)]


def _optuna_results(study: Any, space: Space, goals: Goals) -> list[EarlierResult]:
    from fitsmith.study.optuna_sampler.results import signs_of, violations_of

    signs, codec = signs_of(study), ConfigCodec(space)
    columns = _columns(study.metric_names or [""] * len(signs), goals)
    trials = [t for t in study.get_trials(deepcopy=False) if t.state.name == "COMPLETE"]
    trials = [trial for trial in trials if np.isfinite(trial.values).all()]
    trials = [t for t in trials if max(violations_of(t).values(), default=0) <= 0] or trials
    results: list[EarlierResult] = []
    for trial in trials:
        point = _optuna_point(trial.params, space)
        config = {} if point is None else codec.dump(point)
        results.append((config, (signs * trial.values)[columns].tolist(), None))
    return results


def _optuna_point(params: dict[str, Any], space: Space) -> np.ndarray | None:
    """Optuna's names are flat: "model:svc:C" may be called "svc_C", "svc.C" or "C" there."""
    point, found, misfits = np.empty(len(space.names)), [], []
    for index, column in enumerate(space.columns):
        path = column.name.removesuffix(f":{SELECTOR}").split(":")
        spellings = [joint.join(path[i:]) for i in range(len(path)) for joint in (":", "_", ".")]
        point[index] = column.parameter.encode(column.parameter.default)
        name = next(filter(params.__contains__, [column.name, *spellings]), None)
        if name is not None and column.parameter.size > 1:
            # A branch's name is text, even where Optuna had a count, such as of layers.
            value = str(params[name]) if column.name.endswith(SELECTOR) else params[name]
            try:
                point[index] = column.parameter.encode(value)
                found.append(index)
            except ValueError:
                misfits.append(index)
    space.rules.deactivate(point[None])
    fits = np.isnan(point[misfits]).all() and not np.isnan(point[found]).all()
    return point if fits else None
