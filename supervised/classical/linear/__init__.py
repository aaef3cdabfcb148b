"""Models that weigh the columns and add them up."""
