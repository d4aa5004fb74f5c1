"""The ask/tell loop, fidelity schedules and storage."""

from fitsmith.study.failures import TrialsFailed
from fitsmith.study.fidelity import AsyncHalving, Hyperband, SuccessiveHalving
from fitsmith.study.loading import load_study
from fitsmith.study.minimize import fmin
from fitsmith.study.study import Study
from fitsmith.study.trial import Pruned, Trial

__all__ = [
    "AsyncHalving",
    "Hyperband",
    "Pruned",
    "Study",
    "SuccessiveHalving",
    "Trial",
    "TrialsFailed",
    "fmin",
    "load_study",
]
