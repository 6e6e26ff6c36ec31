"""What is made of probabilities: rankings and explanations."""
