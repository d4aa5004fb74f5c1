"""The parts of `neural_net`. All but `curves` load Numba, and are for training only."""
