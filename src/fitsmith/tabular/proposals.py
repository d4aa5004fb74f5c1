"""What to try next: the portfolio, then any factorisation's picks, then the optimiser's."""

import json
import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitsmith.data.features import TERM_RECIPES
from fitsmith.data.words import nearest_hint
from fitsmith.estimators.plan import is_large_for_budget
from fitsmith.evaluation.fitting import Candidate
from fitsmith.evaluation.problem import Problem
from fitsmith.learners import DEFAULT_LEARNERS, SEARCHED, import_libraries
from fitsmith.learners.base import SLOWDOWN
from fitsmith.meta.experience import Advice, Experience, describe_problem
from fitsmith.runtime.budget import Budget
from fitsmith.space import Space
from fitsmith.tabular.leaderboard import Leaderboard
from fitsmith.tabular.shapes import for_little_noise, suited
from fitsmith.tabular.tuners import EstimatorTuner, LearnerTuner, Tuner, estimator_space

_FACTORISATION_PICKS = 16
"""It knows only past tables' candidates, so after these the optimiser does better."""
_LEADING = 0.1
"""The weight from which a member is worth fitting again with slower settings."""
_LEAST_LOSS_SHARE, _LEAST_FAMILY_SHARE = 0.15, 0.02
"""Added to a weight in the blend, so that one poor start rules out no training loss or family."""
_MANY_CLASSES = 20
"""Above this, a learner that pays for each class may not finish even a short fit."""
_PORTFOLIO_ROWS, _MANY_ROWS = 16_000, 60_000
"""The most that a portfolio was learned on, and from where its models need more capacity."""


@dataclass(frozen=True)
class SearchOptions:
    """What the user allows."""

    learners: list[str]
    space: Space | None
    experience: Experience

    @classmethod
    def of(
        cls, learners: Any, space: Any, experience: Any, classification: bool
    ) -> "SearchOptions":
        if learners is None:
            learners = DEFAULT_LEARNERS if space is None else []
        learners = [learners] if isinstance(learners, str) else list(learners)
        if unknown := [name for name in learners if name not in SEARCHED]:
            raise ValueError(
                f"learners must be among {', '.join(SEARCHED)}; got {unknown[0]!r}."
                f"{nearest_hint(str(unknown[0]), SEARCHED)}"
            )
        if not learners and space is None:
            raise ValueError(f"learners must name one or more of {', '.join(SEARCHED)}.")
        import_libraries(learners)
        if experience is None:
            experience = Experience.shipped()
        elif isinstance(experience, str | os.PathLike):
            experience = Experience.load(experience)
        elif not isinstance(experience, Experience):
            raise ValueError(f"experience must be a path or an Experience; got {experience!r}.")
        return cls(
            learners, None if space is None else estimator_space(space, classification), experience
        )

    def describe(self) -> list[Any]:
        return [sorted(self.learners), self.space.describe() if self.space else None]


