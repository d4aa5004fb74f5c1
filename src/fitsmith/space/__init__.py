"""Parameters, conditions, the HDL format, and the vector encoding that all optimisers use."""

from fitsmith.space.cube import Cube
from fitsmith.space.parameters import Choice, Float, Int
from fitsmith.space.space import Space, SpaceSpec

__all__ = ["Choice", "Cube", "Float", "Int", "Space", "SpaceSpec"]
