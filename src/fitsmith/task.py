"""What kind of thing a model predicts, and the shapes that follow from that."""

from dataclasses import dataclass
from typing import Literal, Self


@dataclass(frozen=True)
class Task:
    """Either `REGRESSION` or `Task.classification(n_classes)`."""

    kind: Literal["binary", "multiclass", "regression"]
    n_classes: int = 0

    @classmethod
    def classification(cls, n_classes: int) -> Self:
        return cls("multiclass" if n_classes > 2 else "binary", n_classes)

    @property
    def is_classification(self) -> bool:
        return self.kind in ("binary", "multiclass")

    @property
    def is_binary(self) -> bool:
        return self.kind == "binary"

    @property
    def is_multiclass(self) -> bool:
        return self.kind == "multiclass"

    @property
    def is_regression(self) -> bool:
        return self.kind == "regression"

    @property
    def name(self) -> str:
        """As `--task` and messages spell it."""
        return "classification" if self.is_classification else "regression"

    @property
    def estimator_suffix(self) -> str:
        """How an estimator's class name ends, in scikit-learn and in fitsmith."""
        return "Classifier" if self.is_classification else "Regressor"

    @property
    def n_outputs(self) -> int:
        """A learner's raw outputs for one row. Two classes need only one, their log odds."""
        return self.n_classes if self.is_multiclass else 1

    @property
    def prediction_shape(self) -> tuple[int, ...]:
        """The shape of one row's prediction: a probability for each class, or a scalar."""
        return (self.n_classes,) if self.is_classification else ()


REGRESSION = Task("regression")
BINARY = Task.classification(2)
