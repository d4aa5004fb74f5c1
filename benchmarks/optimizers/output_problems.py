"""Problems with several objectives, or with constraints. Each gives losses and violations."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from problems import Config, bbob, branches, fcnet, tabrepo
from runners import Objective

from fitsmith import Float, Space

Problem = tuple[Space, Objective]


def _on_box(function: Callable, lows: list[float], highs: list[float]) -> Problem:
    bounds = zip(lows, highs, strict=True)
    space = Space({f"x{i}": Float(low, high) for i, (low, high) in enumerate(bounds)})
    return space, lambda config: function(np.array(list(config.values())))


def zdt(number: int, dims: int) -> Problem:
    """Zitzler, Deb and Thiele (2000): a convex, a concave and a broken front."""

    def losses(x: np.ndarray) -> tuple:
        distance = 1 + 9 * x[1:].mean()
        ratio = x[0] / distance
        shapes = ratio**0.5, ratio**2, ratio**0.5 + ratio * np.sin(10 * np.pi * x[0])
        return [x[0], distance * (1 - shapes[number - 1])], []

    return _on_box(losses, [0] * dims, [1] * dims)


def dtlz2(objectives: int, dims: int) -> Problem:
    """Deb et al. (2005), with the front moved off the centre, where `auto` starts."""

    def losses(x: np.ndarray) -> tuple:
        angles, radius = (
            x[: objectives - 1] * np.pi / 2,
            1 + ((x[objectives - 1 :] - 0.35) ** 2).sum(),
        )
        return list(
            radius * np.append(1, np.cos(angles).cumprod()) * np.append(np.sin(angles), 1)
        ), []

    return _on_box(losses, [0] * dims, [1] * dims)


def dtlz7(dims: int) -> Problem:
    def losses(x: np.ndarray) -> tuple:
        distance = 2 + 9 * x[2:].mean()
        return [*x[:2], 3 * distance - x[:2] @ (1 + np.sin(3 * np.pi * x[:2]))], []

    return _on_box(losses, [0] * dims, [1] * dims)


def pair(first: Callable, second: Callable, limit: float | None = None) -> Problem:
    """Two losses on one space. With a `limit`, the second must beat that share of random trials."""
    (space, loss), (_, other) = first(), second()
    if limit is None:
        return space, lambda config: ([loss(config), other(config)], [])
    points = map(space.cube.point, space.cube.sample(np.random.default_rng(0), 200))
    highest = np.quantile([other(space.decode(point)) for point in points], 1 - limit)
    return space, lambda config: ([loss(config)], [other(config) - highest])


def _weights(config: Config) -> float:
    """Of an FCNet network on nine features."""
    return 10 * config["n_units_1"] + (config["n_units_1"] + 2) * config["n_units_2"] + 1


def gramacy() -> Problem:
    """Gramacy et al. (2016): a plane under a wavy constraint, with three local optima."""

    def result(x: np.ndarray) -> tuple:
        wave = 1.5 - x[0] - 2 * x[1] - np.sin(2 * np.pi * (x[0] ** 2 - 2 * x[1])) / 2
        return [x.sum()], [wave, x @ x - 1.5]

    return _on_box(result, [0, 0], [1, 1])


def gardner() -> Problem:
    """Gardner et al. (2014): two islands, which cover 2% of the space, are feasible."""
    return _on_box(lambda x: ([np.sin(x[0]) + x[1]], [np.sin(x).prod() + 0.95]), [0, 0], [6, 6])


def pressure_vessel() -> Problem:
    """Sandgren's (1990) design problem, with continuous thicknesses."""

    def result(x: np.ndarray) -> tuple:
        shell, head, radius, length = x
        cost = 0.6224 * shell * radius * length + 1.7781 * head * radius**2
        cost += shell**2 * (3.1661 * length + 19.84 * radius)
        volume = np.pi * radius**2 * (length + 4 / 3 * radius)
        return [cost], [0.0193 * radius - shell, 0.00954 * radius - head, 1_296_000 - volume]

    return _on_box(result, [0.0625, 0.0625, 10, 10], [6.1875, 6.1875, 200, 200])


def _pairs(matrices: Path) -> dict[str, tuple[Callable, Callable]]:
    return {
        **{
            f"bbob_f{one}_f{other}_{dims}d": (
                partial(bbob, one, dims),
                partial(bbob, other, dims, 2),
            )
            for one, other, dims in [(1, 8, 5), (2, 13, 3), (14, 21, 4)]
        },
        "fcnet_error_size": (partial(fcnet, matrices, "protein_structure"), lambda: (0, _weights)),
        "tabrepo_error_time": (
            partial(tabrepo, matrices, 146820),
            partial(tabrepo, matrices, 146820, "time_train_s"),
        ),
        "conditional_bowls": (partial(branches, 0, 3, 3, 2), partial(branches, 2, 3, 3, 2)),
    }


def multi_objective(matrices: Path) -> dict[str, Callable[[], Problem]]:
    return {
        "zdt1_6d": partial(zdt, 1, 6),
        "zdt2_10d": partial(zdt, 2, 10),
        "zdt3_4d": partial(zdt, 3, 4),
        "dtlz2_2_5d": partial(dtlz2, 2, 5),
        "dtlz2_3_6d": partial(dtlz2, 3, 6),
        "dtlz7_3_5d": partial(dtlz7, 5),
        **{name: partial(pair, *both) for name, both in _pairs(matrices).items()},
    }


def constrained(matrices: Path) -> dict[str, Callable[[], Problem]]:
    limited = {
        f"{name}_limit": partial(pair, *both, 0.8) for name, both in _pairs(matrices).items()
    }
    return {"gramacy": gramacy, "gardner": gardner, "pressure_vessel": pressure_vessel, **limited}
