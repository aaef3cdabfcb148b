"""Monte Carlo tree search: the tree (tree.py), a simulation (simulation.py), and `Search`, which runs many at once."""
