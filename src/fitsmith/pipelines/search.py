"""The search for a pipeline: one job for each tree, pruned once it is clearly behind."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fitsmith.evaluation.blend import adjust
from fitsmith.optimizers.pareto import fronts
from fitsmith.pipelines.breeding import Breeder
from fitsmith.pipelines.catalogue import BASELINE, is_vote, members
from fitsmith.pipelines.evaluator import Evaluation, Evaluator, IntermediateResult, vote
from fitsmith.pipelines.pace import Pace
from fitsmith.pipelines.scoring import Validation
from fitsmith.runtime import TIMED_OUT, Outcome
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.leaderboard import Entry
from fitsmith.runtime.loop import Job, Loop, Proposer, StopReason
from fitsmith.runtime.progress import Progress
from fitsmith.space.grammar import Node

_PERFECT, _FEWEST_FITS = 1e-6, 12
"""This share of the baseline's error ends the search, once smaller pipelines have had a turn."""
_PATIENCE = 300
"""Fits without a new winner, beyond as many as it took to find it. More would only fit noise."""
_LAST_SHARE = 0.2
"""Of the budget. If nothing is affordable with less than this left, the time is simply up."""
_SUBSAMPLE_MARGIN = 1.05
"""A subsample favours simpler models, so a candidate may trail this much further on it."""


class _Margin(NamedTuple):
    """A candidate is pruned once it trails by more `standard_errors`, with `multiple` the error."""

    standard_errors: float
    multiple: float


# One far behind the best of all is pruned. One merely behind goes on, as it may add to a vote,
# unless it also trails the best of its own family, which would add the same.
_BEHIND_BEST, _BEHIND_FAMILY = _Margin(2, 2), _Margin(0.75, 1)


@dataclass(eq=False)
class PipelineEntry(Entry):
    tree: Node
    result: Evaluation = field(default_factory=Evaluation)
    too_slow: bool = False
    reason: str | None = None
    """Why the pruner stopped it."""

    @property
    def name(self) -> str:
        return f"{'vote' if is_vote(self.tree) else self.tree.name}_{self.number}"

    @property
    def validation(self) -> Validation:
        return self.result.validation or Validation(math.inf, np.empty(0))


