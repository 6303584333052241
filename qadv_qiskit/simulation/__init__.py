"""Batched state-vector simulation and adjoint differentiation."""
