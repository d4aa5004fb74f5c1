"""The schema of fitted state: that of each learner, and that of each block of features."""

from operator import attrgetter
from typing import Any

from fitsmith.persistence.codec import ABSENT, Adapter, DictOf, Key, ListOf, OneOf, Record, Spec
from fitsmith.persistence.values import Array, Number
from fitsmith.task import REGRESSION, Task


def _arrays(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, Array)


def _learner(*unstored: str, **keys: Spec | Key) -> Record:
    """Beside its own keys, a state says which classes, rows and columns it was fitted on."""
    fitted_on: dict[str, Any] = {"classes": Array, "rows": int, "columns": Array | None}
    return Record(("learner", *unstored), **fitted_on, fold=int, offered=int, **keys)


def stored_task(n_classes: int) -> Task:
    """A file gives a task as its count of classes, which is zero for regression."""
    return Task.classification(n_classes) if n_classes else REGRESSION


TASK = Key(Adapter(int, attrgetter("n_classes"), stored_task), "task")
_OUTPUT: dict[str, Any] = {"n_classes": TASK, "log_link": bool}
_TREES = _arrays("roots", "children", "feature", "threshold", "values")
_BOOSTER: dict[str, Any] = {**_OUTPUT, "start": Array, "rounds": int}
_BOOSTED_TREES = Record(**_TREES, **_arrays("rule", "set_sizes", "bits"))
_SYMMETRIC_TREES = Record(**_arrays("depths", "feature", "threshold", "values"))
_OPTIONAL_ARRAY = Key(Array, default=ABSENT)
_DISCLOSURES = Key(ListOf(str), default=ABSENT)

STATE = OneOf(
    "learner",
    {
        "constant": _learner(baseline=Array),
        "lightgbm": _learner(**_BOOSTER, trees=_BOOSTED_TREES),
        "xgboost": _learner(**_BOOSTER, trees=_BOOSTED_TREES, disclosures=_DISCLOSURES),
        "symmetric_boosting": _learner(**_BOOSTER, trees=_SYMMETRIC_TREES),
        "catboost": _learner(**_BOOSTER, trees=_SYMMETRIC_TREES),
        "random_forest": _learner(**_TREES, n_classes=TASK),
        "extra_trees": _learner(**_TREES, n_classes=TASK),
        "linear": _learner(**_OUTPUT, slopes=Array, intercept=Array),
        "kernel": _learner(**_OUTPUT, **_arrays("x", "mean", "metric", "dual", "link"), shape=str),
        "neighbours": _learner(
            **_arrays("x", "scale", "targets", "weight", "mean"),
            n_classes=TASK,
            count=int,
            closeness=Number,
            quantile=Number | None,
        ),
        "neural_net": _learner(
            **_OUTPUT,
            weights=ListOf(Array),
            biases=ListOf(Array),
            **dict.fromkeys(("curve_columns", "curves"), _OPTIONAL_ARRAY),
            **dict.fromkeys(("periodic_columns", "frequency", "phase"), _OPTIONAL_ARRAY),
        ),
        "scikit": _learner(
            "fitted",
            graph=Key(bytes, default=ABSENT),
            disclosures=_DISCLOSURES,
            **dict.fromkeys(("x", "y", "weight"), _OPTIONAL_ARRAY),
            estimator=str,
            settings=dict,
            n_classes=TASK,
            seed=int,
        ),
    },
)


def _block(*arrays: str, **keys: Spec | Key) -> Key:
    """A file holds only the blocks that its recipes need."""
    return Key(Record(**_arrays(*arrays), **keys), default=ABSENT)


_TARGET_MEANS = ("left", "right", "keys", "means")
_VOCABULARY = Record(
    ("share_read",),
    reach=int,
    letters=bool,
    salt=Key(int, default=ABSENT),
    tokens=Array,
    rarity=Array,
)
_SENTENCE_ENCODER = Record(name=str, graph=bytes, tokenizer=bytes, max_tokens=int)
_BLOCKS = Record(
    numbers=_block("sparse", "centre", "scale", "distinct"),
    missing=_block("columns"),
    clipped=_block(),
    ranks=_block("columns", "knots", "scores"),
    arithmetic=_block("operation", "left", "right"),
    steps=_block("column", "middle", "width"),
    codes=_block(cardinalities=Array),
    one_hot=_block("column", category=Array),
    indicators=_block("offsets"),
    group_means=_block("group", "quantity", "offsets", "means"),
    tokens=_block("bounds", columns=ListOf(_VOCABULARY), sparse_scale=Key(Array, default=ABSENT)),
    ngrams=_block(columns=ListOf(Record(reach=int, salt=int, **_arrays("tokens", "rarity")))),
    embeddings=_block("columns", "centres", "scales", encoder=_SENTENCE_ENCODER),
    images=_block("centres", "scales"),
    image_components=_block(directions=ListOf(Array)),
    image_scores=_block("bounds", "means"),
    topics=_block("directions"),
    category_means=_block(*_TARGET_MEANS),
    rare_category_means=_block(*_TARGET_MEANS),
    cross_means=_block(*_TARGET_MEANS),
    combination_means=_block(*_TARGET_MEANS, "third"),
    token_means=_block("bounds", "means"),
)
FEATURES = Record(
    recipes=DictOf(ListOf(str)), blocks=_BLOCKS, composes_text=Key(bool, default=ABSENT)
)
