"""What the words of a leaderboard mean, where they are not scikit-learn's or a learner's own."""

import re

from fitsmith.report.figures import TableFigure

_COLUMNS = {
    "weight": "The candidate's share of the final model.",
    "seconds": "How long it took to train and score.",
    "ended": "The seconds from the start of the fit until it finished.",
    "origin": "What proposed it.",
    "rows": "The number of rows that it was trained on.",
    "size": "The number of operators in the pipeline.",
    "on_front": "Whether it is on the Pareto front of score and size.",
}
_VALUES = {
    "status": {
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
        "grown": "An earlier candidate, trained again on more rows.",
    },
    "features": {
        "codes": "Numbers as they are, and ordinal codes for categories.",
        "means": "Numbers as they are, and target encoding for categories.",
        "ranked_means": "Numbers by rank, and target encoding for categories.",
        "arithmetic": "Target encoding, with ratios, differences, products and sums of columns.",
        "crosses": "Target encoding, for pairs of categories too.",
        "clipped": "Robustly scaled numbers, and one-hot or target encoding for categories.",
        "ranks": "Numbers by rank, and one-hot or target encoding for categories.",
        "tokens": "A sparse matrix as it is, with its main components.",
        "sparse": "One-hot encoding of every category and word.",
        "sparse_steps": "One-hot encoding, and a piecewise-linear encoding of each number.",
    },
}
_SETTINGS = {
    "loss": "The loss that it was trained on, which need not be the metric.",
    "log_target": "Whether a regressor may be trained on the logarithm of the target.",
    "waves": "The number of frequencies in the periodic embedding of each number.",
    "frequency": "The initial scale of the periodic embedding's frequencies.",
    "muon": "Whether the network was trained by Muon, in place of AdamW.",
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
    for column, meanings in _VALUES.items():
        shown = cells.get(column, ())
        rows += [(f"{column}: {word}", text) for word, text in meanings.items() if word in shown]
    rows += [(name, text) for name, text in _SETTINGS.items() if name in settings]
    return TableFigure("Terms in the leaderboard", "", ["term", "meaning"], rows, wide=True)
