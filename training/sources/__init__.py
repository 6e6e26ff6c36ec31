"""The training side of each source."""
