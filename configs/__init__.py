"""Recipes, data overlays and sweeps."""
