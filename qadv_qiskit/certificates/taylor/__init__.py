"""Proofs for models whose data are gate angles: branch and bound on a Taylor model of the state."""
