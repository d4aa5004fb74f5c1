"""Whole scikit-learn pipelines, evolved and then handed over as plain code."""
