"""`refit` for an ensemble: its members and their weights, on other rows, with no search."""

import math
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from fitsmith.estimators.refitting import failed
from fitsmith.evaluation.ensemble import Ensembler, MayJoin
from fitsmith.evaluation.fitting import Candidate
from fitsmith.evaluation.problem import Problem
from fitsmith.learners import LEARNERS
from fitsmith.runtime import Outcome
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.loop import StopReason
from fitsmith.runtime.progress import Progress
from fitsmith.tabular.latency import LatencyLimit
from fitsmith.tabular.leaderboard import TableEntry
from fitsmith.tabular.model import TableModel
from fitsmith.tabular.proposals import CandidateSampler
from fitsmith.tabular.search import LARGEST_SHARE, EnsembleSearch


@dataclass(frozen=True)
class Member:
    number: int
    """As in its name on the leaderboard."""
    candidate: Candidate
    weight: float
    seconds: float


def members_of(model: TableModel) -> tuple[list[Member], list[str]]:
    """Those to train again, the baseline aside, and what to tell the user."""
    record, members, notices = model.record, [], []
    rows = [row for row in record["leaderboard"] if row["origin"] != "baseline"]
    chosen = [row for row in rows if row["weight"]]
    if not chosen:  # with more rows, the best of the others may beat the baseline
        scored = [row for row in rows if math.isfinite(row["score"])] or rows[:1]
        sign = -1 if record["greater_is_better"] else 1
        chosen = sorted(scored, key=lambda row: sign * row["score"])[:1]
    if not chosen:
        raise ValueError("The search tried no model, so there is none to refit. Call fit.")
    for row in chosen:
        params = row["params"] | {"features": row["features"]}
        candidate = Candidate(row["learner"], params, row["origin"])
        try:
            LEARNERS[candidate.learner].import_libraries()
        except ImportError:
            candidate = candidate.without_extras()
            notices.append(f"{row['learner']} is not installed, so {candidate.learner} stands in.")
        number = int(row["model"].rpartition("_")[2])
        members.append(Member(number, candidate, row["weight"], row["seconds"]))
    # Earlier releases chose such learners unasked, and a refit must not store the new rows.
    private = [each for each in members if not LEARNERS[each.candidate.learner].holds_rows]
    if model.is_older and private and len(private) < len(members):
        factor = sum(each.weight for each in members) / sum(each.weight for each in private)
        members = [replace(each, weight=factor * each.weight) for each in private]
        notices.append("The neighbours learner was left out, as it would store the rows.")
    return sorted(members, key=lambda member: member.number), list(dict.fromkeys(notices))


def rows_of(model: TableModel) -> int:
    """About how many it was fitted on."""
    return int(max(state["offered"] for bag in model.bags for state in bag.states))


class Retraining(EnsembleSearch):
    """Cross-validates every member, so that early stopping, calibration and scores are all new."""

    def __init__(
        self,
        members: list[Member],
        problem: Problem,
        budget: Budget,
        progress: Progress,
        limit: LatencyLimit | None,
    ) -> None:
        # The budget sizes each fit, and never ends the whole: a member would be missing.
        untimed = replace(budget, seconds=math.inf, n_models=len(members))
        super().__init__(
            problem, cast(CandidateSampler, _NoSampler()), untimed, progress, None, limit
        )
        self._members, self._fold_seconds = members, budget.core_seconds / len(self.folds)
        if total := sum(member.weight for member in members):
            weights = np.array([round(1 - total, 9), *(member.weight for member in members)])
            self.leaderboard.ensembler = _KeptWeights(problem, self.folds, weights.clip(0))

    def run(self) -> None:
        super().run()
        if self.loop.stop_reason == "interrupted":
            raise KeyboardInterrupt
        if self.loop.stop_reason == "cluster_lost":
            raise ConnectionError("The cluster was lost, so the model is unchanged.")

    def _search(self) -> StopReason:
        total = sum(member.seconds for member in self._members) or 1
        for member in self._members:
            share = max(member.seconds / total, LARGEST_SHARE)
            self._enter(member.candidate, share * self._fold_seconds).number = member.number
        return super()._search()

    def _receive(self, entry: TableEntry, fold: int, outcome: Outcome) -> None:
        if outcome.error:
            raise failed(
                entry.candidate.params.get("estimator", entry.candidate.learner), outcome.error
            )
        super()._receive(entry, fold, outcome)


class _NoSampler:
    """Nothing is proposed, so nothing needs to be learned from the results."""

    def reserve(self, *_: Any) -> None: ...

    def tell(self, *_: Any) -> None: ...


class _KeptWeights(Ensembler):
    """They hold for the baseline and all the members. Fewer are blended as usual."""

    has_fixed_weights = True

    def __init__(self, problem: Problem, folds: list[int], weights: np.ndarray) -> None:
        super().__init__(problem, folds)
        self._weights = weights

    def quick_weights(
        self,
        reduced: np.ndarray,
        rows: np.ndarray | slice = slice(None),
        may_join: MayJoin | None = None,
    ) -> np.ndarray:
        if len(reduced) == len(self._weights):
            return self._weights.copy()
        return super().quick_weights(reduced, rows, may_join)

    def _choose_weights(
        self, predictions: list[np.ndarray], reduced: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        return self.quick_weights(reduced, rows)
