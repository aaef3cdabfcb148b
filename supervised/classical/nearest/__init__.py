"""Nearest neighbours, and the distances that the clusterings use too."""
