"""The command: from a table to a tested model. Begin with `training`."""
