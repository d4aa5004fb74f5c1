"""Models that are fitted to a study's finished trials, to explain them."""
