"""Permutation importance of a known function, under a clock that each prediction moves."""

import numpy as np
import pytest

from fitsmith.data import Schema
from fitsmith.evaluation.importance import permutation_importance
from fitsmith.evaluation.losses import SQUARED
from fitsmith.report.explanations import describe_settled, settled_places


def measured(clock, seconds):
    """Of 80 columns, three matter. A thousand rows take a second."""
    rng, slopes = np.random.default_rng(0), np.zeros(80)
    slopes[[70, 40, 10]] = 3, 2.4, 1.8
    x = rng.normal(size=(3000, 80))
    y = x @ slopes + rng.normal(size=3000)

    def predict(table, _):
        clock.advance(len(table) / 1000)
        return table.numbers @ slopes

    return permutation_importance(
        predict, *Schema.infer_and_read(x), y, np.ones(3000), SQUARED, seconds
    )


def test_short_time_goes_to_settling_the_leaders(fake_clock):
    found = measured(fake_clock, 20)
    assert fake_clock.seconds <= 20
    assert (found["unmeasured"], found["rows"] > 800) == (0, True)
    assert settled_places(found["columns"]) == 3
    for each, name, slope in zip(
        found["columns"], ["x70", "x40", "x10"], [3, 2.4, 1.8], strict=False
    ):
        assert each["column"] == name
        assert each["rise"] == pytest.approx(np.sqrt(1 + 2 * slope**2) - 1, abs=3 * each["error"])


def test_too_little_time_is_admitted(fake_clock):
    found = measured(fake_clock, 1)
    assert fake_clock.seconds < 1.1
    assert found["unmeasured"] > 60
    assert {each["column"] for each in found["columns"][:3]} == {"x70", "x40", "x10"}
    assert "within the noise" in describe_settled(found["columns"])
