"""What a training run measured, and its self-contained HTML report."""
