"""The optimiser as one of Optuna's samplers."""

from fitsmith.study.optuna_sampler.sampler import OptunaSampler

__all__ = ["OptunaSampler"]
