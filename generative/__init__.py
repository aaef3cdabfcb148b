"""Models of unlabelled data."""
