"""Attacks: the methods that make examples, and the judging of what they make."""
