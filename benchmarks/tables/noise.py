"""The validation score on a target of pure noise, where the true ROC AUC is 0.5.

python benchmarks/tables/noise.py
"""

import numpy as np
import pandas as pd

import fitsmith as fs

scores, warned = [], 0
for seed in range(12):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(500, 10)))
    X["level"] = [f"l{code}" for code in rng.integers(100, size=500)]
    model = fs.AutoClassifier(3, "roc_auc", verbose=False).fit(X, rng.integers(2, size=500))
    scores.append(model.validation_score_)
    warned += "no better than the baseline" in model.summary()
error = np.std(scores, ddof=1) / len(scores) ** 0.5
print(f"ROC AUC {np.mean(scores):.3f} +- {error:.3f}; notice given on {warned} of {len(scores)}")
