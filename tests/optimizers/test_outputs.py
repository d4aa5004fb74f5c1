"""Results that are more than one loss: several objectives, constraints, curves and noise."""

import math

import pytest

from fitsmith import Float
from fitsmith.optimizers import OPTIMIZERS, make_optimizer

PLANE = {"x": Float(0, 1), "y": Float(0, 1)}
pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_optimiser_takes_every_kind_of_result(name):
    optimizer, points = make_optimizer(name, PLANE, 0), []
    for trial in range(16):
        x, y = point = optimizer.ask()
        points.append((x, y))
        if trial % 5 == 0:
            optimizer.tell(point, math.nan)
        elif trial % 3 == 1:
            optimizer.tell(point, math.nan, curve={1: x + 1} if trial % 2 else None, pruned=True)
        else:
            optimizer.tell(point, [x, 1 - x + y], violations=[x - 0.7], curve={1: x + 1, 2: x})
    assert len(set(points)) == 16
    with pytest.raises(ValueError, match="had 2 losses and 1 violations, got 1 and 0"):
        optimizer.tell(point, 1.0)
