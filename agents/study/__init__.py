"""Comparing agents: baselines, trials, statistics and the report."""
