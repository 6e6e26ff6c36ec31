"""A release on disk: its manifest, its store and how it is opened."""
