"""From a table and its spec to choice sets, targets and splits."""
