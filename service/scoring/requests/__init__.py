"""From a request's JSON to a model's input matrix."""
