"""The audit page and the paper's experiment."""
