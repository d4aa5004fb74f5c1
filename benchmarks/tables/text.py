"""fitsmith against TF-IDF of words and characters with a linear model, on tables with text.

    python benchmarks/tables/text.py FOLDER/TABLE.parquet TRAIN_ROWS --seconds 10 [--pretrained]

The target column is `target`. The first TRAIN_ROWS rows are for fitting, and the rest for testing.
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, log_loss, root_mean_squared_error
from sklearn.pipeline import make_pipeline, make_union

import fitsmith as fs


def baseline(is_regression):
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    linear = Ridge(alpha=3) if is_regression else LogisticRegression(C=10, max_iter=200)
    return make_pipeline(make_union(words, letters), linear)


def measure(model, X, y, rows, is_regression):
    started = time.perf_counter()
    model.fit(X[:rows], y[:rows])
    figures = {"fit_seconds": time.perf_counter() - started}
    X, y = X[rows:], y[rows:]
    if is_regression:
        return figures | {"rmse": root_mean_squared_error(y, model.predict(X))}
    loss = log_loss(y, model.predict_proba(X), labels=model.classes_)
    return figures | {"accuracy": accuracy_score(y, model.predict(X)), "log_loss": loss}


def costs(model, X):
    seconds = []
    for row in range(50):
        started = time.perf_counter()
        model.predict(X[row : row + 1])
        seconds.append(time.perf_counter() - started)
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder) / "model.fitsmith")
        return {"row_ms": 1000 * median(seconds), "file_mb": path.stat().st_size / 1e6}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("train_rows", type=int)
    parser.add_argument("--seconds", type=float, default=10, help="0 runs the baseline instead")
    parser.add_argument("--pretrained", action="store_true")
    parser.add_argument("--regression", action="store_true")
    options = parser.parse_args()
    X = pd.read_parquet(options.table)
    y, rows, is_regression = X.pop("target"), options.train_rows, options.regression
    if options.seconds:
        kind = fs.AutoRegressor if is_regression else fs.AutoClassifier
        model = kind(options.seconds, pretrained=options.pretrained, verbose=False)
        figures = measure(model, X, y, rows, is_regression) | costs(model, X[rows:])
        print(
            model.leaderboard()
            .head(8)
            .drop(columns=["params", "error"], errors="ignore")
            .to_string()
        )
        print(*model.notices_, sep="\n")
    else:
        texts = X.select_dtypes(exclude="number").astype(str).fillna("").agg(" ".join, axis=1)
        figures = measure(baseline(is_regression), texts, y, rows, is_regression)
    print(options.table.stem, *(f"{name}={value:.4f}" for name, value in figures.items()))


if __name__ == "__main__":
    main()
