"""Features from a user's raw actions. Training tables and requests both come through here."""
