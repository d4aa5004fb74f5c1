"""Pretrained text encoders, with a tiny one in a folder. Nothing here reaches a hub."""

import json
import shutil
import sys
import threading
import zipfile

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file
from scipy.special import erf, softmax
from tokenizers import Tokenizer, models, pre_tokenizers

import fitsmith as fs
from fitsmith.data.encoders.embedding import embed
from fitsmith.data.encoders.sentences import ENGLISH, MULTILINGUAL, SentenceEncoder, read_encoder
from fitsmith.graph import Graph
from fitsmith.tabular.pretrained import SWITCH

WIDTH, HEADS = 32, 4
WORDS = [f"{a}{b}{c}" for a in "bdfgklmn" for b in "aeiou" for c in "prstvzxhjwcq"]
IS_PRAISE = np.random.default_rng(0).random(len(WORDS)) < 0.5
"""Only the encoder knows this. Spelling does not tell, and new rows have new words."""
QUICK = {"n_models": 1, "cv": 2, "n_jobs": 1, "verbose": False}


def reviews(first, last):
    texts = [f"we found the parcel really {word}" for word in WORDS[first:last]]
    sizes = np.random.default_rng(first).normal(size=len(texts))
    return pd.DataFrame({"size": sizes, "review": texts}), IS_PRAISE[first:last]


@pytest.fixture(scope="module")
def tensors():
    rng = np.random.default_rng(1)
    words = rng.normal(size=(len(WORDS) + 1, WIDTH))
    words[1:, :4] += np.where(IS_PRAISE, 4, -4)[:, None]
    made = {"embeddings.word_embeddings.weight": words}
    for kind, rows in ("position", 34), ("token_type", 2):
        made[f"embeddings.{kind}_embeddings.weight"] = 0.3 * rng.normal(size=(rows, WIDTH))
    dense = [f"attention.self.{part}" for part in ("query", "key", "value")]
    for name in [*dense, "attention.output.dense", "intermediate.dense", "output.dense"]:
        made[f"encoder.layer.0.{name}.weight"] = 0.15 * rng.normal(size=(WIDTH, WIDTH))
        made[f"encoder.layer.0.{name}.bias"] = 0.1 * rng.normal(size=WIDTH)
    for name in "embeddings", "encoder.layer.0.attention.output", "encoder.layer.0.output":
        made[f"{name}.LayerNorm.weight"] = rng.uniform(0.7, 1.3, WIDTH)
        made[f"{name}.LayerNorm.bias"] = 0.1 * rng.normal(size=WIDTH)
    return {name: tensor.astype(np.float32) for name, tensor in made.items()}


@pytest.fixture(scope="module")
def folder(tensors, tmp_path_factory):
    path = tmp_path_factory.mktemp("secret_place") / "tiny"
    path.mkdir()
    vocabulary = {word: at for at, word in enumerate(["[UNK]", *WORDS])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(path / "tokenizer.json"))
    save_file(tensors, path / "model.safetensors")
    sizes = {"hidden_size": WIDTH, "num_attention_heads": HEADS, "num_hidden_layers": 1}
    config = {"model_type": "bert", "max_position_embeddings": 34, **sizes}
    (path / "config.json").write_text(json.dumps(config))
    return path


@pytest.fixture(scope="module")
def encoder(folder):
    return SentenceEncoder(read_encoder("tiny", {path.name: path for path in folder.iterdir()}))


@pytest.fixture(scope="module")
def fitted(folder):
    return fs.AutoClassifier(pretrained=str(folder), **QUICK).fit(*reviews(0, 300))


@pytest.fixture
def asked(monkeypatch):
    """Stands in for a hub that is out of reach, and lists the models that were asked for."""
    names = []

    def hub(name, *_, **__):
        names.append(name)
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", hub)
    monkeypatch.delenv(SWITCH)
    return names


def test_the_quantised_graph_computes_what_bert_does(tensors, encoder):
    def dense(x, name):
        name = f"encoder.layer.0.{name}"
        return x @ tensors[f"{name}.weight"].T + tensors[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        return x * tensors[f"{name}.LayerNorm.weight"] + tensors[f"{name}.LayerNorm.bias"]

    ids = np.array([3, 0, 77, 200, 9])
    words, places, types = (t for name, t in tensors.items() if "_embeddings" in name)
    x = norm(words[ids] + places[:5] + types[0], "embeddings")
    q, k, v = (
        dense(x, f"attention.self.{part}").reshape(5, HEADS, -1)
        for part in ("query", "key", "value")
    )
    weights = softmax(np.einsum("ihd,jhd->hij", q, k) / np.sqrt(WIDTH / HEADS), axis=2)
    mixed = np.einsum("hij,jhd->ihd", weights, v).reshape(5, -1)
    x = norm(x + dense(mixed, "attention.output.dense"), "encoder.layer.0.attention.output")
    hidden = dense(x, "intermediate.dense")
    x = x + dense(hidden * (1 + erf(hidden / np.sqrt(2))) / 2, "output.dense")
    expected = norm(x, "encoder.layer.0.output").mean(axis=0)
    np.testing.assert_allclose(encoder.encode(ids[None])[0], expected, atol=0.04)


def test_a_vector_does_not_depend_on_its_batch(encoder):
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(WORDS, size)) for size in rng.integers(1, 6, 40)]
    cells = np.array([*texts, "", "bap \ud83d", "bap " * 500, *texts[:3]], object)
    alone = np.concatenate([embed(encoder, cells[at : at + 1]) for at in range(len(cells))])
    np.testing.assert_array_equal(embed(encoder, cells, threads=2), alone)


