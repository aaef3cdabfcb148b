"""What the tabular agents share: tables of values, their compiled loop, and exact answers."""
