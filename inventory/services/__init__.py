"""Web services, all through one client."""
