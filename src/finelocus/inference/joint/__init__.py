"""Several traits or ancestries in one model."""
