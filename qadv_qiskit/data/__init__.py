"""Data sets and users' data files."""
