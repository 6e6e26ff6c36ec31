"""Features that a request does not carry. `registry.py` lists their sources."""
