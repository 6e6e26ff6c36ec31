"""From fitted models to a release's files."""
