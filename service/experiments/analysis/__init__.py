"""What the event log shows."""