class PipelineSearch(Proposer):
    def __init__(self, evaluator: Evaluator, budget: Budget, progress: Progress) -> None:
        self.evaluator, self.budget, self.scorer = evaluator, budget, evaluator.scorer
        self.pace, self.loop = Pace(evaluator, budget), Loop(budget, progress)
        baseline = Evaluation(self.scorer.of_baseline, self.scorer.baseline_predictions)
        self.winner = PipelineEntry(BASELINE, baseline, number=0, origin="baseline")
        self.winner.status, self.winner.ended = "scored", budget.elapsed
        self.entries = {BASELINE: self.winner}
        """Those that have ended."""
        self.gain_was_noise = False
        """Whether the baseline wins only once the optimism of choosing is allowed for."""
        self._best_by_size = {BASELINE.size: self.winner}
        self._breeder = Breeder(evaluator.catalogue, self.pace, budget.n_models is not None)
        self._started = self._fits = self._fits_to_winner = 0

    def run(self) -> None:
        if not self.evaluator.preprocessor.steps:
            self.loop.stop_reason = "converged"
        elif self.seconds_left() > 0:
            self.loop.supervise(
                partial(self.loop.run, self),
                partial(self.budget.workers, self.evaluator),
                lambda reason: reason == "interrupted" or len(self.scored()) > 1,
                self._news,
            )
        optimism = self.scorer.cross_fitted_winners([e.validation for e in self.scored()])[1]
        if (
            self.winner.tree != BASELINE
            and self.winner.validation.error + optimism > self.scorer.of_baseline.error
        ):
            self.winner, self.gain_was_noise = self.entries[BASELINE], True

    def ask(self) -> Job | None:
        if self._started == self.budget.n_models or (point := self._breeder.ask()) is None:
            return None
        self._started += 1
        tree = self._breeder.grammar.decode(point)["tree"]
        entry = PipelineEntry(tree, number=self._started, origin=self._breeder.origins[tree])
        on_end, (time_limit, fit_seconds) = partial(self._receive, entry, point), self.pace.limits()
        if is_vote(tree):
            args = tree, self._voters(tree)
            return Job(Evaluator.score_vote, args, on_end, time_limit, entry=entry)
        rivals = self._rivals(entry)
        margins = [(self.entries[rival].name, margin) for rival, margin in rivals]
        pruner = partial(_should_prune, entry, margins, fit_seconds)
        args = tree, [self.entries[rival].result for rival, _ in rivals]
        return Job(Evaluator.race, args, on_end, time_limit, pruner, entry)

    def seconds_left(self) -> float:
        return self.pace.search_seconds

    def why_done(self) -> StopReason:
        if self._started == self.budget.n_models:
            return "n_trials"
        is_late = self.seconds_left() < _LAST_SHARE * self.budget.seconds
        return "timeout" if is_late else "unaffordable"

    def scored(self) -> list[PipelineEntry]:
        """The most preferred first."""
        return sorted(
            (e for e in self.entries.values() if e.result.validation), key=self._preference
        )

    def front(self) -> list[PipelineEntry]:
        """Those that no other beats on both error and size, the best first."""
        best = sorted(self._best_by_size.values(), key=_by_error)
        ranks = fronts(np.array([(entry.validation.error, entry.tree.size) for entry in best]))
        return [entry for entry, rank in zip(best, ranks, strict=True) if rank == 0]

    def rest_of_front(self) -> list[PipelineEntry]:
        """Those that take time to fit, besides the winner."""
        return [e for e in self.front() if e is not self.winner and e.tree != BASELINE]

    def rows_on_front(self, entry: PipelineEntry) -> int:
        """How many a pipeline other than the winner is fitted on."""
        seconds = self.pace.front_seconds(self.winner.tree) / max(len(self.rest_of_front()), 1)
        return self.pace.refit_rows(entry.tree, seconds)

    def predictions(self, entry: PipelineEntry) -> np.ndarray:
        outputs, adjustment = (
            vote(entry.tree, self._voters(entry.tree)),
            entry.validation.adjustment,
        )
        return adjust(outputs, adjustment) if adjustment else outputs

    def _voters(self, tree: Node) -> list[Any]:
        return [self.entries[member].result.predictions for member in members(tree)]

    def _preference(self, entry: PipelineEntry) -> tuple[float, int, int]:
        return *self.scorer.priced(entry.validation.error, entry.tree.size), entry.number

    def _news(self) -> tuple[int, str]:
        score = self.scorer.score(self.winner.validation.error)
        return len(self.entries) - 1, f"best {self.scorer.metric.name} {score:.5g}"

    def _rivals(self, entry: PipelineEntry) -> list[tuple[Node, _Margin]]:
        """Among those that are no larger: the best of all, and the best of its family."""
        tree, losses, size = entry.tree, self._breeder.singles, entry.tree.size
        others = sorted((each for each in losses if each.size <= size), key=losses.__getitem__)
        kin = [each for each in others if each.name == tree.name and entry.origin != "seed"]
        return [(e, _BEHIND_BEST) for e in others[:1]] + [(e, _BEHIND_FAMILY) for e in kin[:1]]

    def _receive(self, entry: PipelineEntry, point: np.ndarray, outcome: Outcome) -> None:
        tree = entry.tree
        if outcome.error == TIMED_OUT:
            entry.status, entry.error = "too slow", None
            self.pace.learn_of_timeout(tree, outcome.seconds)
        elif outcome.pruned and entry.too_slow:
            entry.status = "too slow"
        if result := outcome.value:
            self.pace.learn(tree, result)
            if result.validation and math.isfinite(result.validation.error):
                entry.status, entry.result = "scored", result
            elif result.validation:
                entry.status = "no score"
        self.entries[tree] = entry
        is_scored = entry.status == "scored"
        self._breeder.tell(point, entry.validation.error if is_scored else math.nan)
        self._fits += not is_vote(tree)
        is_better = is_scored and self._preference(entry) < self._preference(self.winner)
        if is_better and self.pace.can_refit(tree):
            self.winner, self._fits_to_winner = entry, self._fits
        if is_scored:
            rival = self._best_by_size.get(tree.size, entry)
            self._best_by_size[tree.size] = min(entry, rival, key=_by_error)
        if self.winner.tree != BASELINE and entry in (self.winner, *self._best_by_size.values()):
            self.pace.reserve_for(self.winner.tree, [each.tree for each in self.rest_of_front()])
        if self.budget.n_models is None and self._has_converged():
            self.loop.stop("converged")

    def _has_converged(self) -> bool:
        own, baseline = (
            self.scorer.shortfall(v.error)
            for v in (self.winner.validation, self.scorer.of_baseline)
        )
        is_perfect = self._fits >= _FEWEST_FITS and own <= _PERFECT * baseline < math.inf
        return is_perfect or self._fits > _PATIENCE + 2 * self._fits_to_winner


def _by_error(entry: PipelineEntry) -> tuple[float, int]:
    return entry.validation.error, entry.number


def _should_prune(
    entry: PipelineEntry,
    margins: list[tuple[str, _Margin]],
    fit_seconds: float,
    result: IntermediateResult,
) -> bool:
    """`margins` has each rival's name."""
    entry.too_slow = result.fit_seconds > fit_seconds
    if entry.too_slow:
        entry.reason = (
            f"A fold took {result.fit_seconds:.2g} s, and {fit_seconds:.2g} s were allowed."
        )
        return True
    factor = _SUBSAMPLE_MARGIN if result.is_subsample else 1
    for (standard_errors, multiple), (rival, margin) in zip(result.lags, margins, strict=True):
        if standard_errors > margin.standard_errors and multiple > factor * margin.multiple:
            entry.reason = (
                f"On {'a subsample' if result.is_subsample else 'its first folds'}, its error was "
                f"{multiple:.3g} times that of {rival} ({standard_errors:.1f} standard errors)."
            )
            return True
    return False
