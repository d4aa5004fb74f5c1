"""How `auto`'s result holds when results arrive late. Prints a Markdown table."""

from collections import deque

import numpy as np
from efficiency import row
from problems import Problem, bbob, branches

from fitsmith.optimizers import make_optimizer

TRIALS, SEEDS, SLOTS = 256, 3, (1, 8, 64)


def problems() -> dict[str, Problem]:
    functions = {"bbob_f17_6d *": (17, 6), "bbob_f10_6d": (10, 6), "bbob_f13_5d": (13, 5)}
    conditional = {"conditional_5_bowls": branches(1, count=5, own=2, shared=1)}
    return {name: bbob(*which) for name, which in functions.items()} | conditional


def median_loss(name: str, problem: Problem, slots: int) -> float:
    """The median over seeds of the best loss, when all trials take equally long."""
    space, objective = problem
    losses = np.empty((SEEDS, TRIALS))
    for seed in range(SEEDS):
        optimizer, running = make_optimizer(name, space, seed), deque()
        for trial in range(TRIALS):
            while len(running) < min(slots, TRIALS - trial):
                running.append(optimizer.ask())
            point = running.popleft()
            losses[seed, trial] = objective(space.decode(point))
            optimizer.tell(point, losses[seed, trial])
    return np.median(losses.min(axis=1))


if __name__ == "__main__":
    row("workers", *SLOTS, "`random`")
    print("|---" * (len(SLOTS) + 2) + "|")
    for title, problem in problems().items():
        finals = [median_loss("auto", problem, slots) for slots in SLOTS]
        row(title, *finals, median_loss("random", problem, 1))
