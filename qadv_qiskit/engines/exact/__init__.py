"""The exact engine: a batched simulator with adjoint differentiation."""
