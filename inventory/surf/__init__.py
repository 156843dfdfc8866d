"""SURF: what is unknown of a building, from the buildings around it."""
