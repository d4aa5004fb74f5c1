"""How `auto`'s result holds when results arrive late. Prints a Markdown table."""

from collections import deque

import numpy as np
from efficiency import row
from problems import Problem, bbob, branches

from fitsmith.optimizers import make_optimizer

TRIALS, SEEDS, SLOTS = 256, 5, (1, 8, 32, 64)


def problems() -> dict[str, Problem]:
    functions = {"bbob_f8_6d *": (8, 6), "bbob_f17_6d *": (17, 6)}
    functions |= {"bbob_f10_6d": (10, 6), "bbob_f13_5d": (13, 5)}
    conditional = {"conditional_5_bowls": branches(1, count=5, own=2, shared=1)}
    return {name: bbob(*which) for name, which in functions.items()} | conditional


def median_curve(name: str, problem: Problem, slots: int, trials: int) -> np.ndarray:
    """The median over seeds of the best loss after each trial, when all take equally long."""
    space, objective = problem
    losses = np.empty((SEEDS, trials))
    for seed in range(SEEDS):
        optimizer, running = make_optimizer(name, space, seed), deque()
        for trial in range(trials):
            while len(running) < min(slots, trials - trial):
                running.append(optimizer.ask())
            point = running.popleft()
            losses[seed, trial] = objective(space.decode(point))
            optimizer.tell(point, losses[seed, trial])
    return np.median(np.minimum.accumulate(losses, axis=1), axis=0)


if __name__ == "__main__":
    *fewer, most = SLOTS
    row("slots", *SLOTS, "`random`", f"{most}, {2 * TRIALS} trials")
    print("|---" * (len(SLOTS) + 3) + "|")
    for title, problem in problems().items():
        finals = [median_curve("auto", problem, slots, TRIALS)[-1] for slots in fewer]
        longer = median_curve("auto", problem, most, 2 * TRIALS)
        random = median_curve("random", problem, 1, TRIALS)
        row(title, *finals, longer[TRIALS - 1], random[-1], longer[-1])
