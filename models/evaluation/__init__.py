"""Trials, error rates, calibration and their summary."""
