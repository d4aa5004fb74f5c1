"""What `etpe` gains from its embeddings on spaces of many categories. Prints a Markdown table."""

import argparse
from pathlib import Path

import numpy as np
from efficiency import row
from problems import Problem, bbob, fcnet
from runners import Runner

from fitsmith import Choice, Space

TRIALS = (50, 100, 200)


def shuffled(problem: Problem, options: int) -> Problem:
    """The problem with each parameter as a category, in an order that says nothing."""
    space, objective = problem
    rng, choices = np.random.default_rng(0), {}
    for column in space.columns:
        p = column.parameter
        values = p.options if isinstance(p, Choice) else np.linspace(p.low, p.high, options)
        choices[column.name] = Choice(rng.permutation(values))
    return Space(choices), objective


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("matrices", type=Path, help="the folder that holds fcnet.parquet")
    parser.add_argument("--seeds", type=int, default=21)
    args = parser.parse_args()
    problems = {
        "sphere, 6 categories of 20": shuffled(bbob(1, 6), 20),
        "Rosenbrock, 4 categories of 40": shuffled(bbob(8, 4), 40),
        "different powers, 8 categories of 12": shuffled(bbob(14, 8), 12),
        "FCNet protein, 9 categories of 2 to 6": shuffled(
            fcnet(args.matrices, "protein_structure"), 0
        ),
    }
    row("median best loss, without → with", *(f"{n} trials" for n in TRIALS))
    print("|---" * 4 + "|")
    for name, problem in problems.items():
        medians = []
        for embed in (False, True):
            runners = [Runner("etpe", *problem, seed, embed=embed) for seed in range(args.seeds)]
            runs = np.array([[runner.step() for _ in range(TRIALS[-1])] for runner in runners])
            medians.append([np.median(runs[:, :n].min(axis=1)) for n in TRIALS])
        row(name, *(f"{a:.4g} → {b:.4g}" for a, b in zip(*medians, strict=True)))


if __name__ == "__main__":
    main()
