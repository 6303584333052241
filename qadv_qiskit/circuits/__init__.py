"""Circuits and their parts, with no knowledge of models or backends."""
