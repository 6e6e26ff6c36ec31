"""The releases that a worker has loaded, and which of their models serve."""
