"""The peers' results, which are kept in `peers.json` as the peers are slow.

They are from Optuna 5.1.0 and HEBO 0.3.6. Delete a line of the file to have it measured again.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

FILE = Path(__file__).with_name("peers.json")


def recorded(key: str, measure: Callable[[int], Any], seeds: int = 1) -> list[Any]:
    """The result of `measure` for each seed. Those that the file lacks are added to it."""
    results = json.loads(FILE.read_text())
    known = results.setdefault(key, [])
    for seed in range(len(known), seeds):
        known.append(measure(seed))
        lines = [f"{json.dumps(name)}: {json.dumps(results[name])}" for name in sorted(results)]
        FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return known[:seeds]
