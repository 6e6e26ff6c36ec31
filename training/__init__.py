"""From a spec and its data to a release."""
