"""The commands that train, score, use and export models."""
