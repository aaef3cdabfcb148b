"""Environments: the batch interface, the Gymnasium adapter and compiled twins of the classic tasks."""
