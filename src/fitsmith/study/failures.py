"""When failures mean that the objective is broken, and not just some of its configs."""

import math
import re

from fitsmith.study.trial import Trial

_CHANCE = 1e-3  # a run of failures that is this unlikely, after the earlier trials, is an outage
_VARYING = re.compile(r"\S*[\d/\\]\S*")  # words with digits, and paths
_WORD = re.compile(r"\w+")
_DEFINE_BY_RUN = (
    "This objective is written for Optuna. Run it there, with "
    "optuna.create_study(sampler=fitsmith.OptunaSampler()), or have it read its values from the "
    "config."
)


class TrialsFailed(RuntimeError):
    """No trial of the study has worked."""

    @classmethod
    def of(cls, failed: list[Trial], advice: str = "") -> "TrialsFailed":
        shown = next((trial for trial in failed if trial.traceback), failed[0])
        count = "The only trial" if len(failed) == 1 else f"All {len(failed)} trials"
        lines = [f"{count} failed. Trial {shown.number} ended with: {shown.error}"]
        if "has no attribute 'suggest_" in (shown.error or ""):
            advice = _DEFINE_BY_RUN
        lines += [f"Its config was {shown.config}", (shown.traceback or "").rstrip(), advice]
        return cls("\n".join(filter(None, lines)))


class Streak:
    """The latest trials to end, if they all failed with the same error.

    It is an outage at `shortest` trials or, if `adapts`, at as many more as it takes to rule out
    a part of the space where the objective always fails.
    """

    def __init__(self, shortest: float, adapts: bool) -> None:
        self.trials: list[Trial] = []
        self._shortest, self._adapts = shortest, adapts
        self._ended = self._failed = 0
        self._kind: list[str] = []

    def add(self, trial: Trial) -> None:
        kind = _kind_of(trial)
        if trial.state != "failed" or kind != self._kind:
            self._ended += len(self.trials)
            self._failed += len(self.trials)
            self.trials, self._kind = [], kind
        if trial.state == "failed":
            self.trials.append(trial)
        else:
            self._ended += 1

    @property
    def is_outage(self) -> bool:
        if len(self.trials) < self._shortest or self._ended == self._failed:
            return False
        # Laplace's rule of succession, for each failure in turn.
        chances = ((self._failed + k + 1) / (self._ended + k + 2) for k in range(len(self.trials)))
        return not self._adapts or math.prod(chances) < _CHANCE

    def warning(self) -> str:
        return (
            f"The study stopped, because its last {len(self.trials)} trials all failed with: "
            f"{self.trials[-1].error}. The next run tries them again. If such failures are to be "
            "expected, raise max_repeated_failures."
        )


def _kind_of(trial: Trial) -> list[str]:
    """The words of an error, without those that quote a number, a path or the config."""
    if not trial.error:
        return []
    quoted = set(_WORD.findall(repr(trial.config)))
    return [word for word in _WORD.findall(_VARYING.sub("", trial.error)) if word not in quoted]
