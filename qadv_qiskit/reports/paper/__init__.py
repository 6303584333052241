"""The paper's experiment, as `qadv run` does it."""
