"""From photos of a cube house to the plan that builds it."""
