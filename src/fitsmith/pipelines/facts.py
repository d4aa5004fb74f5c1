"""What is known of a table before any pipeline is tried."""

from dataclasses import dataclass

from fitsmith.evaluation.losses import TrainingLoss
from fitsmith.task import Task


@dataclass(frozen=True)
class Facts:
    """What decides the operators that suit a table, and their ranges."""

    rows: int
    fold_rows: int
    """The fewest that a fold trains on."""
    width: int
    task: Task
    rarest_class: int
    weighted: bool
    training: tuple[TrainingLoss, ...]
    """The ways in which a regressor may be trained for the metric, the most promising first."""
    balances_classes: bool
    odd_scale: bool
    """Whether the target is too large, small or far from zero for single precision."""
    seed: int
    constant: float | None = None
    """The metric's best constant, if that is not what the first way of training aims at."""
