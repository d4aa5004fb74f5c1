import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitsmith import Choice, Float, Int, Space

quick = settings(derandomize=True, deadline=None, max_examples=60, database=None)


@st.composite
def numbers(draw):
    log = draw(st.booleans())
    if draw(st.booleans()):
        low = draw(st.integers(1 if log else -(10**9), 10**9))
        step = draw(st.none() | st.integers(1, 1000))
        return Int(low, low + draw(st.integers(0, 10**6)), log, step)
    low = draw(st.floats(1e-9 if log else -1e6, 1e6))
    step = draw(st.none() | st.sampled_from([0.001, 0.1, 0.25, 1 / 3, 7.0]))
    return Float(low, low + draw(st.sampled_from([0, 1e-3, 0.3, 1, 1e5])), log, step)


@quick
@given(numbers())
def test_samples_are_in_bounds_on_steps_and_survive_encoding(parameter):
    space = Space({"x": parameter})
    ends = [space.decode(space.cube.point(np.full(space.cube.dims, end))) for end in (0.0, 1.0)]
    for config in space.sample(20, seed=0) + ends:
        x = config["x"]
        assert type(x) is (int if isinstance(parameter, Int) else float)
        assert parameter.low <= x <= parameter.high
        if parameter.step:
            steps = (x - parameter.low) / parameter.step
            assert steps == pytest.approx(round(steps), abs=1e-4)
        assert space.decode(space.encode(config)) == config


def values(parameter, n=3000):
    return [config["x"] for config in Space({"x": parameter}).sample(n, seed=0)]


def test_decimal_steps_are_exact():
    assert set(values(Float(0, 0.75, step=0.1))) == {0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7}
    assert set(values(Float(0, 0.3, step=0.1))) == {0, 0.1, 0.2, 0.3}


def test_the_ends_of_an_integer_range_get_their_share():
    assert np.bincount(values(Int(0, 2))) == pytest.approx([1000] * 3, rel=0.1)


def test_a_log_scale_is_uniform_in_the_exponent():
    assert np.median(np.log10(values(Float(1e-4, 1, log=True)))) == pytest.approx(-2, abs=0.15)
    assert 15 < np.median(values(Int(1, 1000, log=True))) < 35


def test_options_may_be_any_objects_and_keep_their_types():
    options = [None, True, 1, 1.0, "1", (1, 2), [1, 2], {"a": 1}, math.sin, object(), np.eye(2)]
    space = Space({"x": Choice(options)})
    for index, option in enumerate(options):
        assert space.encode({"x": option}) == [index]
        assert type(space.decode([index])["x"]) is type(option)


def test_numpy_options_become_python_values_and_repeats_are_dropped():
    assert Choice(np.array([3, 1, 3])).options == [3, 1]
    assert type(Choice(np.arange(2)).options[0]) is int


def test_editing_a_config_leaves_the_space_alone():
    space = Space({"layers": Choice([[8, 8]])})
    space.sample(1)[0]["layers"].append(1)
    assert space.sample(1) == [{"layers": [8, 8]}]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Float(2, 1), "low must not exceed high"),
        (lambda: Float(0, 1, log=True), "low above 0"),
        (lambda: Float(0, math.inf), "high must be a finite number"),
        (lambda: Float("0", 1), "low must be a finite number"),
        (lambda: Float(-1e308, 1e308), "too wide"),
        (lambda: Float(0, 1, 0.1), "log must be True or False"),
        (lambda: Float(0, 1, step=0), "step must be above 0"),
        (lambda: Float(0, 1, default=2), "default must be from 0 to 1"),
        (lambda: Int(0, 2.5), "high must be a whole number"),
        (lambda: Int(0, 2**63), "high must be a whole number within"),
        (lambda: Choice([]), "at least one"),
        (lambda: Choice(range(10**9)), "1,000,000 options"),
        (lambda: Choice("abc"), "must be a list"),
        (lambda: Choice([1, 2], default=3), r"default must be one of \[1, 2\], got 3"),
    ],
)
def test_a_bad_parameter_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
