"""Users' files in, choice sets out."""