def test_it_knows_words_that_no_training_row_has(fitted):
    X, y = reviews(300, None)
    assert fitted.score(X, y) > 0.9
    assert fs.AutoClassifier(pretrained=False, **QUICK).fit(*reviews(0, 300)).score(X, y) < 0.7
    assert "embedded by tiny" in fitted.summary()
    assert fitted.feature_importances_[1] > fitted.feature_importances_[0]


def test_its_file_predicts_without_the_folder_and_quotes_no_path_or_text(fitted, folder, tmp_path):
    X, _ = reviews(300, None)
    fitted.save(tmp_path / "model")
    moved = folder.rename(folder.with_name("gone"))
    try:
        found = fs.load(tmp_path / "model").predict_proba(X)
    finally:
        moved.rename(folder)
    np.testing.assert_array_equal(found, fitted.predict_proba(X))
    with zipfile.ZipFile(tmp_path / "model") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert b"secret_place" not in content
    assert b"parcel" not in content


def test_export_refuses_and_names_the_column_and_the_way_round(fitted, tmp_path):
    with pytest.raises(ValueError, match=r"'review'.*pretrained=False"):
        fitted.export_onnx(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_an_onnx_encoder_serves_several_targets_and_each_text_is_encoded_once(
    tensors, folder, tmp_path, monkeypatch
):
    graph = Graph()
    ids, mask = (graph.input(n, np.int64, ["n", "t"]) for n in ("input_ids", "attention_mask"))
    vectors = graph.constant(tensors["embeddings.word_embeddings.weight"])[ids]
    graph.output("hidden", vectors * mask.astype(np.float32)[:, :, None], None)
    (tmp_path / "model.onnx").write_bytes(graph.to_bytes())
    shutil.copy(folder / "tokenizer.json", tmp_path)
    counts, encode = [], SentenceEncoder.batches

    def counted(self, cells):
        counts.append(len(cells))
        return encode(self, cells)

    monkeypatch.setattr(SentenceEncoder, "batches", counted)
    monkeypatch.setenv(SWITCH, str(tmp_path))
    X, y = reviews(0, 200)
    X, y = pd.concat([X, X[:30].assign(size=0.0)]), np.append(y, y[:30])
    model = fs.AutoRegressor(**QUICK).fit(X, np.column_stack([y, 5.0 - 2 * y]))
    assert [count for count in counts if count > 5] == [200]
    X, y = reviews(300, None)
    assert model.score(X, np.column_stack([y, 5.0 - 2 * y])) > 0.8


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("we found the parcel really {}", [ENGLISH]),
        ("мы нашли эту посылку очень {}", [MULTILINGUAL]),
        ("我们觉得这个包裹真的非常非常好{}", [MULTILINGUAL]),
        ("Anna {}", []),
    ],
)
def test_the_default_suits_the_text_and_a_failed_download_leaves_a_notice(form, expected, asked):
    X = pd.DataFrame({"review": [form.format(word) for word in WORDS[:120]]})
    model = fs.AutoClassifier(**QUICK).fit(X, [word[0] == "b" for word in WORDS[:120]])
    assert asked == expected
    assert sum("No pretrained encoder is used for 'review'" in n for n in model.notices_) == len(
        expected
    )
    assert model.validation_score_ < 0.4


def test_a_hub_that_hangs_is_left_behind(asked, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: released.wait() / 0)
    monkeypatch.setattr("fitsmith.runtime.downloads._ANSWER_SECONDS", 0.01)
    try:
        model = fs.AutoClassifier(**QUICK).fit(*reviews(0, 100))
    finally:
        released.set()
    assert any("not downloaded in time" in notice for notice in model.notices_)


def test_nothing_is_fetched_for_too_short_a_budget_or_without_the_extra(asked, monkeypatch):
    model = fs.AutoClassifier(0.5, n_jobs=1, verbose=False).fit(*reviews(0, 100))
    assert any("would need a time budget of" in notice for notice in model.notices_)
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    model = fs.AutoClassifier(**QUICK).fit(*reviews(0, 100))
    assert not asked
    assert not any("encoder" in notice for notice in model.notices_)
    with pytest.raises(ModuleNotFoundError, match=r"\.\[text\]"):
        fs.AutoClassifier(pretrained="me/encoder", **QUICK).fit(*reviews(0, 100))


def test_bad_choices_are_refused(folder, tmp_path):
    broken = shutil.copytree(folder, tmp_path / "broken")
    (broken / "model.safetensors").write_text("not tensors")
    for pretrained, message in (
        (3, "must be True"),
        (tmp_path, "tokenizer.json"),
        (broken, "no text"),
    ):
        with pytest.raises(ValueError, match=message):
            fs.AutoClassifier(pretrained=pretrained, **QUICK).fit(*reviews(0, 100))


def test_a_refit_uses_the_encoder_in_the_file(fitted, tmp_path):
    fitted.save(tmp_path / "m.fitsmith")
    (X, y), (X_new, y_new) = reviews(100, 400), reviews(400, 480)
    model = fs.load(tmp_path / "m.fitsmith").refit(X, ~y, validation=(X_new, ~y_new))
    assert model.score(X_new, ~y_new) > 0.9
