"""The numerics under the optimisers: models of losses, densities and failures."""
