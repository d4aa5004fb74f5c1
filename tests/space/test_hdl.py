import itertools
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitsmith import Choice, Float, Int, Space


def leaf(kind, value, **extra):
    return {"_type": kind, "_value": value, **extra}


MODELS = {
    "model(choice)": {
        "svm": {
            "C": leaf("loguniform", [0.01, 100], _default=1.0),
            "kernel": leaf("choice", ["rbf", "poly", "linear"]),
            "degree": leaf("int_uniform", [2, 5]),
            "dual": leaf("choice", [True, False], _default=False),
            "seed": 42,
            "__condition": [{"_child": "degree", "_parent": "kernel", "_values": ["poly"]}],
            "__forbidden": [{"kernel": ["rbf", "poly"], "dual": True}],
        },
        "net": {"solver(choice)": {"sgd": {"momentum": leaf("uniform", [0, 1])}, "adam": {}}},
        "dummy": {},
    },
    "data": {"share": leaf("quniform", [0, 1, 0.25], _default=0)},
}


def everything(spec):
    space = Space(spec)
    return [space.decode(space.cube.point(u)) for u in space.cube.walk(np.random.default_rng(0))]


def test_configs_are_nested_typed_active_and_allowed():
    space = Space(MODELS)
    shapes = set()
    for config in space.sample(300, seed=0):
        ((name, settings),) = config["model"].items()
        if name == "svm":
            assert ("degree" in settings) == (settings["kernel"] == "poly")
            assert settings["dual"] is False or settings["kernel"] == "linear"
            assert settings["seed"] == 42
        shapes.add((name, *settings.get("solver", ())))
        point = space.encode(config)
        assert space.decode(point) == config
        np.testing.assert_array_equal(space.encode(space.flatten(point)), point)
    assert shapes == {("svm",), ("net", "sgd"), ("net", "adam"), ("dummy",)}


def test_flat_keys():
    space = Space(MODELS)
    assert space.flatten(space.encode({"model": {"net": {"solver": {"adam": {}}}}})) == {
        "model:__choice__": "net",
        "model:net:solver:__choice__": "adam",
        "data:share": 0.0,
    }


def test_defaults_fill_missing_values_and_may_be_zero_or_false():
    space = Space(MODELS)
    svm = {"C": 1.0, "kernel": "rbf", "dual": False, "seed": 42}
    expected = {"model": {"svm": svm}, "data": {"share": 0.0}}
    assert space.decode(space.encode({})) == space.decode(space.default_point()) == expected
    assert Space({"x": Float(0, 1)}).default_point() is None


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        ("ordinal", ["s", "m"], ["s", "m"]),
        ("int_uniform", [1, 3], [1, 2, 3]),
        ("int_loguniform", [1, 3], [1, 2, 3]),
        ("int_quniform", [10, 35, 10], [10, 20, 30]),
        ("int_quniform", [10, 30], [10, 20, 30]),
        ("int_quniform", [0, 2], [0, 1, 2]),
        ("int_qloguniform", [2, 6, 2], [2, 4, 6]),
        ("int_qloguniform", [2, 4], [2, 3, 4]),
        ("quniform", [0.1, 0.3], [0.1, 0.2, 0.3]),
        ("qloguniform", [1, 21, 10], [1.0, 11.0, 21.0]),
    ],
)
def test_leaf_types(kind, value, expected):
    assert repr([config["x"] for config in everything({"x": leaf(kind, value)})]) == repr(expected)


def test_activate_with_json_keys_constants_and_whole_choices(tmp_path):
    spec = {
        "rate": leaf("choice", [1, 2]),
        "kind(choice)": {"a": {}, "b": {}},
        "note": "off",
        "on": leaf("choice", [True, False]),
        "__activate": {"on": {True: ["rate", "kind(choice)"], False: "note"}},
    }
    (tmp_path / "space.json").write_text(json.dumps(spec))
    expected = [{"rate": r, "kind": {k: {}}, "on": True} for r in (1, 2) for k in "ab"]
    assert everything(tmp_path / "space.json") == [*expected, {"note": "off", "on": False}]


