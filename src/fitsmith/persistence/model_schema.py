"""The schema of a model file, for tables, pipelines and images. See docs/reference/file-formats.md.

Each keyword is a key in the file, and never changes within a version. When an attribute is
renamed in the program, give its new name in a `Key`, and files stay as they are.
"""

from typing import Any

from fitsmith.persistence.codec import DictOf, Key, ListOf, OneOf, OrNone, Record, Row
from fitsmith.persistence.sharing import SharingArrays
from fitsmith.persistence.state_schema import FEATURES, STATE, TASK
from fitsmith.persistence.values import CLASSES, INTEGERS, SPARSE, TEXTS, Array, Number

KIND, VERSION = "model", 4

# How columns are read. A table may have 100,000 of them, so the usual settings are left out.
_WORDS = ListOf(str)
_NO_TEXT, _NO_WORDS = Key(str, default=None), Key(_WORDS, default=None)
_FALSE, _DECIMAL_POINT = Key(bool, default=False), Key(str, default=".")
_COLUMN_KEYS: dict[str, dict[str, Any]] = {
    "number": {
        "decimal": _DECIMAL_POINT,
        "has_invalid": _FALSE,
        "unit": _NO_TEXT,
        "other_units": _NO_WORDS,
        "plain": _FALSE,
    },
    "vector": {"size": int, "has_invalid": _FALSE},
    "boolean": {},
    "category": {
        "categories": Key(_WORDS),
        "also": _NO_TEXT,
        "ranking": _NO_WORDS,
        "decimal": _DECIMAL_POINT,
        "n_common": Key(int, default=0),
        "salt": Key(int, default=None),
        "hashed_aliases": Key(DictOf(int), default=None),
    },
    "date": {
        "parts": _WORDS,
        "order": _NO_TEXT,
        "zone": _NO_TEXT,
        "has_invalid": _FALSE,
        "marks": _NO_TEXT,
        "years": Key(ListOf(int), default=None),
        "first_year": Key(int, default=1969),
        "offset": Key(Number, default=None),
    },
    "text": {},
    "image": {"size": INTEGERS, "span": Key(ListOf(Number, tuple), default=None)},
    "ignored": {"reason": str},
}
COLUMNS = {kind: Record(name=str, **keys) for kind, keys in _COLUMN_KEYS.items()}
CONVENTIONS = Record(
    decimal=_NO_TEXT,
    date_order=_NO_TEXT,
    encoding=_NO_TEXT,
    separator=_NO_TEXT,
    omits_keys=Key(bool, default=None),
)
PROFILE = Row(empty_rows=int, grows=bool, magnitudes=OrNone(ListOf(int)), shapes=OrNone(_WORDS))
_IMAGE_ENCODER = Record(name=str, graph=bytes | None, dimensions=int, step=int)
SCHEMA = Record(
    ("find_images",),
    columns=ListOf(OneOf("kind", COLUMNS)),
    n_columns=int,
    named=bool,
    conventions=CONVENTIONS,
    notices=_WORDS,
    optional=_WORDS,
    profiles=DictOf(PROFILE),
    image_encoder=Key(_IMAGE_ENCODER, default=None),
)

