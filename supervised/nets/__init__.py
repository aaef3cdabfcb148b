"""Every layer and backbone, once."""