def test_rules_of_one_parent_for_one_child_are_alternatives():
    rules = [{"_child": "x", "_parent": "k", "_values": [value]} for value in (0, 1)]
    found = everything(
        {"k": Int(0, 3), "x": 7, "__condition": rules, "__activate": {"k": {3: "x"}}}
    )
    assert [config["k"] for config in found if "x" in config] == [0, 1, 3]


def test_a_leaf_beside_the_branches_belongs_to_all_of_them():
    found = everything({"m(choice)": {"a": {}, "b": {}, "seed": 1}})
    assert found == [{"m": {"a": {}, "seed": 1}}, {"m": {"b": {}, "seed": 1}}]


def test_yaml_reads_exponents_as_numbers_and_no_as_a_word(tmp_path):
    file = tmp_path / "space.yaml"
    file.write_text(
        "lr: {_type: loguniform, _value: [1e-4, 1], _default: 1e-3}\n"
        "language: no\n"
        "m(choice):\n  bare:\n"
    )
    space = Space(file)
    assert space.decode(space.encode({})) == {"lr": 0.001, "language": "no", "m": {"bare": {}}}


def test_text_is_never_run(tmp_path):
    assert everything({"x": leaf("choice", ["1+1:int"])}) == [{"x": "1+1:int"}]
    (tmp_path / "space.yaml").write_text("x: !!python/object/apply:os.getcwd []")
    with pytest.raises(ValueError, match="Cannot read the space"):
        Space(tmp_path / "space.yaml")


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.data())
def test_the_allowed_configs_are_those_that_a_plain_reading_of_the_rules_gives(data):
    subsets = st.lists(st.integers(0, 2), min_size=1, max_size=2, unique=True)
    names = data.draw(st.permutations("abcd"))
    conditions = [
        {"_child": child, "_parent": parent, "_values": data.draw(subsets)}
        for parent, child in itertools.combinations(names, 2)
        if data.draw(st.integers(0, 3)) == 0
    ]
    bans = data.draw(st.lists(st.dictionaries(st.sampled_from(names), subsets, min_size=2)))
    expected = set()
    for combination in itertools.product(range(3), repeat=4):
        config = {}
        for name, value in zip(names, combination, strict=True):
            needs = [c for c in conditions if c["_child"] == name]
            if all(config.get(c["_parent"]) in c["_values"] for c in needs):
                config[name] = value
        if not any(all(config.get(k) in v for k, v in ban.items()) for ban in bans):
            expected.add(frozenset(config.items()))
    spec = {"a": Int(0, 2), "b": Choice([0, 1, 2]), "c": Float(0, 2, step=1), "d": Int(0, 2)}
    spec |= {"__condition": conditions, "__forbidden": bans}
    if not expected:
        with pytest.raises(ValueError, match="leave nothing"):
            Space(spec)
        return
    found = [frozenset(config.items()) for config in everything(spec)]
    assert len(found) == len(expected) and set(found) == expected
    assert {frozenset(config.items()) for config in Space(spec).sample(30, seed=0)} <= expected


def test_a_needle_among_forbidden_points_is_found():
    spec = {f"x{i}": Choice([0, 1]) for i in range(30)}
    space = Space(spec | {"__forbidden": [{name: 0} for name in spec]})
    assert space.sample(2) == [dict.fromkeys(spec, 1)] * 2


def nested(depth):
    return {"x": Float(0, 1)} if depth == 1 else {"n": nested(depth - 1)}


def needing(child, parent):
    return {"_child": child, "_parent": parent, "_values": 1}


