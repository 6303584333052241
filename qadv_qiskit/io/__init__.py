"""Data sets, users' data files and saved models."""
