"""Proofs against small rotations of each qubit of the input state, by sums of squares."""