TWO = {"a": Int(0, 1), "b": Int(0, 1)}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"m(choice)": {"svm": {"C": leaf("gauss", [0, 1])}}}, "'m:svm:C'.*loguniform.*'gauss'"),
        ({"a": {"b": leaf("uniform", [1])}}, r"'a:b'.*\[low, high\], got \[1\]"),
        ({"a": leaf("uniform", [0, 1, 2])}, r"'a'.*\[low, high\]"),
        ({"a": leaf("loguniform", [0, 1])}, "'a'.*above 0"),
        ({"a": leaf("uniform", [0, 1], _defualt=0)}, "'a'.*_defualt"),
        ({"a": {"_type": "uniform"}}, "'a'.*needs _type, _value"),
        ({"m(choice)": {}}, r"'m\(choice\)'.*at least one"),
        ({"m(choice)": ["a"]}, r"'m\(choice\)'.*dict of sub-dicts"),
        ({"m(choise)": {"a": {}}}, r"'m\(choise\)'.*\(choice\)"),
        ({"m": 1, "m(choice)": {"a": {}}}, "used twice"),
        ({"a:b": 1, "a": {"b": 2}}, "'a:b' is used twice"),
        ({3: Float(0, 1)}, "'3'.*must be text"),
        ({"n": {**TWO, "__forbiden": []}}, "'n:__forbiden'"),
        ({"n": {**TWO, "__forbidden": [{"c": 1}]}}, "'n:__forbidden'.*'c' is not among"),
        ({**TWO, "__forbidden": [{"a": 7}]}, "'a' must be from 0 to 1.*got 7"),
        ({**TWO, "__forbidden": {"a": 1}}, "list of dicts"),
        ({**TWO, "__forbidden": [{"a": [0, 1]}]}, "leave nothing"),
        ({**TWO, "__condition": [{"_child": "a"}]}, "'__condition'.*_parent"),
        ({**TWO, "__condition": [needing("a", "b"), needing("b", "a")]}, "circle, a -> b -> a"),
        ({**TWO, "__activate": {"a": ["b"]}}, "'__activate'.*parent"),
        ({"m(choice)": {**TWO, "p": {}, "__condition": [needing("p", "a")]}}, "'p' is a branch"),
        (nested(33), "more than 32 levels"),
        (dict.fromkeys(map(str, range(10_001)), 1), "at most 10,000"),
        ({}, "dict of named parameters"),
        ([1], "dict of named parameters"),
        ("space.txt", "must end in .json"),
    ],
)
def test_a_bad_space_is_refused_with_its_path(spec, message):
    with pytest.raises(ValueError, match=message):
        Space(spec)


@pytest.mark.parametrize("text", ["{", '{"a":' * 100_000])
def test_a_broken_file_is_refused_by_name(tmp_path, text):
    (tmp_path / "broken.json").write_text(text)
    with pytest.raises(ValueError, match=r"broken\.json"):
        Space(tmp_path / "broken.json")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model": {"svm": {"C": 101}}}, "'model:svm:C' must be from 0.01 to 100"),
        ({"data": {"share": 0.3}}, "steps of 0.25"),
        ({"model": {"tree": {}}}, "'model:tree' is not in the space"),
        ({"model": {"svm": {}, "dummy": {}}}, "one branch"),
        ({"model": {"svm": {"degree": 3}}}, "active only with"),
        ({"model": {"svm": {"dual": True}}}, "forbids"),
        ({"model": "svm"}, "'model' must be a dict"),
    ],
)
def test_a_config_outside_the_space_is_refused(config, message):
    with pytest.raises(ValueError, match=message):
        Space(MODELS).encode(config)


def test_the_description_names_what_a_rule_changes():
    before = Space(TWO | {"c": 1}).describe()
    for rule, changed in [
        ({"__forbidden": [{"a": 1, "b": 1}]}, ["a", "b"]),
        ({"__condition": [needing("a", "b")]}, ["a"]),
        ({"c": 2}, ["c"]),
    ]:
        after = Space(TWO | {"c": 1} | rule).describe()
        assert [name for name in before if before[name] != after[name]] == changed


def test_the_description_is_the_same_in_every_process():
    script = (
        "import json, fitsmith as fs;"
        "options = [object(), lambda: 0, {'a', 'b', 'c', 'd'}, float('nan'), (1, print)];"
        "space = fs.Space({'x': fs.Choice(options), 'y': fs.Choice({'p', 'q', 'r', 's'})});"
        "print(json.dumps(space.describe(), allow_nan=False))"
    )
    first, second = (subprocess.check_output([sys.executable, "-c", script]) for _ in range(2))
    assert first == second


def test_a_space_survives_pickling():
    original = Space({"x": Choice([object(), object()])})
    original.encode({})
    space = pickle.loads(pickle.dumps(original))
    assert space.encode(space.decode([1])) == [1]
