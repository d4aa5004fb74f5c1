"""What is known of a table before any pipeline is tried."""

from dataclasses import dataclass

from fitsmith.activation import count_outputs


@dataclass(frozen=True)
class Facts:
    """What decides the operators that suit a table, and their ranges."""

    rows: int
    fold_rows: int
    """The fewest that a fold trains on."""
    width: int
    n_classes: int
    rarest_class: int
    weighted: bool
    by_absolute_error: bool
    favours_rare_classes: bool
    odd_scale: bool
    """Whether the target is too large, small or far from zero for single precision."""
    seed: int

    @property
    def task(self) -> str:
        return "Classifier" if self.n_classes else "Regressor"

    @property
    def outputs(self) -> int:
        return count_outputs(self.n_classes)
