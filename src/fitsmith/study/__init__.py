"""The ask/tell loop, fidelity schedules and storage."""

from fitsmith.study.fidelity import AsyncHalving, Hyperband, SuccessiveHalving
from fitsmith.study.minimize import fmin
from fitsmith.study.running import TrialsFailed
from fitsmith.study.study import Study
from fitsmith.study.trial import Trial

__all__ = [
    "AsyncHalving",
    "Hyperband",
    "Study",
    "SuccessiveHalving",
    "Trial",
    "TrialsFailed",
    "fmin",
]
