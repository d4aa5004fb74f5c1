"""Text with the default install."""

import unicodedata
import zipfile

import numpy as np
import pandas as pd
import pytest

import fitsmith as fs
from fitsmith.graph import Session

QUICK = {"n_models": 1, "cv": 2, "n_jobs": 1, "verbose": False}
LETTERS = list("abcdef")


def posts(signs, rows, seed, gap=" "):
    """Random words, one of which has the sign of the row's class in its middle."""
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % len(signs)
    words = [["".join(word) for word in rng.choice(LETTERS, (6, 2))] for _ in y]
    texts = [
        gap.join([*own[:4], own[4] + signs[k] + own[5]]) for own, k in zip(words, y, strict=True)
    ]
    return pd.DataFrame({"post": texts}), y


@pytest.mark.parametrize(
    ("signs", "gap"),
    [
        (["😀", "😡", "😢"], " "),
        ([":-)", ":-("], " "),
        (["किताब", "कतीबा", "कुतुब"], " "),
        (["很好", "太差", "一般"], ""),
        ([f"{a}{b}{a}{b}{a}" for a in "αβγδεζη" for b in "θικλμνξπρτ"], " "),
    ],
    ids=["emoji", "punctuation", "combining marks", "unspaced", "seventy classes"],
)
def test_the_first_candidate_reads_inside_words(signs, gap):
    X, y = posts(signs, max(150, 10 * len(signs)), 0, gap)
    model = fs.AutoClassifier(column_types={"post": "text"}, **QUICK).fit(X, y)
    assert model.score(*posts(signs, 140, 1, gap)) > 0.95


def test_a_value_from_text_beside_numbers_quotes_nothing(tmp_path):
    def table(seed):
        X, y = posts(["zyzzyva", "quokka"], 400, seed)
        numbers = np.random.default_rng(seed).normal(size=(400, 20))
        return X.join(pd.DataFrame(numbers).add_prefix("x")), 2.0 * y + numbers[:, :2].sum(axis=1)

    model = fs.AutoRegressor(**QUICK).fit(*table(0))
    assert model.score(*table(1)) > 0.9
    model.save(tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        assert not any(b"quokka" in archive.read(name) for name in archive.namelist())


def test_accents_match_in_either_unicode_form(tmp_path):
    X, y = posts(["é", "è", "한", "할"], 200, 0)
    apart = X.map(lambda text: unicodedata.normalize("NFD", text))
    model = fs.AutoClassifier(**QUICK).fit(apart, y)
    assert model.score(X, y) > 0.95
    np.testing.assert_array_equal(model.predict_proba(X), model.predict_proba(apart))
    model.export_onnx(tmp_path / "model.onnx")
    found = Session((tmp_path / "model.onnx").read_bytes()).run({"post": apart["post"].to_numpy()})
    np.testing.assert_allclose(found["probabilities"], model.predict_proba(X), atol=1e-5)


def test_several_labels_share_one_fit():
    X, y = posts(["😀", "😡", "😀😡", "🌵"], 200, 0)
    labels = np.column_stack([y % 2 == 0, np.isin(y, (1, 2))]).astype(int)
    model = fs.AutoClassifier(**QUICK).fit(X, labels)
    assert (model.predict(posts(["😀", "😡", "😀😡", "🌵"], 200, 1)[0]) == labels).mean() > 0.95


def test_too_many_coefficients_leave_the_commonest_columns(monkeypatch):
    monkeypatch.setattr("fitsmith.evaluation.fitting._MOST_COEFFICIENTS", 300)
    model = fs.AutoClassifier(**QUICK).fit(*posts(["😀", "😡", "😢"], 150, 0))
    assert model.model_.bags[-1].states[0]["slopes"].shape == (100, 3)
    assert model.score(*posts(["😀", "😡", "😢"], 90, 1)) > 0.95
