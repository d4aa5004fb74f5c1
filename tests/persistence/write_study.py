"""Writes the study fixture of the current format. Usage: python tests/persistence/write_study.py"""

from pathlib import Path

import fitsmith as fs
from fitsmith.persistence.study_schema import VERSION

path = Path(__file__).parent / f"files/study_{VERSION}.db"
path.unlink(missing_ok=True)
space = {"x": fs.Float(0, 1), "layers": fs.Choice([(8,), (8, 8)])}
fs.Study(space, storage=path)
objectives, constraints = {"error": "minimize", "speed": "maximize"}, {"ms": (None, 10)}
study = fs.Study(space, storage=path, name="two", objectives=objectives, constraints=constraints)
study.add({"x": 0.25, "layers": (8, 8)}, {"error": 0.5, "speed": 2, "ms": 7})
study.add({"x": 0.75, "layers": (8,)}, {"error": 0.1, "speed": 3, "ms": 11})
trial = study.ask()
trial.report(0.9, 1)
trial.report({"error": 0.8, "speed": 1}, 2)
study.tell(trial, pruned=True)
study.enqueue({"x": 1})