# What every model holds.
TARGET = Record(("order",), name=str | None, classes=OrNone(CLASSES))
_CLASS_AGGREGATES = Record(
    confusion=Array,
    thresholds=Array,
    counts=Array,
    auc=Array,
    calibration=OrNone(Record(predicted=Array, observed=Array, weight=Array, effective_rows=Array)),
)
_VALUE_AGGREGATES = Record(
    bands=Record(cuts=Array, weight=Array, true=Array, predicted=Array, error=Array, size=Array),
    curve=Record(weight=Array, true=Array, predicted=Array, spread=Array),
    grid=Record(edges=Array, log=bool, weight=Array),
    residuals=Record(edges=Array, weight=Array),
    within=Array,
    share_below=Number,
)
_SEGMENT = Record(column=str, values=str, weight=Number, error=Number)
_AGGREGATES = Record(
    rows=int,
    weighted=bool,
    is_sample=bool,
    scores=DictOf(Number),
    baselines=DictOf(Number),
    classes=OrNone(_CLASS_AGGREGATES),
    values=OrNone(_VALUE_AGGREGATES),
    segments=OrNone(Record(measure=str, overall=Number, weight=Number, worst=ListOf(_SEGMENT))),
)
DECISION = Record(
    goal=str,
    wanted=Number | Array,
    threshold=Number | None,
    class_weights=Array,
    confusion=Array | None,
)
SPREAD_TERM = Record(block=str, column=int, knots=Array)
SPREAD = Record(terms=ListOf(SPREAD_TERM), coefficients=Array)
INTERVALS = Record(spread=SPREAD, centres=Array, quantiles=Array, lowest=Number, highest=Number)
LABEL_SETS = Record(thresholds=Array, coverages=Array)
UNCERTAINTY = OneOf("kind", {"intervals": INTERVALS, "label_sets": LABEL_SETS})
QUANTILES = Record(
    levels=ListOf(Number),
    spread=SPREAD,
    centres=Array,
    offsets=Array,
    lowest=Number,
    highest=Number,
    inputs=ListOf(SPREAD_TERM),
    trees=OrNone(Record(depths=Array, feature=Array, threshold=Array, values=Array)),
    mixing=Array,
    common_values=Array,
    reach=Number,
    validation=DictOf(ListOf(Number)),
)
_IN_MEMORY = ("out_of_fold",)
_IMPORTANCE = Record(
    measure=str,
    base=Number,
    rows=int,
    unmeasured=int,
    columns=ListOf(Record(column=str, rise=Number, error=Number)),
)
_SCORER = Record(function=str, options=dict, sign=int, takes_probabilities=bool)
_SEARCH_RECORD = Record(
    metric=str,
    metric_spec=OrNone(_SCORER, plain=str | None),
    class_ranks=list | None,
    positive=int | None,
    greater_is_better=bool,
    score=Number,
    baseline=Number,
    validation=str,
    ending=str,
    leaderboard=ListOf(dict),
    notices=_WORDS,
    seconds=Number,
    importance=OrNone(_IMPORTANCE),
)
_MODEL: dict[str, Any] = {
    "target": TARGET,
    "settings": dict,
    "record": _SEARCH_RECORD,
    "aggregates": _AGGREGATES,
    "uncertainty": UNCERTAINTY,
    "decision": OrNone(DECISION),
    "quantiles": Key(QUANTILES, default=None),
}
TABLE = Record(
    numbers=Array,
    categories=Array,
    cardinalities=INTEGERS,
    texts=TEXTS,
    sparse=OrNone(SPARSE),
    images=Key(Array, default=None),
)

# An ensemble for a table.
SCALING = Record(
    centre=Number, spread=Number, floor=Number, shift=Number | None, highest=Number, factor=Number
)
BAG = Record(
    recipe=str,
    n_classes=TASK,
    scaling=OrNone(SCALING),
    states=Key(ListOf(STATE), source="stored_states"),
    shares=ListOf(Number),
    detrended=bool,
)
BLEND = Record(
    weights=Array,
    inverse_temperature=Number,
    class_weights=Array | None,
    stretch=OrNone(ListOf(Number, tuple)),
    adjustment=OrNone(ListOf(Number, tuple)),
)
LINE = Record(
    column=int, low=Number, high=Number, below=Number, above=Number, throughout=bool, most=Number
)
TREND = Record(
    lines=ListOf(LINE), hidden=ListOf(int), level=Number | None, floor=Number, ceiling=Number
)
TABLE_MODEL = Record(
    _IN_MEMORY,
    **_MODEL,
    schema=SCHEMA,
    background=OrNone(TABLE),
    features=FEATURES,
    bags=ListOf(BAG),
    blend=BLEND,
    trend=TREND,
    is_older=_FALSE,
)

# An ensemble for each of several targets.
OF_ALL_TARGETS = ("settings", "schema", "background", "features")
_OF_EACH_TARGET = (*_IN_MEMORY, "target", "aggregates", "uncertainty", "decision", "quantiles")
TARGETS_MODEL = Record(
    _OF_EACH_TARGET,
    **{name: TABLE_MODEL.keys[name] for name in (*OF_ALL_TARGETS, "record")},
    parts=SharingArrays(
        ListOf(Record(**{k: v for k, v in TABLE_MODEL.keys.items() if k not in OF_ALL_TARGETS}))
    ),
)

