"""Matplotlib figures of results. Matplotlib itself is imported only when one is drawn."""
