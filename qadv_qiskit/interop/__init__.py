"""Adapters for other libraries and file formats."""
