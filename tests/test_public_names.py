"""Every public name is documented as its signature reads, and a type checker can see it."""

import inspect
import re
import subprocess
import sys
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fitsmith as fs
from fitsmith import meta

PUBLIC = {name: getattr(package, name) for package in (fs, meta) for name in package.__all__}
# Users are handed these, and never call their constructors.
RESULTS = {
    "Trial",
    "Factorisation",
    "Posterior",
    "Experience",
    "TrialsFailed",
    "ClusterError",
    "Pruned",
}
# These have no underscore because other packages of fitsmith, or Optuna, call them.
INTERNAL = re.compile(
    r"(Float|Int|Choice|Candidate|TrialsFailed|OptunaSampler)\..*|.*\.(describe|bracket|default_point|mask)"
)


def members():
    for name, value in PUBLIC.items():
        yield name, value
        for attribute in dir(value) if inspect.isclass(value) else ():
            owner = next(kind for kind in value.__mro__ if attribute in vars(kind))
            is_ours = owner.__module__.startswith("fitsmith") and not attribute.startswith("_")
            member = getattr(value, attribute)
            is_code = inspect.isroutine(member) or isinstance(member, property)
            is_generated = re.fullmatch(r"set_\w+_request", attribute)  # by scikit-learn
            if is_ours and is_code and not (is_generated or INTERNAL.match(f"{name}.{attribute}")):
                yield f"{name}.{attribute}", member


def section(value, heading):
    """The type of each entry under a numpydoc heading, by name. Each needs a description."""
    found = re.search(rf"(?ms)^{heading}\n-+\n(.*?)(?:\n\n\S|\Z)", inspect.getdoc(value))
    entries = {}
    for line, description in re.findall(r"(?m)^(\S.*)(\n    \S)?", found[1] if found else ""):
        assert description, f"{line!r} is not described"
        names, _, kind = line.partition(" : ")
        entries |= dict.fromkeys(names.lstrip("*").split(", "), kind)
    return entries


@pytest.mark.parametrize(
    ("name", "value"), list(members()), ids=lambda v: v if type(v) is str else ""
)
def test_the_docstring_matches_the_signature(name, value):
    assert value.__doc__
    if name in RESULTS or isinstance(value, property | cached_property):
        return
    signature, described = inspect.signature(value), section(value, "Parameters")
    parameters = [p for p in signature.parameters.values() if p.name != "self"]
    assert list(described) == [p.name for p in parameters]
    for p in parameters:
        assert p.annotation is not p.empty
        stated = described[p.name].partition(", default=")[2].replace('"', "'")
        if not described[p.name].endswith("optional"):
            assert stated == ("" if p.default is p.empty else repr(p.default)), p.name
    if not inspect.isclass(value):
        assert bool(section(value, "Returns")) == (signature.return_annotation is not None)


QUICK = {"n_models": 1, "cv": 2, "n_jobs": 1, "verbose": False}


@pytest.mark.parametrize(
    "estimator",
    [
        fs.AutoClassifier(learners="linear", **QUICK),
        fs.PipelineRegressor(operators=["linear"], **QUICK),
        fs.SearchCV(fs.AutoRegressor(learners="linear", **QUICK), {"random_state": [0]}, cv=2),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_the_fitted_attributes_are_documented(estimator):
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=60)})
    estimator.fit(X, (X["x"] > 0).astype(int))
    documented = section(type(estimator), "Attributes")
    assert {name for name in vars(estimator) if re.fullmatch(r"[a-z]\w*_", name)} <= set(documented)
    assert all(hasattr(estimator, name) for name in documented)


def test_a_type_checker_sees_each_name_and_its_signature(tmp_path):
    names = [f"fs.{name}" for name in fs.__all__] + [f"meta.{name}" for name in meta.__all__]
    lines = ["import fitsmith as fs", "from fitsmith import meta"]
    lines += [f"reveal_type({name})" for name in names]
    lines += ["fs.AutoClassifier(learners=3)", "fs.Int(1, 2).missing", "fs.Missing"]
    (tmp_path / "use.py").write_text("\n".join(lines))
    # Reading other libraries' types would take most of a minute.
    (tmp_path / "mypy.ini").write_text(
        f"[mypy]\nmypy_path = {Path(fs.__file__).parents[1]}\nno_site_packages = True\n"
        "cache_dir = cache\n[mypy-fitsmith.*]\nignore_errors = True\n"
    )
    command = [sys.executable, "-m", "mypy", "use.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert output.count('Revealed type is "def (') == len(names), output
    errors = re.findall(r"(?m)^\S+ error: .*\[(.*)\]$", output)
    assert errors == ["arg-type", "attr-defined", "attr-defined"]


def test_importing_loads_no_numerical_library():
    code = "import sys, fitsmith.meta; print({'numpy', 'pandas', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
