"""What is live, who sees which model, what they then chose, and what that shows."""
