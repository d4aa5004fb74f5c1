"""Picks and tunes a classifier for scikit-learn's digits, in a space with conditions and bans.

Run it as `python examples/digits.py [seed]`.
"""

import sys
import warnings

from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

import fitsmith as fs

MODELS = {"svm": LinearSVC, "forest": RandomForestClassifier, "knn": KNeighborsClassifier}
SPACE = {
    "classifier(choice)": {
        "svm": {
            "max_iter": fs.Int(300, 3000, step=100, default=600),
            "penalty": fs.Choice(["l1", "l2"], default="l2"),
            "dual": fs.Choice([True, False], default=False),
            "loss": fs.Choice(["hinge", "squared_hinge"], default="squared_hinge"),
            "C": fs.Float(0.01, 10_000, log=True, default=1),
            "random_state": 42,
            "__forbidden": [{"penalty": "l1"}, {"dual": False, "loss": "hinge"}],
        },
        "forest": {
            "n_estimators": fs.Int(10, 200, step=10, default=100),
            "criterion": fs.Choice(["gini", "entropy"]),
            "max_features": fs.Choice(["sqrt", "log2"]),
            "min_samples_split": fs.Int(2, 20, default=2),
            "min_samples_leaf": fs.Int(1, 20, default=1),
            "bootstrap": fs.Choice([True, False]),
            "random_state": 42,
        },
        "knn": {
            "n_neighbors": fs.Int(1, 100, log=True, default=3),
            "weights": fs.Choice(["uniform", "distance"]),
            "p": fs.Choice([1, 2], default=2),
        },
    }
}
X, y = load_digits(return_X_y=True)
FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)


def error_rate(config):
    ((name, settings),) = config["classifier"].items()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return 1 - cross_val_score(MODELS[name](**settings), X, y, cv=FOLDS).mean()


if __name__ == "__main__":
    seed = int(sys.argv[1]) if len(sys.argv) > 1 else 0
    fs.fmin(error_rate, SPACE, optimizer="etpe", n_trials=40, seed=seed)
