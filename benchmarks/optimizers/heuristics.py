"""Whether each heuristic optimiser beats random search in the same number of trials.

Needs `pip install ioh`. Prints a Markdown table.
"""

from functools import cache

import numpy as np
from efficiency import make_parser, median_curve, row, trials_to_reach
from problems import all_problems

HEURISTICS = ("anneal", "tabu", "genetic", "evolutionary_programming", "ant_colony")


def main() -> None:
    args = make_parser(__doc__, seeds=7).parse_args()

    row("problem", "random", *HEURISTICS)
    print("|---" * (2 + len(HEURISTICS)) + "|")
    wins, needed = [], []
    for name, make in all_problems(args.matrices).items():
        if name.startswith("tabrepo"):
            continue
        random, *curves = (
            median_curve(method, cache(make), args.seeds, args.cache / f"{method}.{name}.json")
            for method in ("random", *HEURISTICS)
        )
        row(name, random[-1], *(curve[-1] for curve in curves))
        wins.append([curve[-1] < random[-1] for curve in curves])
        needed.append([trials_to_reach(curve, random[-1]) for curve in curves])
    row(f"**beats `random`, of {len(wins)}**", "", *np.sum(wins, axis=0))
    row("**median trials to match `random`**", "", *np.median(needed, axis=0))


if __name__ == "__main__":
    main()
