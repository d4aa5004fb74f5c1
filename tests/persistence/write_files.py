"""Write the current model format's sample files, with what each predicts.

Run `python tests/persistence/write_files.py` until the format is released, and never after.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from tokenizers import Tokenizer, models, pre_tokenizers

import fitsmith as fs
from fitsmith.data.privacy import HASHED
from fitsmith.graph import Graph
from fitsmith.persistence.model_schema import VERSION

FOLDER = Path(__file__).with_name("files") / f"model_{VERSION}"
QUIET = {"n_jobs": 1, "verbose": False}


def write_tables(rng):
    n = 240
    X = pd.DataFrame(
        {
            "day": pd.date_range("2023-01-01", periods=n).strftime("%Y-%m-%d"),
            "size": rng.normal(size=n).round(2),
            "shop": rng.choice(["north", "south", "east", "west"], n),
            "member": rng.random(n) < 0.5,
        }
    )
    signal = 2 * X["size"] + (X.shop == "east") + rng.normal(0, 0.3, n)
    labels, sales = np.where(signal > 1, "yes", "no"), 20 + 0.2 * np.arange(n) + signal
    learners = {"learners": ["lightgbm", "linear"], "n_models": 2, "cv": 2, **QUIET}
    undated = X.drop(columns="day")
    classifier = fs.AutoClassifier(metric="f1", **learners).fit(undated, labels)
    regressor = fs.AutoRegressor(metric="mae", **learners).fit(X, sales)
    assert regressor.model_.trend.lines
    pipeline = fs.PipelineClassifier(operators=["linear"], n_models=2, cv=2, **QUIET)
    pipeline.fit(undated[:100], labels[:100])

    rows = X[-10:].assign(day=pd.date_range("2023-08-25", periods=10, freq="5D").astype(str))
    rows.assign(
        classification=classifier.predict_proba(rows)[:, 0], regression=regressor.predict(rows)
    ).to_csv(FOLDER / "rows.csv", index=False)
    rows.assign(pipeline=pipeline.predict_proba(rows)[:, 1]).to_csv(
        FOLDER / "pipeline.csv", index=False
    )
    classifier.save(FOLDER / "classification.fitsmith")
    regressor.save(FOLDER / "regression.fitsmith")
    pipeline.save(FOLDER / "pipeline.fitsmith")


def write_targets(rng):
    X = pd.DataFrame(rng.normal(size=(60, 2)).round(2), columns=["a", "b"])
    y = pd.DataFrame({"sum": X.a + X.b > 0, "product": X.a * X.b > 0})
    model = fs.AutoClassifier(learners=["kernel", "linear"], n_models=2, cv=2, **QUIET).fit(X, y)
    model.save(FOLDER / "targets.fitsmith")
    rows = X[:10].join(pd.DataFrame(model.predict_proba(X[:10]), columns=y.columns))
    rows.to_csv(FOLDER / "targets.csv", index=False)


def write_quantiles(rng):
    X = pd.DataFrame({"a": rng.normal(size=300).round(2), "b": rng.choice(["x", "y"], 300)})
    y = rng.poisson(np.exp(X.a * (X.b == "x")))
    model = fs.AutoRegressor(quantiles=[0.9, 0.3], learners="linear", n_models=1, cv=3, **QUIET)
    assert model.fit(X, y).model_.quantiles.trees
    model.save(FOLDER / "quantiles.fitsmith")
    rows = X[:20].join(pd.DataFrame(model.predict_quantiles(X[:20]), columns=["high", "low"]))
    rows.to_csv(FOLDER / "quantiles.csv", index=False)


def tiny_encoder(folder, words, rng):
    vocabulary = {word: at for at, word in enumerate(["[UNK]", *words])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    folder.mkdir()
    tokenizer.save(str(folder / "tokenizer.json"))
    graph = Graph()
    ids, mask = (graph.input(n, np.int64, ["n", "t"]) for n in ("input_ids", "attention_mask"))
    vectors = graph.constant(rng.normal(size=(len(vocabulary), 4)).astype(np.float32))
    graph.output("hidden", vectors[ids] * mask.astype(np.float32)[:, :, None], None)
    (folder / "model.onnx").write_bytes(graph.to_bytes())
    return str(folder)


def with_trees(model, recipe):
    """A refit takes its members from the leaderboard, so the recipe need not win a search."""
    board = model.model_.record["leaderboard"]
    small = {"learner": "lightgbm", "params": {"learning_rate": 0.5, "num_leaves": 4}}
    board[:] = [
        board[1] | {"weight": 0.5},
        board[1] | small | {"model": "lightgbm_2", "features": recipe, "weight": 0.5},
    ]
    return model


def write_blocks(rng):
    """Character n-grams, embeddings, combinations of categories and hashed rare categories."""
    n, words = 700, ["late", "lovely", "broken", "again", "caf\u00e9", "\U0001f600"]
    customer = np.append(np.arange(n - 100) // 3, np.full(100, 999))
    X = pd.DataFrame(
        {
            "customer": [f"c{number}" for number in customer],
            "shop": rng.choice(["north", "south", "east"], n, p=[0.7, 0.15, 0.15]),
            "review": [" ".join(rng.choice(words, 6)) for _ in range(n)],
        }
    )
    y = 2 * (customer % 2) * (X.shop == "north") + X.review.str.count("late") + rng.normal(size=n)
    kinds = {"customer": "category", "review": "text"}
    with TemporaryDirectory() as folder:
        encoder = tiny_encoder(Path(folder) / "tiny", words, rng)
        settings = {"column_types": kinds, "pretrained": encoder, "n_models": 1, "cv": 2}
        model = fs.AutoRegressor(learners="linear", **settings, **QUIET).fit(X, y)
    blocks = with_trees(model, "combinations").refit(X, y).model_.features["blocks"]
    assert len(blocks["ngrams"]["columns"][0]["tokens"]) and len(blocks["embeddings"]["columns"])
    assert (blocks["combination_means"]["left"] != blocks["combination_means"]["right"]).any()
    model.save(FOLDER / "blocks.fitsmith")
    stored = fs.load(FOLDER / "blocks.fitsmith").schema_.columns[0].categories
    assert any(category.startswith(HASHED) for category in stored)
    rows = pd.concat([X[::40], X[:1].assign(customer="new", review="LATEST brokn")])
    rows.assign(blocks=model.predict(rows)).to_csv(FOLDER / "blocks.csv", index=False)


def write_photos(rng):
    """A column of images, with their vectors whole and in brief."""
    tints = rng.integers(0, 200, (40, 1, 1, 3))
    images = (tints + rng.integers(0, 56, (40, 16, 16, 3))).astype(np.uint8)
    X, y = pd.DataFrame({"photo": list(images)}), tints[:, 0, 0, 0] / 50
    model = fs.AutoRegressor(learners="linear", pretrained=False, n_models=1, cv=2, **QUIET)
    blocks = with_trees(model.fit(X, y), "means").refit(X, y).model_.features["blocks"]
    assert {"images", "image_components", "image_scores"} <= blocks.keys()
    model.save(FOLDER / "photos.fitsmith")
    np.savez_compressed(FOLDER / "photos.npz", images=images[:4], photos=model.predict(X[:4]))


def with_a_tiny_network(estimator, n_outputs, rng):
    """The smallest network that a search tries takes 200 kB. This one is untrained."""
    from fitsmith.vision.architecture import Architecture
    from fitsmith.vision.convnet import ConvNet

    network = ConvNet(Architecture(1, 1, (16,), (1,), (False,)), n_outputs, (16, 16))
    for weights in network.state_dict().values():
        if weights.ndim > 1:
            weights.copy_(weights.new_tensor(rng.normal(0, 0.25, weights.shape)))
    estimator.model_.network = network
    return estimator


def write_images(rng):
    labels = np.arange(40) % 2
    images = (rng.integers(0, 150, (40, 16, 16)) + 100 * labels[:, None, None]).astype(np.uint8)
    tags = pd.Series([{"light", "dark"} if label else {"dark"} for label in labels], name="tags")
    options, known = {"pretrained": False, "n_models": 1, "device": "cpu", **QUIET}, {}
    for name, estimator, y, n_outputs in [
        ("convnet", fs.ImageClassifier, labels, 2),
        ("image_labels", fs.ImageClassifier, tags, 2),
        ("image_value", fs.ImageRegressor, images.mean((1, 2)) / 100, 1),
    ]:
        model = with_a_tiny_network(estimator(**options).fit(images, y), n_outputs, rng)
        model.save(FOLDER / f"{name}.fitsmith")
        known[name] = getattr(model, "predict_proba", model.predict)(images[:6])
    np.savez_compressed(FOLDER / "images.npz", images=images[:6], **known)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    write_tables(np.random.default_rng(0))
    write_targets(np.random.default_rng(0))
    write_quantiles(np.random.default_rng(0))
    write_blocks(np.random.default_rng(0))
    write_photos(np.random.default_rng(0))
    write_images(np.random.default_rng(0))
