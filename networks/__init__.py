"""Plain torch networks and losses."""
