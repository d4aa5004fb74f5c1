"""`ImageClassifier` and `ImageRegressor`: scikit-learn estimators over the image search."""

import os
import re
from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fitsmith.data import Target
from fitsmith.data.images.layout import SMALLEST_SIDE
from fitsmith.data.targets import Targets, has_several_columns
from fitsmith.estimators.base import Classifier, Estimator, MultiTargetEstimator, Regressor
from fitsmith.estimators.docstrings import documented
from fitsmith.runtime.extras import needs_extra
from fitsmith.runtime.progress import Progress
from fitsmith.runtime.signatures import (
    FilePath,
    MetricSpec,
    RandomStateSpec,
    SchedulerSpec,
    shares_entries,
)
from fitsmith.vision.downloads import DEFAULT_BACKBONES
from fitsmith.vision.labelled import labelled
from fitsmith.vision.tables import as_table, image_column

if TYPE_CHECKING:
    from fitsmith.report.figures import Page

_LARGEST_IMAGE_SIZE = 1024


class _ImageEstimator(MultiTargetEstimator):
    _default_metric: ClassVar[str]

    def __init__(
        self,
        time_budget: float | None = 600,
        pretrained: bool = True,
        metric: MetricSpec | None = None,
        *,
        n_models: int | None = None,
        backbones: FilePath | Sequence[FilePath] | None = None,
        augment: bool = True,
        image_size: int | None = None,
        device: str | None = None,
        n_jobs: int | None = -1,
        scheduler: SchedulerSpec | None = None,
        memory_limit: float | str | None = None,
        random_state: RandomStateSpec | None = 0,
        verbose: bool = True,
    ) -> None:
        self.time_budget = time_budget
        self.pretrained = pretrained
        self.metric = metric
        self.n_models = n_models
        self.backbones = backbones
        self.augment = augment
        self.image_size = image_size
        self.device = device
        self.n_jobs = n_jobs
        self.scheduler = scheduler
        self.memory_limit = memory_limit
        self.random_state = random_state
        self.verbose = verbose

    @documented
    def fit(self, X: Any, y: Any = None, groups: Any = None, validation: Any = None) -> Self:
        """Search for a network, and train the best one.

        Parameters
        ----------
        X : array-like, list or path-like
            Images as arrays, paths, Pillow images or bytes, or a table with a column of them; or,
            for a classifier, a folder with a subfolder for each class.
        y : array-like of shape (n_samples,) or (n_samples, n_targets) or None, default=None
            The class labels or the numbers. Several labels are columns of 0 and 1, or a list for
            each image. None if `X` is a folder of classes.
        groups
        validation : tuple, path-like or None, default=None
            `(X_valid, y_valid)`, or a folder of classes. Networks are scored and calibrated on
            these images in place of some of `X`, and never trained on them.

        Returns
        -------
        self
            The fitted estimator.
        """
        budget, seed = self._budget(), self._seed()
        self._check_parameters()
        with needs_extra("vision", type(self).__name__):
            from fitsmith.vision.fitting import run_search
        X, targets = labelled(X, y, self._task)
        target = (Targets if has_several_columns(targets) else Target).infer(targets, self._task)
        with Progress(budget, self.verbose) as progress:
            conclude = run_search(
                X,
                targets,
                groups,
                self._validation(validation, target),
                target=target,
                budget=budget,
                metric=self._default_metric if self.metric is None else self.metric,
                backbones=self._backbones(),
                augment=bool(self.augment),
                device=self.device and str(self.device),
                image_size=self.image_size and int(self.image_size),
                seed=seed,
                settings=self._plain_settings(),
                progress=progress,
            )
        self._finish(conclude)
        if (table := as_table(X)) is not None and isinstance(name := image_column(table), str):
            for model in self.model_, *self.model_.per_target:
                model.image_column = name
        if isinstance(target, Targets) and isinstance(y, pd.Series) and y.name is not None:
            self.model_.label_column = str(y.name)
        return self

    def _validation(self, given: Any, target: Target | Targets) -> tuple[Any, Any] | None:
        if given is None:
            return None
        given = (given, None) if isinstance(given, str | os.PathLike) else given
        if not isinstance(given, tuple | list) or len(given) != 2:
            raise ValueError(
                "validation must be (X_valid, y_valid), without weights, or a folder of classes."
            )
        return labelled(given[0], given[1], self._task, target)

    @shares_entries(Estimator.evaluate.__doc__, fit.__doc__)
    def evaluate(self, X: Any, y: Any = None, sample_weight: Any = None) -> dict[str, float]:
        """Score the model on labelled images.

        Parameters
        ----------
        X, y, sample_weight

        Returns
        -------
        dict of str to float
            The score by metric: the fitted one first, then every built-in one that suits the
            target.
        """
        return super().evaluate(*self._labelled(X, y), sample_weight)

    @shares_entries(Estimator.report.__doc__)
    def report(
        self,
        path: str | os.PathLike[str] | None = None,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
    ) -> "Page":
        """Write an HTML report, as for a table. `X` may be a folder of classes, with no `y`.

        Parameters
        ----------
        path, X, y, sample_weight

        Returns
        -------
        Page
            The report, which shows itself in a notebook.
        """
        X, y = (X, y) if X is None else self._labelled(X, y)
        return super().report(path, X, y, sample_weight)

    def _labelled(self, X: Any, y: Any) -> tuple[Any, Any]:
        check_is_fitted(self)
        return labelled(X, y, self._task, self.target_)

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.predict(X, self.n_jobs, self.device)

    def _check_parameters(self) -> None:
        for name in "pretrained", "augment":
            if (value := getattr(self, name)) not in (True, False):
                raise ValueError(f"{name} must be True or False; got {value!r}.")
        if self.device is not None and not re.fullmatch(r"cpu|cuda(:\d+)?", str(self.device)):
            raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N'; got {self.device!r}.")
        size = self.image_size
        is_allowed = (
            isinstance(size, Integral) and SMALLEST_SIDE <= int(size) <= _LARGEST_IMAGE_SIZE
        )
        if size is not None and not is_allowed:
            raise ValueError(
                f"image_size must be a whole number from {SMALLEST_SIDE} to "
                f"{_LARGEST_IMAGE_SIZE}; got {size!r}."
            )

    def _backbones(self) -> list[Any]:
        if self.backbones is None:
            return list(DEFAULT_BACKBONES) if self.pretrained else []
        if not self.pretrained:
            raise ValueError("backbones needs pretrained=True.")
        given = self.backbones if isinstance(self.backbones, list | tuple) else [self.backbones]
        if not all(isinstance(each, str | os.PathLike) and each != "" for each in given):
            raise ValueError(
                f"backbones must be Hugging Face names or folders; got {self.backbones!r}."
            )
        return list(dict.fromkeys(given))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags


