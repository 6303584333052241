"""Attacks: one descent loop, and a wrapper that judges its results."""
