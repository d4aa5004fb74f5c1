import math
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fitsmith as fs

FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@pytest.fixture(scope="module")
def chromium():
    """For one module, so that Playwright's event loop is gone before other tests need one."""
    if not (program := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture
def visit(chromium, tmp_path):
    """Opens a figure or a file. The test fails on any console message, dialog or request."""
    contexts, trouble = [], []

    def visit(document, width=1200, touch=False):
        path = document if isinstance(document, os.PathLike) else tmp_path / "figure.html"
        if path is not document:
            document.save(path)
        address = Path(path).resolve().as_uri()
        contexts.append(chromium.new_context(has_touch=touch, is_mobile=touch))
        page = contexts[-1].new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda r: r.url == address or r.url[:5] == "blob:" or trouble.append(r))
        page.goto(address)
        page.wait_for_function(
            "[...document.querySelectorAll('.plot')].every(p => p.querySelector('.trace, .hm'))"
        )
        return page

    yield visit
    for context in contexts:
        context.close()
    assert trouble == []


@pytest.fixture(scope="session")
def branching(tmp_path_factory):
    """A study with branches, budgets and failures, and its file."""
    space = {
        "model(choice)": {
            "svm": {
                "C": fs.Float(0.01, 100, log=True),
                "kernel": fs.Choice(["rbf", "poly"]),
                "degree": fs.Int(2, 5),
                "__activate": {"kernel": {"poly": ["degree"]}},
                "__forbidden": [{"kernel": "poly", "degree": 5}],
            },
            "tree": {"depth": fs.Int(1, 10), "seed": 42},
            "guess": {},
        }
    }

    def objective(config, budget):
        ((name, settings),) = config["model"].items()
        if settings.get("depth", 0) > 8:
            raise OSError("cannot open /home/ann smith/secret/log.txt")
        loss = {"svm": 0.1, "tree": 0.5, "guess": 1}[name] + 0.01 * settings.get("depth", 0)
        return loss + 0.02 * math.log10(settings.get("C", 1)) ** 2 + 1 / budget

    path = tmp_path_factory.mktemp("study") / "study.db"
    study = fs.Study(space, "random", storage=path, fidelity=fs.Hyperband(1, 9))
    return study.run(objective, 60, verbose=False), path


@pytest.fixture(scope="session")
def penguins():
    frame = pd.read_csv(Path(__file__).parents[2] / "examples" / "penguins.csv")
    return frame.drop(columns="species"), frame["species"]


@pytest.fixture(scope="session")
def rare_event():
    def rare_event(n, seed):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["noise", "strong", "weak"])
        probability = 1 / (1 + np.exp(3 - 2 * X["strong"] - X["weak"]))
        return X, np.where(rng.random(n) < probability, "fraud", "ok")

    return rare_event


@pytest.fixture(scope="session")
def quick():
    def quick(kind, X, y, sample_weight=None, **settings):
        defaults = {"n_models": 1, "learners": ["linear"], "cv": 2, "n_jobs": 1, "verbose": False}
        return kind(**defaults | settings).fit(X, y, sample_weight)

    return quick


@pytest.fixture(scope="session")
def species(penguins, quick):
    with pytest.MonkeyPatch.context() as patch:  # so that a slow machine measures every column
        patch.setattr("fitsmith.runtime.budget.Budget.spare_seconds", 600)
        return quick(fs.AutoClassifier, *penguins, n_models=3, learners=["linear", "lightgbm"])


@pytest.fixture(scope="session")
def figures():
    return lambda page: {f.title: f for section in page.sections.values() for f in section}
