"""Fitting the weights of a model."""
