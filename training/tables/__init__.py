"""From users' files to columns, and the drafting of a spec."""
