"""What the agents made of classical models share. They import scikit-learn, and no torch."""
