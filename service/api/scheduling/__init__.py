"""Where work runs, and when it is refused."""
