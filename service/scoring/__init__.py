"""A release on disk, and how a choice set becomes probabilities."""
