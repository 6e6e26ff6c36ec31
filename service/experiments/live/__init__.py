"""What a task serves, and the commands that change it."""
