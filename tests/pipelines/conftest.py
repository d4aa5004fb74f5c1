import pickle
import runpy

import numpy as np
import pytest

from fitsmith.runtime import open_workers


@pytest.fixture
def in_process(monkeypatch):
    """Spares a small fit its processes and its importances, which take most of its time."""
    monkeypatch.setattr(
        "fitsmith.runtime.budget.Budget.workers",
        lambda budget, shared: open_workers(1, shared, inline=True),
    )
    monkeypatch.setattr("fitsmith.pipelines.final_fit.measure_importance", lambda *_: None)


@pytest.fixture
def agree(tmp_path):
    """Checks that a model, its plain pipeline and its script give the same. Returns the script."""

    def check(model, X, y, new, *weights):
        model.export(tmp_path / "pipeline.py")
        script = (tmp_path / "pipeline.py").read_text(encoding="utf-8")
        assert "fitsmith" not in script
        refitted = runpy.run_path(str(tmp_path / "pipeline.py"))["fit"](X, y, *weights)
        expected = model.predict(new)
        for pipeline in pickle.loads(pickle.dumps(model.best_pipeline_)), refitted:
            if hasattr(model, "classes_"):
                probabilities = model.predict_proba(new)
                np.testing.assert_allclose(pipeline.predict_proba(new), probabilities, atol=1e-6)
                assert list(pipeline.predict(new)) == list(expected)
            else:
                # The graph sums trees to float32's precision.
                np.testing.assert_allclose(
                    pipeline.predict(new), expected, rtol=1e-9, atol=1e-6 * np.ptp(expected)
                )
        return script

    return check
