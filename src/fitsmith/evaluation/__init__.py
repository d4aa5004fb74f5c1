"""Metrics, splits, out-of-fold scoring, ensembling and calibration."""
