"""Features that a request does not carry."""
