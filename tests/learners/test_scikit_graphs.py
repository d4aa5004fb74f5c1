"""Each graph against the scikit-learn estimator that it was made from, on rows it has not seen."""

import numpy as np
import pytest
from sklearn import preprocessing as pre
from sklearn.base import is_classifier
from sklearn.decomposition import PCA
from sklearn.kernel_approximation import Nystroem
from sklearn.utils import all_estimators

from fitsmith.graph import Graph, Session
from fitsmith.learners.scikit_graphs import disclosures_of, predicted, scores, transformed

pytestmark = pytest.mark.filterwarnings("ignore")
RNG = np.random.default_rng(0)
X = np.column_stack([RNG.normal(size=(160, 3)), RNG.integers(3, size=160), RNG.lognormal(size=160)])
SIGNAL = X[:, 0] + X[:, 1] * X[:, 3] + RNG.normal(0, 0.3, 160)
TRAIN, NEW = slice(120), np.vstack([X[100:], 3 * X[:5]])
CLASSES = dict(all_estimators())
FEW = {"n_estimators": 5}
FOR_BOTH = {
    "DecisionTree": [{}, {"min_samples_split": 500}],
    "RandomForest": [FEW],
    "ExtraTrees": [FEW],
    "GradientBoosting": [FEW],
    "HistGradientBoosting": [{"max_iter": 5, "min_samples_leaf": 3}],
    "AdaBoost": [FEW],
    "Bagging": [FEW | {"max_features": 0.6}],
    "MLP": [{"max_iter": 5, "activation": name} for name in ("relu", "tanh", "logistic")],
    "KNeighbors": [{}, {"weights": "distance"}, {"weights": "distance", "p": 1}],
    "Dummy": [{}],
    "SGD": [{}],
}
KERNELS = [{"kernel": name} for name in ("rbf", "linear", "poly", "sigmoid")]
SETTINGS = {
    **{
        name + kind: each for name, each in FOR_BOTH.items() for kind in ("Classifier", "Regressor")
    },
    **dict.fromkeys(["SVC", "SVR", "KernelRidge"], KERNELS),
    "SGDClassifier": [{}, {"loss": "log_loss"}, {"loss": "modified_huber"}],
    "CalibratedClassifierCV": [{"cv": 2}, {"cv": 2, "method": "temperature"}],
    "RANSACRegressor": [{"max_trials": 3}],
}
PLAIN = """LogisticRegression LinearDiscriminantAnalysis QuadraticDiscriminantAnalysis GaussianNB
    BernoulliNB RidgeClassifier LinearSVC Ridge Lasso BayesianRidge HuberRegressor LinearSVR
    PoissonRegressor TweedieRegressor PLSRegression"""


def run(converter, step, rows):
    graph = Graph()
    graph.output("y", converter(step, graph.input("x", float, ["rows", "in"])), ["rows", "out"])
    return Session(graph.to_bytes()).run({"x": rows})["y"]


@pytest.mark.parametrize("name", [*SETTINGS, *PLAIN.split()])
def test_a_model_s_graph_predicts_as_it_does(name):
    for settings in SETTINGS.get(name, [{}]):
        model = CLASSES[name](**settings)
        if "random_state" in model.get_params():
            model.set_params(random_state=0)
        if not is_classifier(model):
            model.fit(X[TRAIN], SIGNAL[TRAIN] + 9)
            got = run(predicted, model, NEW)[:, 0]
            np.testing.assert_allclose(got, model.predict(NEW), rtol=1e-6, atol=1e-6)
            continue
        for edges in [0], [-1, 0, 1]:
            model.fit(X[TRAIN], np.digitize(SIGNAL[TRAIN], edges))
            if hasattr(model, "predict_proba"):
                got, wanted = run(predicted, model, NEW), model.predict_proba(NEW)
            else:
                got, wanted = run(scores, model, NEW), model.decision_function(NEW)
            np.testing.assert_allclose(got, wanted.reshape(len(NEW), -1), atol=1e-6)


@pytest.mark.parametrize(
    "step",
    [
        pre.MinMaxScaler(),
        pre.RobustScaler(),
        pre.PowerTransformer(),
        pre.QuantileTransformer(n_quantiles=16),
        pre.QuantileTransformer(n_quantiles=37, output_distribution="normal"),
        pre.PolynomialFeatures(include_bias=False),
        pre.PolynomialFeatures(include_bias=False, interaction_only=True),
        *(pre.SplineTransformer(n_knots=4, degree=degree) for degree in (1, 2, 3)),
        PCA(0.9, whiten=True),
        Nystroem(n_components=20, gamma=0.2),
    ],
    ids=repr,
)
def test_a_transformer_s_graph_copes_with_ties_constants_and_new_extremes(step):
    train, new = (np.column_stack([rows, np.zeros(len(rows))]) for rows in (X[TRAIN], NEW))
    new[:2, -1] = -1, 1
    np.testing.assert_allclose(
        run(transformed, step.fit(train), new), step.transform(new), atol=1e-8
    )


@pytest.mark.parametrize(
    ("name", "settings", "held"),
    [
        ("SVR", {}, "rows that SVR keeps"),
        ("SVR", {"kernel": "linear"}, None),
        ("BaggingRegressor", FEW, "targets of single rows"),
        ("HistGradientBoostingRegressor", {"max_iter": 2, "min_samples_leaf": 1}, "single rows"),
        ("RandomForestRegressor", FEW | {"min_samples_leaf": 3}, None),
    ],
)
def test_what_a_model_holds_of_single_rows_is_known(name, settings, held):
    phrases = disclosures_of(CLASSES[name](**settings).fit(X, SIGNAL))
    assert [held in phrase for phrase in phrases] == [True] * (held is not None)
