"""The parameters and fitted attributes that several estimators or methods describe alike."""

from fitsmith.runtime.signatures import shares_entries

_PARAMETERS = """
time_budget : float or None
    The seconds that all of `fit` may take. It is ignored if `n_models` is given.
metric : str, callable or None
    What to optimise: a built-in name, a scikit-learn scorer or its name, or a function of the
    true and the predicted values. None is "log_loss", or "rmse" for regression.
quantiles : list of float or None
    The quantiles of the target to train for, such as [0.1, 0.5, 0.9]. `predict_quantiles` gives
    them, and `predict` still gives the one value that suits `metric`.
n_models : int or None
    How many candidates to try, in place of `time_budget`. One seed then gives one result.
learners : str, list of str or None
    The model families to try, such as "lightgbm" or "linear". None is all but "catboost" and
    "xgboost".
space : dict, Space, path-like or None
    A search space of your own scikit-learn estimators. They are tried in place of the built-in
    learners, or beside those that `learners` names.
experience : Experience, path-like or None
    Results on past tables, from `fitsmith learn`. None uses those that ship with fitsmith.
pretrained : bool, str or path-like
    Whether to use a pretrained encoder for columns of prose and of images, if its extra is
    installed and the budget allows. A model's name on Hugging Face, or a folder, chooses it.
max_latency_ms : float or None
    The milliseconds that predicting one row may take, as timed on this machine during `fit`.
monotone : dict or None
    Columns, by name or position, along which the prediction may only rise (1) or only fall
    (-1), such as {"area": 1, "age": -1}. Of two classes, it is the probability of
    `classes_[1]`, which is `predict_proba(X)[:, 1]`.
max_size : int
    The most operators in a pipeline, from 1 to 30. Encoding the columns is not counted.
operators : list of str or None
    The names of the operators to build pipelines from. None is all of them.
cv : int, cross-validator, iterable of splits or None
    A number of folds, or the splits themselves. None suits the table's size and the budget.
time : str, int or None
    The column along which to validate forward in time, by name or position. "auto" takes a date
    column that the rows are sorted by, if there is one. None shuffles the rows.
column_types : dict or None
    How to read some columns, by name or position, such as {"zip": "category"}.
checkpoint : path-like or None
    A folder for finished candidates, from which an interrupted fit carries on.
n_jobs : int or None
    The number of worker processes. -1 is one for each core.
scheduler : str, distributed.Client or None
    A Dask client or a scheduler's address. Its workers replace the local ones.
memory_limit : str, float or None
    The memory for the fit and its workers, such as "4GB". None follows the machine.
random_state : int, RandomState or None
    The seed of the splits, the search and the models.
verbose : bool
    Whether to show progress and a summary, on standard error.
X : dataframe, array-like or sparse matrix of shape (n_samples, n_features)
    Numbers, categories, dates or text, with or without missing values. `ImageClassifier` and
    `ImageRegressor` take images.
y : array-like of shape (n_samples,) or (n_samples, n_targets)
    The target: class labels or numbers. `AutoClassifier` and `AutoRegressor` take several
    columns, of two classes each or of numbers, in which any value may be missing.
sample_weight : array-like of shape (n_samples,) or None
    How much each row counts. None weights all rows equally.
groups : array-like of shape (n_samples,) or None
    A label for each row, such as a patient. No group is split between training and validation.
validation : tuple or None
    `(X_valid, y_valid)`, with their weights as an optional third item. Models are scored, stopped
    early, blended and calibrated on these rows in place of folds, and never trained on them.
"""
_ATTRIBUTES = """
classes_ : ndarray of shape (n_classes,)
    The class labels, in the order of the columns of `predict_proba`. With several labels, a list
    of each one's classes.
positive_class_ : label
    Of two classes, the one that `threshold_`, precision and recall are about.
threshold_ : float
    Of two classes, the probability from which `predict` gives `positive_class_`.
oof_predictions_ : ndarray of shape (n_samples,) or (n_samples, n_classes)
    The out-of-fold values or probabilities of the rows given to `fit`, with NaN for a row that
    was never validated. With `validation`, they are of those rows. They are not saved.
metric_ : str
    The name of the metric that was optimised.
validation_score_ : float
    The model's score on data that it was not trained on, in the metric's own units.
notices_ : list of str
    What the fit found that you should know, such as a leak or a failed candidate.
model_ : Model
    The fitted model, which `save` writes.
target_ : Target
    How `y` was read.
schema_ : Schema
    How each column of `X` was read.
n_features_in_ : int
    The number of columns seen during `fit`.
feature_names_in_ : ndarray of shape (n_features_in_,)
    The names of those columns, if they had names.
feature_importances_ : ndarray of shape (n_features_in_,)
    Each column's share of the out-of-fold permutation importance. See `importance`.
best_pipeline_ : sklearn.pipeline.Pipeline
    The fitted pipeline in use. It takes the raw columns, and runs without fitsmith.
"""

documented = shares_entries(_PARAMETERS, _ATTRIBUTES)
