"""An earlier study's results, as hints for a new one."""

import numpy as np

from fitsmith.runtime.signatures import FilePath
from fitsmith.space import Space
from fitsmith.study.codec import ConfigCodec
from fitsmith.study.goals import Goals
from fitsmith.study.sampler import Prior, point_key
from fitsmith.study.trial_store import TrialStore

EarlierResult = tuple[dict, list[float], float | None]
"""A config as `ConfigCodec` stores it, its losses to minimise, and its budget."""


def read_prior(source: TrialStore | FilePath, space: Space, goals: Goals) -> Prior:
    if not isinstance(source, TrialStore):
        from fitsmith.study.loading import load_study

        source = load_study(source, optimizer="random")._store
    return select_prior(_results(source, goals), ConfigCodec(space))


def select_prior(results: list[EarlierResult], codec: ConfigCodec) -> Prior:
    """The points that fit this space, best first, on the largest budget that they saw."""
    by_budget: dict[float, dict[bytes, tuple[np.ndarray, list[float]]]] = {}
    for stored, losses, budget in sorted(results, key=lambda result: result[1]):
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
    """The feasible ones, if there are any. Objectives are matched by name where they can be."""
    source.refresh()
    names, codec = list(source.goals.objectives), ConfigCodec(source.space)
    shared = [names.index(name) for name in goals.objectives if name in names]
    columns = shared or list(range(len(source.goals.signs)))[: len(goals.signs)]
    trials = [trial for trial in source.complete if trial.feasible] or source.complete
    return [
        (codec.dump(t.point), source.goals.losses(t.loss, t.values)[columns].tolist(), t.budget)
        for t in sorted(trials, key=lambda trial: trial.number)
    ]
