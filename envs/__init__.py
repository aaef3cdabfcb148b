"""Environments: the batch interface, the Gymnasium adapter, compiled twins of the classic tasks, and our own."""
