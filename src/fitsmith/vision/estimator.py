"""`ImageClassifier`: a scikit-learn estimator over the image search."""

import os
import re
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fitsmith.estimators.base import Classifier
from fitsmith.estimators.display import LiveProgress
from fitsmith.runtime.extras import needs_extra
from fitsmith.vision.downloads import DEFAULT_BACKBONES
from fitsmith.vision.folders import class_folders
from fitsmith.vision.layout import SMALLEST_SIDE

if TYPE_CHECKING:
    from fitsmith.report.figures import Page

_LARGEST_IMAGE_SIZE = 1024


class ImageClassifier(Classifier):
    """Finds the best network for some images within a budget.

    Parameters
    ----------
    time_budget : seconds for all of `fit`, imports and downloads included.
    pretrained : whether pretrained backbones join the networks that are grown from scratch.
    metric : as for `AutoClassifier`. The default is accuracy.
    n_models : how many candidates to try before the final training. It replaces `time_budget`, and
        makes one seed give one result on one machine.
    backbones : Hugging Face names or local folders. The default is facebook/dinov2-small.
    augment : whether training may shift, flip and otherwise vary the images.
    image_size : the side of a square with as many pixels as the networks should see. The default
        suits the images and the budget.
    device : "cpu", "cuda" or "cuda:N". The default is CUDA where there is any.
    n_jobs : threads; -1 is every core.
    scheduler : a Dask client or a scheduler's address, whose workers do the training.
    memory_limit : such as "4GB". Images that would fill a quarter of it are streamed from disk.
    random_state : the seed.
    verbose : whether to show progress and a summary, on standard error.
    """

    def __init__(
        self,
        time_budget: float | None = 600,
        pretrained: bool = True,
        metric: Any = None,
        *,
        n_models: int | None = None,
        backbones: Any = None,
        augment: bool = True,
        image_size: int | None = None,
        device: str | None = None,
        n_jobs: int | None = -1,
        scheduler: Any = None,
        memory_limit: float | str | None = None,
        random_state: Any = 0,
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

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Takes images and their labels, or a folder with a subfolder for each class.

        Images that share a group, such as a patient, are never split between training and
        validation.
        """
        budget, seed = self._budget(), self._seed()
        self._check_parameters()
        with needs_extra("vision", "ImageClassifier"):
            from fitsmith.vision.fitting import run_search
        with LiveProgress(self.verbose, budget) as progress:
            conclude = run_search(
                *_labelled(X, y),
                groups,
                budget=budget,
                metric="accuracy" if self.metric is None else self.metric,
                backbones=self._backbones(),
                augment=bool(self.augment),
                device=self.device and str(self.device),
                image_size=self.image_size and int(self.image_size),
                seed=seed,
                settings=self._plain_settings(),
                show=progress.show,
            )
        return self._finish(conclude)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy, on images and their labels or on a folder of classes."""
        return self.evaluate(X, y, sample_weight)["accuracy"]

    def evaluate(self, X: Any, y: Any = None, sample_weight: Any = None) -> dict[str, float]:
        """The fitted metric, then every other built-in one."""
        return super().evaluate(*_labelled(X, y), sample_weight)

    def report(
        self,
        path: str | os.PathLike[str] | None = None,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
    ) -> "Page":
        """As for a table. `X` may also be a folder of classes, with no `y`."""
        X, y = (X, y) if X is None else _labelled(X, y)
        return super().report(path, X, y, sample_weight)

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


def _labelled(X: Any, y: Any) -> tuple[Any, Any]:
    if y is not None:
        return X, y
    if not isinstance(X, str | os.PathLike):
        raise ValueError(
            "Give a label for each image, or a folder with a subfolder for each class."
        )
    return class_folders(Path(X))
