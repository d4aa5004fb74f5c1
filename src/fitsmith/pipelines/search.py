"""A study of pipelines: what its trials are told, and what is kept of their results."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitsmith.estimators.record import (
    CLUSTER_LOST,
    COUNT_REACHED,
    INTERRUPTED,
    NOTHING_TO_GAIN,
    TIME_UP,
)
from fitsmith.evaluation.blend import adjust
from fitsmith.pipelines.breeding import Breeder
from fitsmith.pipelines.catalogue import GUESS, is_vote, members
from fitsmith.pipelines.evaluator import Evaluator, Result, Rival, vote
from fitsmith.pipelines.judging import Verdict
from fitsmith.pipelines.pace import Pace
from fitsmith.runtime import TIMED_OUT, ClusterError
from fitsmith.runtime.budget import Budget
from fitsmith.space.grammar import Node
from fitsmith.study import Study, Trial

_PERFECT = 1e-6
"""Of the guess's error."""
_FEWEST_FITS = 12
_PATIENCE = 300
_ENDINGS = {
    "timeout": TIME_UP,
    "n_trials": COUNT_REACHED,
    "exhausted": "no other candidate could be afforded",
    "stopped": NOTHING_TO_GAIN,
    "interrupted": INTERRUPTED,
    "lost": CLUSTER_LOST,
}


@dataclass(eq=False)
class Entry:
    """One finished candidate."""

    tree: Node
    number: int
    origin: str
    result: Result
    seconds: float = 0.0
    ended: float = 0.0
    error: str | None = None

    @property
    def name(self) -> str:
        return f"{'vote' if is_vote(self.tree) else self.tree.name}_{self.number}"

    @property
    def verdict(self) -> Verdict:
        return self.result.verdict or Verdict(math.inf, np.empty(0))


class Search:
    def __init__(self, evaluator: Evaluator, budget: Budget) -> None:
        self.evaluator, self.budget, self.judge = evaluator, budget, evaluator.judge
        self.pace = Pace(evaluator, budget)
        guess = Result("scored", self.judge.of_guess, self.judge.guess)
        self.winner = Entry(GUESS, 0, "baseline", guess, ended=budget.elapsed)
        self.entries = {GUESS: self.winner}
        self.stop_reason = "timeout"
        self.lead_was_luck = False
        """Whether the baseline wins only once the optimism of choosing is allowed for."""
        self._breeder = Breeder(evaluator.catalogue, self.pace, budget.n_models is not None)
        self._fits = self._fits_to_winner = 0

    @property
    def ending(self) -> str:
        is_late = (
            self.stop_reason == "exhausted" and self.pace.search_seconds < 0.2 * self.budget.seconds
        )
        return _ENDINGS["timeout" if is_late else self.stop_reason]

    def run(self, show: Callable[[int, str], None]) -> None:
        if not self.evaluator.head.steps:
            self.stop_reason = "stopped"
        if self.stop_reason == "stopped" or (seconds := self.pace.search_seconds) <= 0:
            return

        def report(study: Study, trial: Trial) -> None:
            score = self.judge.score(self.winner.verdict.error)
            show(len(self.entries) - 1, f"{self.judge.metric.name} {score:.5g}")

        study = Study(self.evaluator.catalogue.grammar, lambda space, seed: self._breeder)
        try:
            study.run(
                self.evaluator,
                self.budget.n_models,
                seconds,
                verbose=False,
                trial_timeout=lambda trial: self.pace.limits()[0],
                callbacks=[self._record, report],
                max_initial_failures=None,
                brief=self._brief,
                workers=self.budget.workers,
            )
            self.stop_reason = str(study.stop_reason)
        except KeyboardInterrupt:  # a study passes it on if no trial has a score
            self.stop_reason = "interrupted"
        except ClusterError as error:
            if len(self.scored()) == 1:
                raise
            self.stop_reason = "lost"
            warnings.warn(str(error), stacklevel=3)
        optimism = self.judge.choices_without_each_part([e.verdict for e in self.scored()])[1]
        if (
            self.winner.tree != GUESS
            and self.winner.verdict.error + optimism > self.judge.of_guess.error
        ):
            self.winner, self.lead_was_luck = self.entries[GUESS], True

    def scored(self) -> list[Entry]:
        """The most preferred first."""
        return sorted((e for e in self.entries.values() if e.result.verdict), key=self._preference)

    def predictions(self, entry: Entry) -> np.ndarray:
        outputs, adjustment = vote(entry.tree, self._voters(entry.tree)), entry.verdict.adjustment
        return adjust(outputs, adjustment) if adjustment else outputs

    def _voters(self, tree: Node) -> list[Any]:
        return [self.entries[member].result.predictions for member in members(tree)]

    def _preference(self, entry: Entry) -> tuple[float, int, int]:
        return *self.judge.priced(entry.verdict.error, entry.tree.size), entry.number

    def _brief(self, trial: Trial) -> dict[str, Any]:
        """A candidate races those that are no larger: the best of all, and the best of its family.

        One far from the best is dropped. One merely behind it goes on, as it may add to a vote.
        """
        tree, losses = trial.config["tree"], self._breeder.singles
        if is_vote(tree):
            return {"voters": self._voters(tree)}
        size = tree.size
        others = sorted((each for each in losses if each.size <= size), key=losses.__getitem__)
        rivals = [Rival(self.entries[best].result, 2, 2) for best in others[:1]]
        if self._breeder.origins[tree] != "seed":
            kin = [each for each in others if each.name == tree.name]
            rivals += [Rival(self.entries[best].result, 0.75, 1) for best in kin[:1]]
        return {"rivals": rivals, "fit_seconds": self.pace.limits()[1]}

    def _record(self, study: Study, trial: Trial) -> None:
        tree, seconds = trial.config["tree"], (trial.end or trial.start) - trial.start
        origin, error = self._breeder.origins[tree], None
        if result := (trial.info or {}).get("result"):
            self.pace.learn(tree, result)
        elif trial.error == TIMED_OUT:
            result = Result("too slow")
            self.pace.learn_of_timeout(tree, seconds)
        else:
            result, error = Result("failed"), trial.error
        entry = Entry(tree, trial.number + 1, origin, result, seconds, self.budget.elapsed, error)
        self.entries[tree] = entry
        self._fits += not is_vote(tree)
        is_better = result.verdict and self._preference(entry) < self._preference(self.winner)
        if is_better and self.pace.can_refit(tree):
            self.winner, self._fits_to_winner = entry, self._fits
            self.pace.reserve_for(tree)
            study.stop(after=self.pace.search_seconds)
        if self.budget.n_models is None and self._nothing_to_gain():
            study.stop()

    def _nothing_to_gain(self) -> bool:
        own, guess = (
            self.judge.shortfall(v.error) for v in (self.winner.verdict, self.judge.of_guess)
        )
        is_perfect = self._fits >= _FEWEST_FITS and own <= _PERFECT * guess < math.inf
        return is_perfect or self._fits > _PATIENCE + 2 * self._fits_to_winner
