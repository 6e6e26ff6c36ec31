"""Everything that runs in a server: scoring, experiments and the HTTP API."""
