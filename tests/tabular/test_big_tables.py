"""Tables that are tall, wide or sparse, or have many classes, and the memory limit."""

import sys
import time

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fitsmith as fs
from fitsmith.data.features import training
from fitsmith.evaluation.splits import sample_rows
from fitsmith.learners import LEARNERS
from fitsmith.runtime.memory import container_limits, in_use, memory_bytes
from fitsmith.task import Task

QUICK = {"cv": 2, "verbose": False}


def test_features_made_in_chunks_are_those_made_at_once(customers, monkeypatch):
    X, y = customers(500)
    model = fs.AutoRegressor(n_models=6, **QUICK)
    at_once = model.fit(X, y).predict(X)
    monkeypatch.setattr(training, "_CACHED_CELLS", 0)
    monkeypatch.setattr(training, "_CHUNK_CELLS", 0)
    np.testing.assert_allclose(model.fit(X, y).predict(X), at_once, rtol=1e-4, atol=1e-4)


def test_a_wide_table_is_screened_without_a_leak(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 2500))
    y = 2 * X[:, 2400] + 3 * np.abs(X[:, 77]) + rng.normal(0, 0.4, 500)
    model = fs.AutoRegressor(metric="r2", n_models=2, **QUICK | {"cv": 2}).fit(X[:400], y[:400])
    model.save(tmp_path / "wide")
    assert (
        fs.load(tmp_path / "wide").score(X[400:], y[400:]) > 0.7
    )  # the plain column alone gives 0.55
    # Columns chosen with the validation rows' targets would seem to predict pure noise.
    model.set_params(learners="linear").fit(X[:200], rng.normal(size=200))
    assert model.leaderboard().score.max() < 0.05


def test_rare_columns_of_a_sparse_matrix_count():
    rng = np.random.default_rng(0)
    common = sparse.random_array((3000, 400), density=0.05, rng=rng)
    word = rng.integers(200, size=3000)
    X = sparse.hstack([common, sparse.csr_array((np.ones(3000), (np.arange(3000), word)))]).tocsr()
    model = fs.AutoClassifier(n_models=2, **QUICK).fit(X[:2500], word[:2500] % 2)
    assert list(model.leaderboard().status) == ["scored"] * 3
    assert model.score(X[2500:], word[2500:] % 2) > 0.95


def test_a_sample_keeps_rare_classes_and_their_share_of_the_weight():
    y = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [99_000, 990, 10]))
    kept, factors = sample_rows(y, Task.classification(y.max() + 1), 2000)
    assert len(kept) == pytest.approx(2000, abs=3)
    assert np.bincount(y[kept])[2] == 10
    np.testing.assert_allclose(np.bincount(y[kept], factors), [99_000, 990, 10])


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_learner_that_passes_the_memory_limit_is_stopped(monkeypatch):
    monkeypatch.setattr(LEARNERS["linear"], "fit", lambda *_: (np.ones(80_000_000), time.sleep(60)))
    X = np.random.default_rng(0).normal(size=(300, 2))
    settings = {"learners": ["linear", "kernel"], "memory_limit": in_use() + 400e6, "n_jobs": 1}
    model = fs.AutoRegressor(n_models=2, **settings, **QUICK).fit(X, X[:, 0])
    assert "linear: over memory_limit" in model.summary()
    assert model.score(X, X[:, 0]) > 0.9


def test_little_memory_means_fewer_jobs_and_not_slivers_of_the_rows():
    X = np.random.default_rng(0).normal(size=(20_000, 5))
    settings = {"learners": "lightgbm", "memory_limit": in_use() + 300e6, "n_jobs": 64}
    model = fs.AutoRegressor(n_models=1, **settings, **QUICK).fit(X, X[:, 0])
    assert model.leaderboard().rows.isna().all()
    assert model.score(X, X[:, 0]) > 0.99


def test_a_table_that_cannot_be_read_within_the_limit_is_refused():
    X = np.broadcast_to(np.int8(1), (5_000_000, 40))
    with pytest.raises(ValueError, match="takes 1,600 MB, and memory_limit leaves"):
        fs.AutoRegressor(memory_limit=in_use() + 300e6).fit(X, X[:, 0])
    with pytest.raises(ValueError, match="memory_limit is 100 MB, and this process already holds"):
        fs.AutoRegressor(memory_limit="100MB").fit(X[:9], X[:9, 0])


@pytest.mark.parametrize(("limit", "size"), [("2GB", 2e9), ("1.5 GiB", 3 * 2**29), ("500m", 5e8)])
def test_sizes_are_read(limit, size):
    assert memory_bytes(limit) == size


@pytest.mark.parametrize("limit", [4, 2000, "lots", -1e9, float("nan"), True])
def test_a_limit_without_a_clear_unit_is_refused(limit):
    with pytest.raises(ValueError, match="memory_limit must be a size such as '4GB'"):
        fs.AutoRegressor(memory_limit=limit).fit(pd.DataFrame({"x": [1, 2]}), [1, 2])


def test_the_limits_of_a_container_are_found(tmp_path):
    files = {
        "proc/self/cgroup": "0::/pod/job\n4:memory:/hidden\n3:cpu:/x\n",
        "sys/fs/cgroup/pod/job/memory.max": "max\n",
        "sys/fs/cgroup/pod/memory.max": "3000\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": "2000\n",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert container_limits(tmp_path) == [3000, 2000]


def test_importance_ranks_the_original_columns_on_unseen_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"tag": rng.integers(400, size=900).astype(str), "shop": rng.choice([*"ab"], 900)}
    )
    X["tag"], X["size"] = "t" + X["tag"], rng.normal(size=900)
    y = 3 * X["size"] + 2 * (X["shop"] == "a") + rng.normal(size=900)
    model = fs.AutoRegressor(n_models=1, learners="lightgbm", **QUICK).fit(X, y)
    rises = {each["column"]: each["rise"] for each in model.model_.record["importance"]["columns"]}
    # Shuffling a column adds twice its variance to the squared error.
    assert rises == pytest.approx({"size": 19**0.5 - 1, "shop": 3**0.5 - 1, "tag": 0}, abs=0.4)


@pytest.mark.parametrize(("filler", "is_cut"), [(300, False), (2000, True)])
def test_texts_are_read_to_their_ends_or_a_notice_says_not(filler, is_cut):
    good = np.arange(1500) % 2 == 1
    notes = [f"note {n // 2} {'so ' * filler}{('broken', 'fine')[n % 2]}" for n in range(1500)]
    X = pd.DataFrame({"note": notes})
    model = fs.AutoClassifier(n_models=1, learners="linear", cv=2, verbose=False).fit(X, good)
    assert (model.score(X, good) == 1) != is_cut
    assert any("first 5,000 characters" in notice for notice in model.notices_) == is_cut
