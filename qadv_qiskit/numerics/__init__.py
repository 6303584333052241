"""Arithmetic on batches of rows, and the use of cores."""