@documented
class ImageClassifier(_ImageEstimator, Classifier):
    """Find the best neural network for some images, within a time budget.

    Parameters
    ----------
    time_budget
    pretrained : bool, default=True
        Whether to try pretrained backbones beside the networks that are trained from scratch.
    metric : str, callable or None, default=None
        Any metric that `AutoClassifier` takes. None is "accuracy".
    n_models
    backbones : str, path-like, list of those or None, default=None
        Hugging Face names or local folders, in the format of transformers or timm. None is
        DINOv2-small and a ViT-S that was trained on ImageNet.
    augment : bool, default=True
        Whether training may shift, flip and otherwise vary the images.
    image_size : int or None, default=None
        The side of a square with as many pixels as the networks should see. None suits the images
        and the budget.
    device : str or None, default=None
        "cpu", "cuda" or "cuda:N". None is CUDA if it is available.
    n_jobs : int or None, default=-1
        The number of threads. -1 is one for each core.
    scheduler
    memory_limit : str, float or None, default=None
        A size such as "4GB". Images that would fill a quarter of it are streamed from disk.
    random_state, verbose

    Attributes
    ----------
    classes_, metric_, validation_score_, notices_, model_, target_
    positive_class_, threshold_, oof_predictions_
    """

    _default_metric = "accuracy"

    @shares_entries(Estimator.evaluate.__doc__, _ImageEstimator.fit.__doc__)
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Measure the accuracy on labelled images.

        Parameters
        ----------
        X, y, sample_weight

        Returns
        -------
        float
            The share of the images whose label is right, or all of whose labels are.
        """
        scores = self.evaluate(X, y, sample_weight)
        return scores["subset_accuracy" if self._has_several_targets else "accuracy"]


@documented
class ImageRegressor(_ImageEstimator, MultiTargetEstimator, Regressor):
    """Find the best neural network to predict numbers from images, within a time budget.

    Parameters
    ----------
    time_budget
    pretrained : bool, default=True
        Whether to try pretrained backbones beside the networks that are trained from scratch.
    metric : str, callable or None, default=None
        Any metric that `AutoRegressor` takes. None is "rmse".
    n_models
    backbones : str, path-like, list of those or None, default=None
        Hugging Face names or local folders, in the format of transformers or timm. None is
        DINOv2-small and a ViT-S that was trained on ImageNet.
    augment : bool, default=True
        Whether training may shift, flip and otherwise vary the images, in ways that are
        found to leave the target alone.
    image_size : int or None, default=None
        The side of a square with as many pixels as the networks should see. None suits the images
        and the budget.
    device : str or None, default=None
        "cpu", "cuda" or "cuda:N". None is CUDA if it is available.
    n_jobs : int or None, default=-1
        The number of threads. -1 is one for each core.
    scheduler
    memory_limit : str, float or None, default=None
        A size such as "4GB". Images that would fill a quarter of it are streamed from disk.
    random_state, verbose

    Attributes
    ----------
    metric_, validation_score_, notices_, model_, target_
    oof_predictions_
    """

    _default_metric = "rmse"
