"""How `auto`'s result holds when results arrive late. Prints a Markdown table."""

from collections import deque

import numpy as np
from efficiency import row
from problems import Problem, bbob

from fitsmith.optimizers import make_optimizer

TRIALS, SEEDS, WORKERS = 256, 3, (1, 8, 64)


def best_loss(name: str, problem: Problem, workers: int, seed: int) -> float:
    space, objective = problem
    optimizer = make_optimizer(name, space, seed)
    running, losses = deque(optimizer.ask() for _ in range(workers)), []
    for _ in range(TRIALS):
        point = running.popleft()
        losses.append(objective(space.decode(point)))
        optimizer.tell(point, losses[-1])
        running.append(optimizer.ask())
    return min(losses)


if __name__ == "__main__":
    row("median best loss", *(f"{workers} pending" for workers in WORKERS), "`random`")
    print("|---" * 5 + "|")
    settings = [*(("auto", workers) for workers in WORKERS), ("random", 1)]
    for function in (8, 17):
        problem = bbob(function, 6)
        runs = [[best_loss(n, problem, w, seed) for seed in range(SEEDS)] for n, w in settings]
        row(f"bbob_f{function}_6d", *np.median(runs, axis=1))
