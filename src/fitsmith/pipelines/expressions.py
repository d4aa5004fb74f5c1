"""A pipeline as data: calls of listed names, which can be built, stored or written as source.

Model files hold these expressions, so a name or keyword that was ever listed must stay listed.
"""

from dataclasses import dataclass
from typing import Any

from fitsmith.data.vectors import SUMMARIES

_CALLED = {
    "operator": "attrgetter methodcaller",
    "sklearn.calibration": "CalibratedClassifierCV",
    "sklearn.compose": "ColumnTransformer TransformedTargetRegressor",
    "sklearn.decomposition": "PCA TruncatedSVD",
    "sklearn.discriminant_analysis": "LinearDiscriminantAnalysis",
    "sklearn.dummy": "DummyClassifier DummyRegressor",
    "sklearn.ensemble": """ExtraTreesClassifier ExtraTreesRegressor GradientBoostingClassifier
        GradientBoostingRegressor HistGradientBoostingClassifier HistGradientBoostingRegressor
        RandomForestClassifier RandomForestRegressor StackingClassifier StackingRegressor
        VotingClassifier VotingRegressor""",
    "sklearn.feature_extraction.text": "TfidfVectorizer",
    "sklearn.feature_selection": "SelectFromModel SelectKBest",
    "sklearn.impute": "SimpleImputer",
    "sklearn.kernel_approximation": "Nystroem RBFSampler",
    "sklearn.kernel_ridge": "KernelRidge",
    "sklearn.linear_model": "Lasso LogisticRegression Ridge RidgeClassifier TweedieRegressor",
    "sklearn.model_selection": "FixedThresholdClassifier KFold",
    "sklearn.neighbors": "KNeighborsClassifier KNeighborsRegressor",
    "sklearn.neural_network": "MLPClassifier MLPRegressor",
    "sklearn.pipeline": "Pipeline make_pipeline make_union",
    "sklearn.preprocessing": """FunctionTransformer MaxAbsScaler MinMaxScaler OneHotEncoder
        OrdinalEncoder PolynomialFeatures PowerTransformer QuantileTransformer RobustScaler
        SplineTransformer StandardScaler TargetEncoder""",
    "sklearn.svm": "SVC SVR",
    "sklearn.tree": "DecisionTreeClassifier DecisionTreeRegressor",
}
_PASSED = {
    "builtins": "float object str str.casefold str.strip",
    "numpy": """np.clip np.column_stack np.exp np.expm1 np.interp np.log np.log1p np.prod np.ravel
        np.round np.vstack""",
    "pandas": """pd.DataFrame pd.DatetimeIndex pd.Timedelta.total_seconds pd.to_datetime
        pd.to_numeric pd.to_timedelta""",
    "pyarrow": "pa.table",
    "scipy.sparse": "csr_array",
    "sklearn.feature_selection": "f_classif f_regression",
    "sklearn.utils": "check_array",
}
# Such as `memory` and `input` would let a file name other files to read.
_KEYWORDS = """C a_max a_min activation add_indicator alpha analyzer axis batch_size categories
    class_weight columns cv dayfirst decimals degree dtype early_stopping ensemble
    ensure_all_finite epsilon
    errors expand fill_value final_estimator format gamma handle_unknown hidden_layer_sizes
    include_bias
    interaction_only k keep_empty_features kernel l2_regularization learning_rate learning_rate_init
    loss max_categories max_depth max_features max_iter max_leaf_nodes method min_df min_frequency
    min_samples_leaf n_components n_estimators n_knots n_neighbors n_quantiles na_action ngram_range
    order origin output_distribution p passthrough pos_label random_state regex response_method
    shrinkage shuffle solver sparse_output sparse_threshold strategy sublinear_tf subsample
    target_type threshold transformer unit unknown_value utc voting weights whiten with_mean
    check_inverse constant fp link power quantile xp"""
_METHODS = """agg apply astype fillna map reindex rename replace reshape set_axis split
    to_julian_date to_numpy to_pandas toarray tolist tz_convert"""
DATE_FIELDS = ("year", "month", "day", "day_of_week", "day_of_year", "hour", "minute", "second")
ALIASES = {"np": "numpy", "pd": "pandas", "pa": "pyarrow"}


def _homes(listed: dict[str, str]) -> dict[str, str]:
    return {name: module for module, names in listed.items() for name in names.split()}


HOMES = _homes(_CALLED) | _homes(_PASSED)
_MAKERS, _FUNCTIONS = {*_homes(_CALLED), "step", "method", "after_predicting"}, {*_homes(_PASSED)}
_ALLOWED_KEYWORDS, _ALLOWED_METHODS = frozenset(_KEYWORDS.split()), _METHODS.split()


@dataclass(frozen=True)
class Function:
    """A function that is handed to a step."""

    name: str

    def __post_init__(self) -> None:
        _require(self.name in _FUNCTIONS, self.name)


@dataclass(frozen=True)
class Call:
    name: str
    arguments: tuple[Any, ...]
    options: dict[str, Any]

    def __post_init__(self) -> None:
        _require(self.name in _MAKERS, self.name)
        for keyword in self.options:
            _require(keyword in _ALLOWED_KEYWORDS, keyword)
        if self.name == "attrgetter":
            _require(set(self.arguments) <= {*DATE_FIELDS, "str"}, self.arguments)
        if self.name in ("method", "methodcaller"):
            _require(self.arguments[0] in _ALLOWED_METHODS, self.arguments[0])
            if self.arguments[0] == "apply":  # which would take text for a method's name
                _require(isinstance(self.arguments[1], Function), self.arguments[1])
            if self.arguments[0] == "agg":  # likewise
                _require(self.arguments[1] == list(SUMMARIES), self.arguments[1])


@dataclass(frozen=True)
class Variable:
    """A part that a script gives a variable of its own."""

    label: str
    value: Any

    def __post_init__(self) -> None:
        _require(self.label.isidentifier() and self.label not in _MAKERS, self.label)


def _require(is_allowed: bool, name: Any) -> None:
    if not is_allowed:
        raise ValueError(f"{name!r} is not among the names that a pipeline may use")


def call(name: str, /, *arguments: Any, **options: Any) -> Call:
    return Call(name, arguments, options)


def chain(steps: list[Any]) -> Any:
    """The shortest expression for these steps in a row."""
    return call("make_pipeline", *steps) if len(steps) > 1 else (steps or ["passthrough"])[0]


def to_json(expression: Any) -> Any:
    match expression:
        case Call(name, arguments, options):
            return {"call": [name, to_json(arguments), to_json(options)]}
        case Function(name):
            return {"function": [name]}
        case Variable(label, value):
            return {"labelled": [label, to_json(value)]}
        case tuple():
            return {"tuple": list(map(to_json, expression))}
        case dict():
            return {"dict": [[key, to_json(value)] for key, value in expression.items()]}
        case list():
            return list(map(to_json, expression))
    return expression


def from_json(record: Any) -> Any:
    """Refuses any name that is not listed, and calls nothing."""
    if isinstance(record, list):
        return list(map(from_json, record))
    if not isinstance(record, dict):
        _require(isinstance(record, str | int | float | None), type(record).__name__)
        return record
    ((tag, parts),) = record.items()
    if tag in ("tuple", "dict"):
        return (tuple if tag == "tuple" else dict)(from_json(parts))
    return {"call": Call, "function": Function, "labelled": Variable}[tag](*from_json(parts))


ROUNDED = Variable("rounded", call("step", Function("np.round"), decimals=8))
"""Histogram boosting would split on rounding errors, which differ between machines and batches."""