# Pipelines. Only files of format 3 or older have rows, and pipelines that are not fitted.
_TRAINING = Record(table=TABLE, y=Array, weight=Array | None, rank=Array)
_REFERENCE = Record(outputs=Array, scikit_learn=str)
RECIPE = Record(forms=_WORDS, n_rows=int, seed=int, weighted=bool, repeated=bool)
_GRAPHS = Record(parts=ListOf(int), analyzers=DictOf(str), disclosures=_WORDS)
_CHOICE = Record(
    _IN_MEMORY,
    expression=dict,
    is_redacted=_FALSE,
    graphs=Key(_GRAPHS, default=None),
    summary=str,
    rows=int,
    score=Number,
    threshold=Number | None,
    aggregates=_AGGREGATES,
    uncertainty=UNCERTAINTY,
    importance=OrNone(_IMPORTANCE),
)
PIPELINE_MODEL = Record(
    _IN_MEMORY,
    **_MODEL,
    schema=SCHEMA,
    background=OrNone(TABLE),
    recipe=RECIPE,
    graphs=Key(ListOf(bytes), source="stored_graphs"),
    choices=Key(DictOf(_CHOICE), source="stored_choices"),
    chosen=str,
    training=Key(_TRAINING, default=None, source="never_stored"),
    reference=Key(_REFERENCE, default=None, source="never_stored"),
)

# A network for images. Weights are safetensors.
LAYOUT = Record(size=INTEGERS, channels=int, span=OrNone(ListOf(Number, tuple)))
_ARCHITECTURE = Record(
    channels=int, stride=int, widths=INTEGERS, depths=INTEGERS, skips=ListOf(bool, tuple)
)
_NETWORK: dict[str, Any] = {"size": INTEGERS, "mirrored": bool, "shifted": bool, "weights": bytes}
_BACKBONE: dict[str, Any] = {"name": str, "config": dict, "backbone": bytes}
_CONVNET = Record(("kind",), **_NETWORK, architecture=_ARCHITECTURE)
_PARTNERS = {
    "convnet": _CONVNET,
    "pretrained": Record(("kind", "partners"), **_NETWORK, **_BACKBONE),
}
_BLENDED_WITH = Key(ListOf(OneOf("kind", _PARTNERS)), default=None)
_NETWORKS = {
    "convnet": _CONVNET,
    "pretrained": Record(("kind",), **_NETWORK, **_BACKBONE, partners=_BLENDED_WITH),
}
IMAGE_MODEL = Record(
    _IN_MEMORY,
    **_MODEL,
    layout=LAYOUT,
    network=Key(OneOf("kind", _NETWORKS), source="stored_network"),
    inverse_temperature=Number,
    class_weights=Key(Array, "label_weights"),
    n_images=int,
    image_column=_NO_TEXT,
    scaling=Key(SCALING, default=None),
    adjustment=Key(ListOf(Number, tuple), default=None),
    output=Key(INTEGERS, default=None),
)
OF_ALL_IMAGE_TARGETS = ("settings", "layout", "network", "n_images", "image_column")
_IMAGE_TARGET = {k: v for k, v in IMAGE_MODEL.keys.items() if k not in OF_ALL_IMAGE_TARGETS}
IMAGE_TARGETS_MODEL = Record(
    _OF_EACH_TARGET,
    **{name: IMAGE_MODEL.keys[name] for name in (*OF_ALL_IMAGE_TARGETS, "record")},
    parts=ListOf(Record(**_IMAGE_TARGET)),
    label_column=_NO_TEXT,
    label_separator=_NO_TEXT,
)

FAMILIES = {
    "table": TABLE_MODEL,
    "targets": TARGETS_MODEL,
    "pipeline": PIPELINE_MODEL,
    "image": IMAGE_MODEL,
    "image_targets": IMAGE_TARGETS_MODEL,
}
"""A model file's content has one of these keys."""
