"""Rank alternatives by their probability of being chosen."""
