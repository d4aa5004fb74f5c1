"""Where a report says that a model goes wrong, and how its columns move it."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import fitsmith as fs


def frame_of(table):
    return pd.DataFrame(table.rows, columns=table.columns)


@pytest.fixture(scope="module")
def shops(quick):
    """Noisy in the east, from 3 rooms up, where age is missing, and for a few named people."""
    rng, n = np.random.default_rng(0), 3000
    X = pd.DataFrame(
        {
            "area": rng.uniform(20, 200, n),
            "shop": rng.choice(["north", "south", "east", "west"], n),
            "rooms": rng.choice([1, 2, 3], n, p=[0.5, 0.4, 0.1]),
            "age": np.where(rng.random(n) < 0.1, np.nan, rng.normal(40, 9, n)),
        }
    )
    X.loc[:3, "shop"] = "ann smith"
    is_noisy = (X["shop"] == "east") | (X["rooms"] == 3) | X["age"].isna()
    y = 1000 + 10 * X["area"] + rng.normal(size=n) * np.where(is_noisy, 100, 10)
    y[:4] += 3000
    return quick(fs.AutoRegressor, X, y, column_types={"rooms": "number"}), X, y


@pytest.mark.parametrize("given", [False, True])
def test_the_noisy_segments_are_found_and_measured(shops, given, tmp_path, figures):
    model, X, y = shops
    page = model.report(tmp_path / "report.html", *((X, y) if given else ()))
    found = frame_of(figures(page)["Where the model does worst"]).set_index(["column", "values"])
    errors = np.abs(y - (model.predict(X) if given else model.oof_predictions_))
    expected = {
        ("shop", "east"): X["shop"] == "east",
        ("rooms", "3"): X["rooms"] == 3,
        ("age", "missing"): X["age"].isna(),
    }
    assert set(found.index) == set(expected)
    for segment, rows in expected.items():
        assert found.loc[segment, "rows"] == rows.sum()
        assert found.loc[segment, "mean absolute error"] == pytest.approx(errors[rows].mean())
    assert "ann smith" not in page.to_html()


def test_even_noise_has_no_worst_segment(quick, tmp_path, figures):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 15))
    model = quick(fs.AutoRegressor, X, X[:, 0] + rng.standard_t(3, len(X)))
    assert not figures(model.report(tmp_path / "report.html"))["Where the model does worst"].rows


def test_error_by_band_and_the_leading_columns_effect(shops, tmp_path, figures):
    model, _, y = shops
    page = model.report(tmp_path / "report.html")
    drawn, errors = figures(page), np.abs(y - model.oof_predictions_)
    bands = frame_of(drawn["Error by band of the target"])
    cuts = [float(text.split()[0].replace(",", "")) for text in bands["true value"][1:]]
    groups = np.digitize(y, cuts)
    np.testing.assert_allclose(bands["absolute error"], errors.groupby(groups).mean())
    np.testing.assert_allclose(
        bands["relative error"], errors.groupby(groups).sum() / y.groupby(groups).sum()
    )
    assert page.lead.startswith("The model relies most on area")
    (curve,) = drawn["Effect of area"].data
    assert np.polyfit(curve["x"], curve["y"], 1)[0] == pytest.approx(10, rel=0.1)


def test_confused_pairs_are_summed_both_ways_and_averages_say_macro(quick, tmp_path, figures):
    rng = np.random.default_rng(0)
    y = np.arange(600) % 6
    X = np.array([0, 3, 6, 6.4, 9, 12])[y, None] + rng.normal(0, 0.5, (len(y), 1))
    model = quick(fs.AutoClassifier, X, y)
    drawn, said = figures(model.report(tmp_path / "a.html")), model.oof_predictions_.argmax(axis=1)
    first, second, both, one_way, other_way = drawn["Most confused pairs"].rows[0]
    counts = metrics.confusion_matrix(y, said)
    assert {first, second} == {"2", "3"} and both == counts[2, 3] + counts[3, 2]
    assert (one_way, other_way) == (
        counts[int(first), int(second)],
        counts[int(second), int(first)],
    )
    scores = frame_of(drawn["Other scores"]).set_index("metric")
    assert scores["meaning"].notna().all()
    expected = {
        "precision (macro)": metrics.precision_score(y, said, average="macro"),
        "roc_auc (macro)": metrics.roc_auc_score(y, model.oof_predictions_, multi_class="ovr"),
    }
    assert scores.loc[list(expected), "model"].to_dict() == pytest.approx(expected, abs=1e-4)
