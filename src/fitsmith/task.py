"""What kind of thing a model predicts, and the shapes that follow from that."""

from dataclasses import dataclass
from typing import Literal, Self


@dataclass(frozen=True)
class Task:
    """Either `REGRESSION` or `Task.classification(n_classes)`, or one of those `for_targets`."""

    kind: Literal["binary", "multiclass", "multilabel", "regression"]
    n_classes: int = 0
    n_targets: int = 1

    @classmethod
    def classification(cls, n_classes: int) -> Self:
        return cls("multiclass" if n_classes > 2 else "binary", n_classes)

    def for_targets(self, count: int) -> "Task":
        """Of several values, or of several labels that each have two classes."""
        return Task("regression" if self.is_regression else "multilabel", self.n_classes, count)

    @property
    def has_several_targets(self) -> bool:
        return self.n_targets > 1

    @property
    def is_classification(self) -> bool:
        return self.kind in ("binary", "multiclass", "multilabel")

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
        return self.n_classes if self.is_multiclass else self.n_targets

    @property
    def prediction_shape(self) -> tuple[int, ...]:
        """The shape of one row's prediction: a number for each class or target, or a scalar."""
        if self.has_several_targets:
            return (self.n_targets,)
        return (self.n_classes,) if self.is_classification else ()


REGRESSION = Task("regression")
BINARY = Task.classification(2)
