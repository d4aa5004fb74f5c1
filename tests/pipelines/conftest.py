import runpy

import numpy as np
import pytest


@pytest.fixture
def agree(tmp_path):
    """Checks that a model, its plain pipeline and its script give the same. Returns the script."""

    def check(model, X, y, new, *weights):
        model.export(tmp_path / "pipeline.py")
        script = (tmp_path / "pipeline.py").read_text(encoding="utf-8")
        assert "fitsmith" not in script
        refitted = runpy.run_path(str(tmp_path / "pipeline.py"))["fit"](X, y, *weights)
        for pipeline in model.best_pipeline_, refitted:
            if hasattr(model, "classes_"):
                chances = model.predict_proba(new)
                np.testing.assert_allclose(pipeline.predict_proba(new), chances, atol=1e-9)
                assert list(pipeline.predict(new)) == list(model.predict(new))
            else:
                np.testing.assert_allclose(pipeline.predict(new), model.predict(new), rtol=1e-9)
        return script

    return check
