"""What every run needs, and no algorithm: settings, the outer loop, run folders, logging and graph capture."""
