"""From an input matrix to probabilities: models, runtimes and kernels."""
