"""The engine that runs circuits, and estimates values from their results."""
