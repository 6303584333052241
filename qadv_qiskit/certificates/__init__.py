"""Proofs of robustness."""
