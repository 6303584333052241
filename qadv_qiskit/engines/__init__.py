"""How numbers are obtained: exactly, or from circuits."""
