"""Each figure in docs/results.md comes from one command here. Run them from the checkout, on a quiet machine."""
