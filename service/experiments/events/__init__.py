"""The event log: rankings and feedback."""
