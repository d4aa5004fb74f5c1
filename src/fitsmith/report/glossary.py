"""What the words of a model's page mean, where they are not scikit-learn's or a learner's own."""

import re

from fitsmith.report.figures import TableFigure

METRICS = {
    "log_loss": "Minus the mean logarithm of the true class's probability. Lower is better.",
    "roc_auc": "The probability that a row of the class ranks above another row. Higher is better.",
    "average_precision": "The area under the precision-recall curve. Higher is better.",
    "brier": "The squared error of the probabilities. Lower is better.",
    "accuracy": "The share of the labels that are right.",
    "balanced_accuracy": "The macro average of recall.",
    "f1": "The harmonic mean of precision and recall.",
    "f1_macro": "The macro average of F1.",
    "precision": "The share of the predictions of a class that are right.",
    "recall": "The share of a class that is found.",
    "mcc": "The Matthews correlation of true and predicted labels, from -1 to 1.",
    "quadratic_kappa": "Agreement on ordered classes: 0 is chance, and 1 is perfect.",
    "rmse": "The root of the mean squared error. Lower is better.",
    "mae": "The mean absolute error. Lower is better.",
    "r2": "The share of the target's variance that is explained. Higher is better.",
    "mape": "The mean of each row's error over its true value; 0.1 is 10%. Lower is better.",
    "rmsle": "The root mean squared error of log(1 + value). Lower is better.",
    "poisson": "The mean Poisson deviance, a loss for counts. Lower is better.",
    "tweedie": "The mean Tweedie deviance, a loss for amounts with many zeros. Lower is better.",
    "pinball": "The loss of a predicted quantile. Lower is better.",
}
MODELS = {
    "constant": "The best constant prediction.",
    "linear": "Ridge or logistic regression.",
    "ridge": "A ridge classifier, with calibrated probabilities.",
    "lasso": "Linear regression with an L1 penalty.",
    "discriminant": "Linear discriminant analysis.",
    "tree": "One decision tree.",
    "random_forest": "A random forest.",
    "extra_trees": "Extremely randomised trees.",
    "boosting": "Histogram-based gradient boosting.",
    "exact_boosting": "Gradient boosting that tries every split.",
    "symmetric_boosting": "Gradient boosting of symmetric trees, by CatBoost's method.",
    "neighbours": "Nearest neighbours.",
    "neural_net": "A multilayer perceptron.",
    "svm": "A support vector machine.",
    "kernel": "Kernel ridge regression with a learned distance.",
    "kernel_ridge": "Kernel ridge regression.",
    "standard_scaler": "Scales each column to a mean of 0 and a variance of 1.",
    "min_max_scaler": "Scales each column to the range from 0 to 1.",
    "robust_scaler": "Scales each column by its median and quartiles.",
    "power": "Makes each column nearly normal, by the Yeo-Johnson transform.",
    "quantiles": "Replaces each value by its quantile.",
    "pca": "Principal component analysis.",
    "polynomial": "Adds products of columns.",
    "splines": "Expands each column into splines.",
    "kernel_features": "Approximates a kernel, by the Nystroem method.",
    "select_by_test": "Keeps the columns with the best F-test.",
    "select_by_trees": "Keeps the columns that a forest finds important.",
    "union": "Joins the columns of two branches.",
    "stack": "Gives one model's predictions to another, with the columns.",
    "vote": "A weighted mean of pipelines.",
}
"""Learners, and the operators of pipelines."""
_COLUMNS = {
    "weight": "The candidate's share of the final model.",
    "seconds": "How long it took to train and score.",
    "ended": "The seconds from the start of the fit until it finished.",
    "origin": "What proposed it.",
    "rows": "The number of rows that it was trained on.",
    "size": "The number of operators in the pipeline.",
    "on_front": "Whether it is on the Pareto front of score and size.",
    "pipeline": "Its steps, after the columns are encoded. In a > b, a feeds b.",
    "params": "Its hyperparameters. Those not listed below have their library's names.",
    "reason": "Why it was stopped early.",
    "features": "How the columns were encoded for it.",
    "parent": "The network whose weights it started from.",
    "change": "How it differs from its parent.",
    "network": "Each stage's channels and convolutions, or a pretrained network's name.",
    "parameters": "The number of weights in the network.",
    "relative_loss": "The validation loss, as a share of the baseline's.",
    "augmentation": "How the training images were varied.",
    "images": "How many images it and its ancestors were trained on, with repeats.",
}
_VALUES = {
    "status": {
        "scored": "Trained and validated in full.",
        "pruned": "Stopped early, because its first results were poor.",
        "unfinished": "Still running when the search ended.",
        "no score": "The metric could not score its predictions.",
        "too slow": "Stopped, because it could not finish in the time left.",
    },
    "origin": {
        "baseline": "The best constant prediction, which ignores the input.",
        "portfolio": "Settings that did well on past tables of this size and task.",
        "factorisation": "Predicted to do well, from past tables and the scores so far.",
        "optimiser": "Proposed by hyperparameter optimisation.",
        "default": "The learner's default settings.",
        "shape": "Chosen for the shape of this table, such as a wide or sparse one.",
        "seed": "One of the standard pipelines that the search starts from.",
        "vote": "A weighted mean of pipelines that were already scored.",
        "random": "Drawn at random.",
        "mutation": "An earlier pipeline with one change.",
        "crossover": "Made from parts of two earlier pipelines.",
        "convnet": "A convolutional network that was trained from scratch.",
        "pretrained": "Built on a pretrained network.",
        "grown": "An earlier candidate, trained again on more rows.",
    },
    "features": {
        "codes": "Numbers as they are, and ordinal codes for categories.",
        "means": "Numbers as they are, and target encoding for categories.",
        "ranked_means": "Numbers by rank, and target encoding for categories.",
        "arithmetic": "Target encoding, with ratios, differences, products and sums of columns.",
        "crosses": "Target encoding, for pairs of categories too.",
        "combinations": "Target encoding and counts, for up to three categories together.",
        "clipped": "Robustly scaled numbers, and one-hot or target encoding for categories.",
        "ranks": "Numbers by rank, and one-hot or target encoding for categories.",
        "tokens": "A sparse matrix as it is, with its main components.",
        "sparse": "One-hot encoding of every category and word.",
        "sparse_steps": "One-hot encoding, and a piecewise-linear encoding of each number.",
    },
}
_SETTINGS = {
    "training": "The loss and the scale of the target that it was trained on.",
    "rsm": "The share of the columns that each split may choose from.",
    "loss": "The loss that it was trained on, which need not be the metric.",
    "log_target": "Whether a regressor may be trained on the logarithm of the target.",
    "waves": "How many learned curves embed each number. They start as sine waves.",
    "frequency": "The initial scale of those waves' frequencies.",
    "detail": "How quickly the curves learn fine detail, as a multiple of the learning rate.",
    "shape": "The kernel function.",
    "rounds": "How many times the kernel's distance metric was learned again.",
    "stretch": "How strongly that metric favours the columns that matter.",
    "rotate": "Whether that metric is a full matrix, and not one weight for each column.",
    "relevance": "How strongly the distance favours columns that predict the target.",
    "closeness": "How much more the nearer neighbours count.",
}


def glossary(board: TableFigure) -> TableFigure:
    """Only the terms that this leaderboard shows."""
    cells = {name: {row[at] for row in board.rows} for at, name in enumerate(board.columns)}
    settings = re.findall(r"(\w+)=", " ".join(filter(None, cells.get("params", ()))))
    rows = [(name, meaning) for name, meaning in _COLUMNS.items() if name in cells]
    named = " ".join(filter(None, [*cells.get("learner", ()), *cells.get("pipeline", ())]))
    rows += [(name, text) for name, text in MODELS.items() if name in re.findall(r"\w+", named)]
    for column, meanings in _VALUES.items():
        shown = cells.get(column, ())
        rows += [(f"{column}: {word}", text) for word, text in meanings.items() if word in shown]
    rows += [(name, text) for name, text in _SETTINGS.items() if name in settings]
    return TableFigure("Terms in the leaderboard", "", ["term", "meaning"], rows, wide=True)
