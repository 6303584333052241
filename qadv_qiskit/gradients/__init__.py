"""Measurement plans: the circuits to run, and the map from their values to an answer."""
