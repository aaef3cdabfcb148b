"""Models of images: reading sets of them, the learner that all such models share, and classification."""