class CandidateSampler:
    def __init__(self, options: SearchOptions, problem: Problem, budget: Budget) -> None:
        self._timed = budget.n_models is None
        self._rng = np.random.default_rng(problem.seed)
        self._advice = Advice(
            options.experience, describe_problem(problem), options.learners, self._timed
        )
        self._picks = self._later = 0
        self._seen: set[str] = set()
        self._results: dict[str, tuple[Candidate, float, float] | None] = {}
        self._losses = list(problem.metric.training_losses)
        plain, logged = (Candidate("linear", {"log_target": flag}) for flag in (False, True))
        self._log_target = plain.scaling(problem) != logged.scaling(problem)
        self._tuners: dict[str, Tuner] = {
            name: LearnerTuner(name, problem.seed, self._log_target, self._losses)
            for name in options.learners
        }
        if options.space:
            self._tuners["scikit"] = EstimatorTuner(options.space, problem.seed)
        self._spent = dict.fromkeys(self._tuners, 0.0)
        self._queue = self._advice.portfolio(
            is_large_for_budget(problem.table, problem.task, budget)
        )
        self._problem = problem
        self._ruled_out: set[str] = set()
        if problem.features.monotone is not None:
            self._ruled_out = {n for n in options.learners if not SEARCHED[n].can_be_monotone}
            self._tuners = {n: each for n, each in self._tuners.items() if n not in self._ruled_out}
        self._queue = [
            each
            for each in suited(self._queue, problem, budget)
            if each.learner in options.learners
        ]
        is_named = set(options.learners) != set(DEFAULT_LEARNERS)
        self._may_jump_queue = self._timed and not is_named
        if is_named or not self._queue:
            # Each learner that the user named gets a turn before any gets a second.
            firsts = {each.learner: each for each in reversed(self._queue)}
            self._queue[:0] = [
                firsts.get(n, Candidate(n, origin="default")) for n in options.learners
            ]
        if len(self._losses) > 1 and self._queue:
            # The first candidate tries every training loss, once the user's own have had a turn.
            first, turns = self._queue[0], len(options.learners) if is_named else 1
            own, *others = (_trained_by(first, loss) for loss in self._losses)
            self._queue = [own, *self._queue[1:turns], *others, *self._queue[turns:]]

    @property
    def adapts(self) -> bool:
        """Whether the next proposal depends on results."""
        return not self._queue or "scikit" in self._tuners or len(self._losses) > 1

    def ask(
        self, seconds: float, leaderboard: Leaderboard, rows: int | None = None
    ) -> Candidate | None:
        """A new candidate that should be of use within `seconds` over all folds.

        `rows` is the size of the sample that it will get, if not all the rows.
        """
        problem, is_sample = self._problem, rows is not None
        rows = rows or len(problem.splits[0][0])
        if problem.task.n_classes > _MANY_CLASSES:
            self._rule_out_slow(seconds / len(problem.splits), rows)
        candidate = self._propose(seconds, leaderboard)
        while candidate and candidate.learner in self._ruled_out:
            self._seen.add(self._key(candidate))
            self._advice.reserve(_as_learned(candidate))
            candidate = self._propose(seconds, leaderboard)
        if candidate and len(self._losses) > 1 and "loss" not in candidate.params:
            candidate = _trained_by(candidate, self._choose_loss(leaderboard))
        if candidate and candidate.origin == "portfolio" and not is_sample and rows > _MANY_ROWS:
            learner = SEARCHED[candidate.learner]
            params = learner.for_more_rows(candidate.settings(), rows / _PORTFOLIO_ROWS)
            return replace(candidate, params=params)
        return candidate

    def _rule_out_slow(self, seconds: float, rows: int) -> None:
        families, n_classes = self._tuners.keys() & SEARCHED.keys(), self._problem.task.n_classes
        # A linear model of text shortens its own fit, and no other learner comes near it.
        families -= {c.learner for c in self._queue if c.params.get("features") in TERM_RECIPES}
        slow = {
            name for name in families if SEARCHED[name].least_seconds(rows, n_classes) > seconds
        }
        if slow < self._tuners.keys():  # the user's own choice is tried whatever it costs
            self._tuners = {name: each for name, each in self._tuners.items() if name not in slow}
            self._ruled_out |= slow

    def _propose(self, seconds: float, leaderboard: Leaderboard) -> Candidate | None:
        self._digest()
        if "scikit" in self._tuners and len(self._seen) % 2 and (own := self._tune("scikit")):
            return own
        if self._may_jump_queue:
            close = for_little_noise(self._problem, leaderboard.losses)
            if close and self._is_new(close):
                return close
        while self._queue:
            candidate = self._queue.pop(0)
            if self._is_new(candidate):
                return candidate
        self._later += 1
        if self._later % 2 and (slower := self._slow_down(seconds, leaderboard)):
            return slower
        while self._picks < _FACTORISATION_PICKS and (pick := self._advice.ask(seconds)):
            if self._is_new(pick):
                self._picks += 1
                return pick
        while self._tuners:
            if proposal := self._tune(self._choose_family(leaderboard)):
                return proposal
        return None

    def _is_new(self, candidate: Candidate) -> bool:
        """One that names no training loss is not new if it was tried with any."""
        ways = [candidate, *(_trained_by(candidate, loss) for loss in self._losses)]
        return self._seen.isdisjoint(
            map(self._key, ways[:1] if "loss" in candidate.params else ways)
        )

    def _choose_loss(self, leaderboard: Leaderboard) -> str:
        """Training losses are drawn by their weight in the blend, and none is ruled out."""
        shares = dict.fromkeys(self._losses, _LEAST_LOSS_SHARE)
        shares[self._losses[0]] *= 2
        for entry, weight in leaderboard.members():
            shares[entry.candidate.training_loss(self._problem).name] += weight
        odds = np.array(list(shares.values()))
        return self._losses[self._rng.choice(len(odds), p=odds / odds.sum())]

    def reserve(self, candidate: Candidate) -> None:
        self._seen.add(self._key(candidate))
        self._results[self._key(candidate)] = None
        self._advice.reserve(_as_learned(candidate))

    def tell(self, candidate: Candidate, loss: float, seconds: float) -> None:
        """`loss` is NaN for a failure."""
        self._results[self._key(candidate)] = candidate, loss, seconds

    def _digest(self) -> None:
        """Pass results on in order of proposal, which unlike that of finishing can be repeated."""
        if not self._timed and None in self._results.values():
            return
        for key, result in list(self._results.items()):
            if result is not None:
                del self._results[key]
                candidate, loss, seconds = result
                if candidate.origin == "grown":  # its loss is not to be compared with the trials'
                    continue
                self._advice.tell(_as_learned(candidate), loss, seconds)
                if candidate.learner in self._tuners:
                    self._tuners[candidate.learner].tell(candidate, loss)
                    self._spent[candidate.learner] += seconds if self._timed else 1

    def _slow_down(self, seconds: float, leaderboard: Leaderboard) -> Candidate | None:
        """A leading member of the blend, with slower settings than the portfolio had time for."""
        for entry, weight in leaderboard.members():
            name = entry.candidate.learner
            if name in SEARCHED and weight >= _LEADING and SLOWDOWN * entry.seconds < seconds:
                slower = Candidate(
                    name, SEARCHED[name].slower(entry.candidate.settings()), "slower"
                )
                if self._key(slower) not in self._seen:
                    return slower
        return None

    def _choose_family(self, leaderboard: Leaderboard) -> str:
        """Families get time in proportion to their weight in the blend, and each gets a little."""
        shares = dict.fromkeys(self._tuners, _LEAST_FAMILY_SHARE)
        for entry, weight in leaderboard.members():
            if entry.candidate.learner in shares:
                shares[entry.candidate.learner] += weight
        usual = sum(self._spent.values()) / max(len(self._seen), 1) + 1e-9
        merits = np.array([share**2 / (self._spent[n] + usual) for n, share in shares.items()])
        return list(shares)[self._rng.choice(len(merits), p=merits / merits.sum())]

    def _tune(self, family: str) -> Candidate | None:
        while proposal := self._tuners[family].ask():
            if self._key(proposal) not in self._seen:
                return proposal
        del self._tuners[family]
        return None

    def _key(self, candidate: Candidate) -> str:
        settings = candidate.settings()
        settings["log_target"] = self._log_target and settings.get("log_target", False)
        return json.dumps([candidate.learner, settings], sort_keys=True)


def _trained_by(candidate: Candidate, loss: str) -> Candidate:
    return replace(candidate, params=candidate.params | {"loss": loss})


def _as_learned(candidate: Candidate) -> Candidate:
    """As an experience knows it, which is without a training loss."""
    return replace(candidate, params={k: v for k, v in candidate.params.items() if k != "loss"})
