"""Fit a classifier on made-up orders, and write it as orders.onnx."""

import numpy as np
import pandas as pd

import fitsmith as fs

rng, rows = np.random.default_rng(0), 400
reviews = ["It came broken", "Too small for me", "Lovely, thank you", "Just as it was described"]
verdict = rng.integers(len(reviews), size=rows)
orders = pd.DataFrame(
    {
        "price": rng.lognormal(3, 0.5, rows).round(2),
        "shop": ["Tórshavn"] * 3 + list(rng.choice(["Leeds", "Lyon", "Graz"], rows - 3)),
        "ordered": pd.Timestamp("2025-01-01") + pd.to_timedelta(rng.integers(365, size=rows), "D"),
        "review": [f"{reviews[each]}. Order {n} of this year." for n, each in enumerate(verdict)],
    }
)
risk = 2 * (verdict < 2) + orders["price"] / 40 + (orders["shop"] == "Lyon") + rng.normal(size=rows)

model = fs.AutoClassifier(n_models=2, n_jobs=1, verbose=False)
model.fit(orders, np.where(risk > 2, "returned", "kept"))
model.save("orders.fitsmith")
model.export_onnx("orders.onnx")
